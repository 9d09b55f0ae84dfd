"""Users' own programs and experiments, unmodified."""

import json

import pytest

import loopbench
from loopbench.commands.report import read

PROGRAMS = """
import sys

import tensorflow as tf

from beside import SCALE

calls = tf.Variable(0)


@tf.function
def nested():
    def row(i):
        with tf.name_scope("inner"):
            return tf.reduce_sum(tf.map_fn(lambda j: i * j * SCALE, tf.range(3)))

    return tf.map_fn(row, tf.range(4))


@tf.function
def stateful():
    total = 0.0
    for i in tf.range(4):
        calls.assign_add(1)
        tf.print(i, output_stream=sys.stdout)
    return calls.read_value(), tf.random.normal([]) + total


def eager():
    return tf.while_loop(lambda i: i < 3, lambda i: [i + 1], [0])[0]


@tf.function
def unrolled():
    return sum(tf.constant(k) for k in range(4))


@tf.function(jit_compile=True)
def compiled():
    return tf.reduce_sum(tf.map_fn(lambda k: 2 * k, tf.range(4)))


@tf.function
def picky(n=1):
    if n == 2:
        raise ValueError("two is right out")
    return tf.while_loop(lambda i: i < n, lambda i: [i + 1], [0])[0]


def dataset():
    return tf.data.Dataset.range(10).repeat().batch(4)
"""
WRONG = """
program = "programs.py:picky"
[params]
n = [1, 2, 3]
[[expect]]
result = 1
"""
FUNCTIONS = ("nested", "stateful", "eager", "unrolled", "compiled", "dataset")


@pytest.fixture(scope="module")
def here(module_command):
    module_command.write("programs.py", PROGRAMS)
    module_command.write("beside.py", "SCALE = 2")
    module_command.write("wrong.toml", WRONG)
    return module_command


@pytest.fixture(scope="module")
def measured(here):
    targets = [f"programs.py:{name}" for name in FUNCTIONS]
    keys = {"parallel_iterations": [1, 3], "threads": 3, "calls": 7, "budget": 0, "max_batches": 6}
    return here.run(*targets, "wrong.toml", **keys).to_json()


def of(measured, name):
    return [s for s in measured["settings"] if s["experiment"].endswith(name)]


def test_a_program_with_nested_loops_and_no_prints(measured):
    for setting in of(measured, "nested"):
        assert (setting["status"], setting["mode"], setting["calls"]) == ("ok", "function", 7)
        assert (setting["results"], setting["orders"]) == ([[0, 6, 12, 18]], {})
        assert 1 <= setting["in_flight"] <= setting["parallel_iterations"]


def test_the_traced_ops_of_a_silent_program_are_held_against_the_model(here):
    answer = here.json("run", "programs.py:picky", "--param", "n=5", "-p", 1, "--budget", 0)
    assert answer["settings"][0]["forbidden_seen"] == 0
    (file,) = (here.folder / answer["run"]).glob("jobs/*-p1-0/result.json")
    result = json.loads(file.read_bytes())
    for column in ("op", "iteration"):
        result["trace"][column].reverse()
    file.write_text(json.dumps(result))
    (problem,) = loopbench.load(file.parents[2]).problems
    assert "the graph should rule out" in problem


def test_every_call_starts_from_the_same_variables_and_streams(measured):
    narrow, wide = of(measured, "stateful")
    assert len(narrow["results"]) == 1 and narrow["results"][0][0] == 4
    assert wide["same_result"] is True


def test_a_print_with_no_label_is_named_after_its_line(measured):
    assert of(measured, "stateful")[0]["orders"] == {"line25 line25 line25 line25": 7}


@pytest.mark.parametrize(
    ("name", "result", "words"),
    [
        ("eager", 3, "runs eagerly"),
        ("unrolled", 6, "graph has no loop"),
        ("compiled", 12, "XLA compiles the loop"),
    ],
)
def test_it_says_when_there_is_no_loop_to_set(measured, name, result, words):
    assert [s["results"] for s in of(measured, name)] == [[result]] * 2
    assert words in measured["findings"][f"programs.{name}"][0]


def test_an_endless_pipeline_is_stopped(measured):
    (setting,) = of(measured, "dataset")
    assert (setting["stopped_at"], setting["delivered"], setting["max_displacement"]) == (6, 24, 0)


def test_a_failed_setting_costs_no_other_and_expectations_can_break(measured):
    settings = of(measured, "wrong")
    assert [s["status"] for s in settings] == ["ok", "ok", "failed", "failed", "ok", "ok"]
    assert settings[2]["error"] == "programs.py:46: ValueError: two is right out"
    assert [s["broken_expectations"] for s in settings[::4]] == [
        [],
        ["expected result = 1, but it was 3"],
    ]
    assert len(measured["problems"]) == 2


def test_a_broken_expectation_exits_with_1(here):
    flags = ("--param", "n=3", "-p", 1, "--threads", 3, "--calls", 2, "--budget", 0)
    answer = here.json("run", "wrong.toml", *flags, "--max-batches", 6, status=1)
    (setting,) = answer["settings"]
    assert (setting["threads"], setting["calls"], len(answer["problems"])) == (3, 2, 1)


def test_scope_picks_the_loop_that_is_swept(here):
    run = loopbench.run(
        f"{here.folder}/programs.py:nested",
        out=here.folder / "scoped",
        scope="map/while/inner",
        parallel_iterations=2,
        budget=0,
    )
    (block,) = read(run).experiments[0].blocks
    assert block.survey.swept == ["map/while/inner/map/while"]
    lanes = block.settings[0].timeline.lanes()
    assert lanes and all(lane.startswith("map/while/inner/") for lane in lanes)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["programs.py:nestd"], "has no function nestd. Did you mean nested?"),
        (["programs.py:picky", "--param", "m=2"], "has no parameter m"),
        (["programs.py:nested", "--scope", "mop"], "Did you mean map"),
        (["programs.py:nested", "-p", "1,2.5"], 'parallel_iterations has "2.5"'),
        (["programs.py:nested", "-p", "0"], "TensorFlow needs 1 or more"),
        (["programs.py:nested", "--param", "n"], "NAME=VALUE"),
    ],
)
def test_bad_input_is_named_and_leaves_no_run(here, arguments, words):
    assert words in here("run", *arguments, "--out", "refused", status=2).stderr
    assert not (here.folder / "refused" / "manifest.json").exists()


@pytest.mark.slow
def test_fresh_processes_give_the_same_as_forked_ones(here):
    flags = ("-p", 2, "--threads", 4, "--mode", "session", "--budget", 0, "--calls", 4)
    (setting,) = here.json("run", "counter", *flags, env={"LOOPBENCH_FRESH_PROCESSES": "1"})[
        "settings"
    ]
    assert (setting["results"], setting["orders"]) == ([10], {"i i i i i": 4})


def test_a_dry_run_lists_settings_and_writes_nothing(command):
    params = ("--param", "n=4,6", "--param", "on=True", "--param", "scopes=a,b")
    settings = command.json("run", "counter_tensor_pruned", "--dry-run", "-p", "3", *params)[
        "settings"
    ]
    assert [s["params"] for s in settings] == [
        {"n": n, "on": True, "scopes": "a,b"} for n in (4, 6)
    ]
    assert list(command.folder.iterdir()) == []
