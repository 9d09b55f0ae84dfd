"""`tune` as a command: what it refuses to advise, and the run that it leaves."""

import contextlib
import csv
import json
import shutil

import pytest

import loopbench
from loopbench.errors import InputError
from loopbench.protocol.levers import Tolerance

KEYS = {"levers", "status", "speedup", "low", "high", "verdict", "same_result", "peak_bytes"}


def with_lever(answer, lever):
    return [one for one in answer["options"] if lever in one["levers"]]


def test_waits_that_can_overlap_are_advised_to(answer_of):
    """Twelve sleeps in a row take many times as long as twelve at once, on any machine."""
    answer = answer_of("slow_lookups.py", levers=("parallel_iterations", "threads"))
    best = answer["best"]
    assert best["levers"]["parallel_iterations"] == 12 and "parallel_iterations=12" in best["diff"]
    assert (best["confirmed"], best["verdict"], best["result"]) == (True, "faster", "identical")
    assert answer["as_written"]["seconds"] / best["seconds"] == pytest.approx(best["speedup"])


@pytest.mark.slow
def test_other_random_numbers_are_named_although_the_gap_is_tolerated(answer_of):
    answer = answer_of("functions.py:noisy", levers=("xla", "vectorize"))
    tried = [one for one in answer["options"] if one["status"] == "ok"]
    assert {lever for one in tried for lever in one["levers"]} == {"xla", "vectorize"}
    for one in tried:
        assert (one["result"], one["same_result"]) == ("random_streams", False)
        assert one["largest_gap"] < 1e-6 and "RandomUniform at functions.py" in one["reason"]
    assert answer["best"] is None


@pytest.mark.slow
def test_xla_goes_to_the_loop_alone_where_it_would_change_seeded_noise(answer_of):
    options = answer_of("functions.py:seeded", levers=("xla",))["options"]
    results = {one["name"].partition(" functions.py")[0]: one["result"] for one in options}
    assert results.pop("XLA") == "random_streams"
    assert results in ({"XLA for": "identical"}, {"XLA for": "close"})


@pytest.mark.slow
def test_a_wider_setting_that_adds_a_race_is_never_best(answer_of):
    levers = ("parallel_iterations", "threads")
    answer = answer_of("functions.py:balance", mode="session", levers=levers)
    (wider,) = (one for one in with_lever(answer, "parallel_iterations") if one["speedup"])
    assert (wider["result"], wider["same_result"]) == ("race", False)
    assert "adds a race at functions.py:" in wider["reason"]
    assert answer["race"] is None
    assert answer["best"] is None or "parallel_iterations" not in answer["best"]["levers"]


def test_an_option_that_fails_is_a_row_with_its_reason(answer_of):
    answer = answer_of("functions.py:spelt", levers=("xla",))
    assert [one["status"] for one in answer["options"]] == ["failed", "failed"]
    assert all("XLA cannot compile the op AsString" in one["reason"] for one in answer["options"])
    assert all(one["speedup"] is None for one in answer["options"])
    assert "Leave it as it is" in answer["summary"]


@pytest.mark.slow
def test_nothing_is_vouched_for_if_the_program_differs_from_itself(answer_of):
    exactly = Tolerance(rtol=0)
    answer = answer_of("functions.py:of_the_process", levers=("intra_threads",), tolerance=exactly)
    assert {(one["result"], one["same_result"]) for one in answer["options"]} == {("unknown", None)}
    assert "Two runs of the program as written differ" in answer["warnings"][0]
    assert answer["best"] is None


@pytest.mark.slow
def test_a_recording_is_tuned_without_its_python(command, tune):
    command("record", "gradients.py", "--out", "kept")
    answer = tune("kept", "--levers", "xla,vectorize")
    (compiled,), (batched,) = with_lever(answer, "xla"), with_lever(answer, "vectorize")
    assert compiled["same_result"] and "jit_compile=True" in compiled["diff"]
    assert batched["status"] == "skipped" and "Give `tune` the script" in batched["reason"]
    assert (command.folder / "kept" / "recording.json").is_file()


