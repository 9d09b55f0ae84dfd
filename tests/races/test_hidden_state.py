"""State that is easy to overlook: no proof may pass it by, and no program may break over it."""

import importlib
from pathlib import Path

import pytest
import tensorflow as tf

import loopbench

PROGRAMS = Path(__file__).parent.parent / "programs"
FUNCTIONS, GRAPHS = PROGRAMS / "hidden_in_functions.py", PROGRAMS / "hidden_in_graphs.py"


def assert_unproved(answer, op):
    """Calls with nothing forced may show the race, or may not."""
    if answer.verdict == "varies":
        assert (answer.cause, answer.line) == ("race", op.source.line)
    else:
        assert answer.verdict == "not_seen" and op.place in answer.reason


def text_at(file, line):
    return file.read_text().splitlines()[line - 1]


@pytest.mark.parametrize(
    ("name", "gap", "op"),
    [
        ("noisy_rows_of_pages", "hidden_race", "RandomStandardNormal"),
        ("jittered_pages", "dataset_threads", "RandomUniform"),
        pytest.param(
            "jittered_while_eager", "dataset_threads", "RandomUniformInt", marks=pytest.mark.slow
        ),
        pytest.param("overwrites_its_input", "unknown_op", "InplaceAdd", marks=pytest.mark.slow),
    ],
)
def test_what_cannot_be_vouched_for_is_named_with_its_line(name, gap, op):
    answer = loopbench.check(f"{FUNCTIONS}:{name}")
    (found,) = answer.unvouched
    assert (found.gap, found.op) == (gap, op)
    assert text_at(FUNCTIONS, found.source.line).endswith("# gap")
    assert_unproved(answer, found)


@pytest.mark.parametrize("mode", ["eager", "function"])
@pytest.mark.parametrize(
    "name", ["loose_digits", pytest.param("loose_digits_by_iterator", marks=pytest.mark.slow)]
)
def test_a_dataset_that_gives_up_its_order_rules_out_a_proof(name, mode):
    answer = loopbench.check(f"{FUNCTIONS}:{name}", mode=mode)
    (found,) = answer.unvouched
    assert found.gap == "sloppy_dataset"
    assert_unproved(answer, found)


@pytest.mark.parametrize(
    ("target", "mode"),
    [
        (f"{FUNCTIONS}:pure_rows_of_pages", None),
        pytest.param(f"{FUNCTIONS}:tidy_digits", "eager", marks=pytest.mark.slow),
        pytest.param(f"{FUNCTIONS}:tidy_digits", "function", marks=pytest.mark.slow),
        pytest.param(f"{FUNCTIONS}:counts_pages", None, marks=pytest.mark.slow),
        pytest.param(f"{FUNCTIONS}:tensor_default", None, marks=pytest.mark.slow),
        pytest.param(f"{FUNCTIONS}:reseeds_its_generator", None, marks=pytest.mark.slow),
    ],
    ids=lambda value: str(value).rpartition(":")[2],
)
def test_what_is_steady_is_still_proved(target, mode):
    assert loopbench.check(target, mode=mode).verdict == "cannot_vary"


@pytest.mark.slow
def test_an_old_style_function_is_looked_into():
    answer = loopbench.check(f"{FUNCTIONS}:old_style_functions")
    assert answer.grounds[0].kind == "unvouched"
    assert {op.op for op in answer.unvouched} == {"AddN"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "state"),
    [("size_of_an_old_array", "tensor array"), ("two_handles_of_one_name", "variable")],
)
def test_a_race_through_a_resource_is_found(name, state):
    answer = loopbench.check(f"{GRAPHS}:{name}")
    assert (answer.verdict, [race.state for race in answer.races]) == ("varies", [state])
    assert [text_at(GRAPHS, line).endswith("# race") for line in answer.lines] == [True, True]


@pytest.mark.slow
def test_a_call_that_the_optimiser_keeps_and_specialises_can_be_gated():
    answer = loopbench.check(f"{GRAPHS}:read_in_a_call_that_is_kept")
    assert answer.verdict == "varies"
    assert sorted(answer.results) == [[6, None], [10, None]]


@pytest.mark.slow
def test_an_arrays_gradient_varies_only_where_iterations_add_to_one_slot():
    shared = loopbench.check(f"{GRAPHS}:gradient_of_a_shared_row")
    assert (shared.verdict, shared.races[0].rounding_only) == ("varies", True)
    assert loopbench.check(f"{GRAPHS}:rows_of_their_own").verdict != "varies"


def test_orders_are_not_counted_past_an_op_that_blocks():
    answer = loopbench.allowed_orders(f"{GRAPHS}:waits_for_two_gradients")
    assert answer.allowed is None
    assert "hidden_in_graphs.py:" in answer.unknown


def test_an_unknown_op_leaves_the_assertion_unproved():
    with pytest.raises(AssertionError, match="InplaceAdd"):
        loopbench.assert_schedule_independent(f"{FUNCTIONS}:overwrites_its_input")


@pytest.mark.slow
def test_programs_that_run_are_measured_from_their_starting_state(tmp_path):
    results = {
        f"{FUNCTIONS}:counts_pages": [0, 12],
        f"{FUNCTIONS}:tensor_default": [11, 13, 15],
        f"{FUNCTIONS}:pools_at_random": [10, 10],
        f"{GRAPHS}:waits_for_a_new_style_print": 6,
    }
    keys = {"parallel_iterations": 2, "calls": 3, "budget": 0.01, "time_prints": False}
    run = loopbench.run(*results, out=tmp_path / "run", **keys)
    assert run.problems == []
    assert [s["results"] for s in run.to_json()["settings"]] == [
        [result] for result in results.values()
    ]


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(PROGRAMS)
    return importlib.import_module(FUNCTIONS.stem)


@pytest.mark.slow
def test_a_function_is_checked_with_the_wrapper_that_it_was_given(module):
    assert loopbench.assert_schedule_independent(module.jitter_each).verdict == "cannot_vary"
    with pytest.raises(AssertionError, match="^varies"):
        loopbench.assert_schedule_independent(tf.function(module.jitter_each))
    assert loopbench.inspect(module.traced_roots).mode == "function"
    assert loopbench.inspect(module.traced_roots.python_function).mode == "eager"


@pytest.mark.slow
def test_a_wrapper_that_no_worker_could_import_is_recorded_with_its_options(module):
    compiled = tf.function(module.traced_roots.python_function, jit_compile=True)
    assert [loop["compiled"] for loop in loopbench.inspect(compiled).loops] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("name", ["reads_in_a_loop_and_beside_it", "reads_in_a_branch_of_a_loop"])
def test_an_iterator_that_a_loop_reads_is_searched_for_races(name, old):
    answer = loopbench.check(f"{GRAPHS}:{name}", mode="session", params={"old": old})
    assert (answer.verdict, answer.cause) == ("varies", "race")
    assert "numbers.get_next" in text_at(GRAPHS, answer.line)
