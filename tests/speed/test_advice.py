"""Each piece of advice, applied: the program that follows it must be rid of the cause."""

from pathlib import Path

import pytest

import loopbench
from loopbench.speed.causes import advice
from loopbench.speed.causes.unprofiled import priced_as_function


@pytest.mark.parametrize(
    ("blocked", "words", "repaired"),
    [
        ("blocked.py:stateful_callback", "pass stateful=False", "overlapping.py:prints_item"),
        ("blocked.py:py_function", "tf.numpy_function", "overlapping.py:pure_callback"),
        ("blocked.py:sums_in_variable", "once after", "overlapping.py:summed_afterwards"),
        ("blocked.py:prints_value", "print them after", "overlapping.py:checked_afterwards"),
        ("blocked.py:asserts_value", "check them after", "overlapping.py:checked_afterwards"),
        ("blocked.py:draws_last", "stateless_", "overlapping.py:draws_stateless"),
        ("blocked.py:fills_table", "out of the loop", "overlapping.py:fills_table_afterwards"),
        ("blocked.py:scan_of_state", "carry only the cheap step", "overlapping.py:scan_of_items"),
        ("blocked.py:stops_on_value", "loop to that bound", "overlapping.py:fixed_trip_count"),
        ("sessions.py:waits_for_update", "after the loop", "sessions.py:updates_afterwards"),
        ("sessions.py:prints_on_the_counter", "Attach the", "sessions.py:prints_on_the_total"),
    ],
)
def test_the_fix_frees_the_loop(surveyed, blocked, words, repaired):
    before, after = surveyed(blocked).diagnosis, surveyed(repaired).diagnosis
    assert words in before.fix.advice
    assert before.deciding.predicted["16"] < 1.5 < before.fix.predicted
    assert after.cause == "parallel"


@pytest.mark.parametrize(
    ("blocked", "repaired"),
    [
        ("blocked.py:py_function", "overlapping.py:pure_callback"),
        ("blocked.py:sums_in_variable", "overlapping.py:summed_afterwards"),
    ],
)
def test_the_fix_keeps_the_values(surveyed, blocked, repaired):
    before, after = surveyed(blocked).survey.result, surveyed(repaired).survey.result
    assert before == after


def test_a_write_that_the_slow_work_reads_is_not_called_removable(surveyed):
    fix = surveyed("blocked.py:feeds_back_through_variable").diagnosis.fix
    assert (fix.advice, fix.predicted) == (advice.FEEDS_BACK, None)


def test_a_fix_that_would_only_uncover_the_lock_says_so(stored):
    found = stored("stateful_python_arithmetic").diagnosis
    assert found.cause == "side_effect"
    assert found.fix.caveat == advice.LOCK_BEHIND


def test_tf_function_gives_an_eager_loop_a_window(surveyed):
    eager, traced = surveyed("inert.py:eager"), surveyed("inert.py:eager", mode="function")
    assert eager.diagnosis.fix.advice == "Decorate the function with @tf.function."
    assert traced.diagnosis.cause == "parallel"
    assert traced.survey.result == eager.survey.result
    assert priced_as_function(eager.diagnosis.fix, traced.survey, 2).predicted > 1.5


def test_a_recording_reaches_a_loop_that_eager_code_calls(surveyed):
    assert "Leave out --mode" in surveyed("inert.py:calls_graph_loop").diagnosis.fix.advice
    assert loopbench.inspect(f"{Path(__file__).parent}/programs/inert.py:calls_graph_loop").loops


@pytest.mark.parametrize(
    ("name", "repair", "cause"),
    [("tiny_steps", "vectorised", "no_loop"), ("tiny_carried_steps", "compiled", "xla")],
)
def test_the_fix_for_a_cheap_body_takes_the_loop_away(surveyed, name, repair, cause):
    before, after = surveyed(f"computing.py:{name}"), surveyed(f"computing.py:{name}_{repair}")
    assert before.diagnosis.fix.advice == advice.TOO_CHEAP
    assert after.diagnosis.cause == cause
    assert after.survey.result == before.survey.result