@pytest.mark.slow
def test_a_live_callable_is_vectorised_and_left_as_it_was(tmp_path):
    import tensorflow as tf

    offset = tf.Variable(1.0)

    @tf.function
    def squares(x):
        return tf.map_fn(lambda one: one * one + offset, x)

    code, out = squares.python_function.__code__, tmp_path / "run"
    answer = loopbench.tune(squares, args=(tf.range(9.0),), levers=["vectorize"], budget=0, out=out)
    (option,) = answer.options
    assert option.result == "identical" and "+        return tf.vectorized_map(" in option.diff
    assert squares.python_function.__code__ is code
    assert squares.experimental_get_tracing_count() == 1
    assert "data:image/png" in answer._repr_html_()


@pytest.mark.slow
def test_an_interrupted_run_resumes_and_its_report_is_drawn_again(command, tune):
    def interrupt(stage, *_):
        if stage.startswith("timing"):
            raise KeyboardInterrupt

    asked = ("slow_lookups.py", "--levers", "parallel_iterations,threads")
    with contextlib.chdir(command.folder), pytest.raises(KeyboardInterrupt):
        loopbench.tune(asked[0], levers=asked[2], out="run", progress=interrupt)
    run = command.folder / "run"
    kept = {file: file.read_bytes() for file in run.glob("jobs/*/result.json")}
    assert "There is no answer yet" in command("report", "run").stdout
    changed = command("tune", *asked, "--rtol", "0.5", "--out", "run", "--resume", status=2)
    assert "rtol was null and is now 0.5" in changed.stderr

    answer = tune(*asked, "--resume")
    assert kept and all(file.read_bytes() == content for file, content in kept.items())
    assert not answer["partial"] and all(set(one) >= KEYS for one in answer["options"])
    assert answer["best"]["confirmed"] and answer["best"]["levers"]["parallel_iterations"] == 12
    assert (run / "best.diff").read_text() == answer["best"]["diff"]
    assert not (run / "recordings").exists()
    for file in (one for one in run.rglob("*") if one.suffix in (".json", ".html", ".csv")):
        assert str(command.folder) not in file.read_text("utf-8"), file

    assert tune(*asked, "--resume") == answer
    shutil.move(run, moved := command.folder / "moved")
    (command.folder / "slow_lookups.py").unlink()
    files = command.json("report", moved)["files"]
    assert str(moved / "plots" / "tune-run-options.png") in files
    rows = list(csv.DictReader((moved / "summary.csv").read_text("utf-8-sig").splitlines(True)))
    assert [json.loads(row["levers"]) for row in rows] == [o["levers"] for o in answer["options"]]
    with pytest.raises(InputError, match="was made by `tune`"):
        loopbench.load(moved)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["functions.py:waits", "--levers", "xls"], "Did you mean xla?"),
        (["functions.py:waits", "--rtol", "-1"], "use a number that is 0 or more"),
        (["functions.py:waits", "--atol", "nan"], "use a number that is 0 or more"),
        (["batch_order"], "is an input pipeline"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_run(command, tune, arguments, said):
    assert said in command("tune", *arguments, "--out", "run", status=2).stderr
    assert not (command.folder / "run" / "manifest.json").exists()


@pytest.mark.slow
def test_tracing_again_edits_an_imported_module_and_leaves_the_script_its_draws(command, tune):
    command.write(
        "network.py",
        """
        import numpy as np, tensorflow as tf
        rng, weights = np.random.default_rng(0), tf.Variable(tf.ones(3))
        inner = tf.function(lambda x: tf.map_fn(lambda one: one * one, x), jit_compile=True)

        @tf.function
        def step(x):
            squares = inner(x + rng.normal(size=3).astype("float32"))
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(squares * weights)
            weights.assign_sub(tf.floor(x[0] / 9) * tape.gradient(loss, weights))
            return loss
        """,
    )
    command.write(
        "train.py",
        """
        import numpy as np, tensorflow as tf, network
        network.step(tf.ones([4, 3]))
        fourth = np.random.default_rng(0).normal(size=4)[3]
        open("drawn", "w").write(str(network.rng.normal() == fourth))
        """,
    )
    answer = tune("train.py", "--to-end", "--levers", "xla,vectorize")
    assert (command.folder / "drawn").read_text() == "True"
    (batched,) = (one for one in answer["options"] if one["levers"] == {"vectorize": True})
    assert batched["same_result"] and batched["diff"].startswith("--- network.py")
    assert all(one["levers"].get("xla", True) for one in answer["options"])
    assert any("left every weight as it was" in warning for warning in answer["warnings"])
