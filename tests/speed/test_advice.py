"""Each piece of advice, applied: the program that follows it must be rid of the cause."""

from pathlib import Path

import pytest

import loopbench
from loopbench.speed.causes import advice
from loopbench.speed.causes.diagnosis import diagnose
from loopbench.speed.causes.unprofiled import priced_as_function
from loopbench.speed.explanation import Fix
from loopbench.speed.settings import PoolTimes
from loopbench.thresholds import WORTHWHILE_FIX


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
        ("blocked.py:stops_on_value", "loop to that bound", "overlapping.py:fixed_trip_count"),
        ("sessions.py:waits_for_update", "after the loop", "sessions.py:updates_afterwards"),
        ("sessions.py:prints_on_the_counter", "Attach the", "sessions.py:prints_on_the_total"),
    ],
)
def test_the_fix_frees_the_loop(surveyed, blocked, words, repaired):
    before, after = surveyed(blocked).diagnosis, surveyed(repaired).diagnosis
    assert words in before.fix.advice
    assert before.deciding.predicted["16"] < 1.5 < before.fix.plotted
    assert before.fix.over_written >= WORTHWHILE_FIX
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
    found = surveyed("blocked.py:feeds_back_through_variable").diagnosis
    assert found.fix is None
    assert advice.FEEDS_BACK in found.reason


@pytest.mark.parametrize(
    ("name", "splits"),
    [
        ("blocked.py:scan_of_state", False),
        ("blocked.py:walks_pages", False),
        ("blocked.py:searches_until_done", False),
        ("blocked.py:partly_carried", True),
    ],
)
def test_work_that_needs_the_last_iteration_gets_no_fix(surveyed, name, splits):
    found = surveyed(name).diagnosis
    assert (found.cause, found.fix) == ("carried_dependency", None)
    assert (advice.SPLIT_CALLBACK in found.reason) == splits


def test_a_loop_that_is_little_of_the_call_gets_no_fix(surveyed):
    for name in ("small_blocked_loop", "small_cheap_loop"):
        found = surveyed(f"several.py:{name}").diagnosis
        assert found.cause in ("side_effect", "too_cheap")
        assert found.fix is None


def test_many_small_loops_are_freed_together_and_outweigh_a_larger_chain(surveyed):
    found = surveyed("several.py:many_blocked_then_a_chain").diagnosis
    assert (found.cause, found.fix.caveat) == ("side_effect", advice.TOGETHER)


def test_a_fix_names_settings_only_where_its_gain_needs_them(surveyed):
    survey, model, _ = surveyed("blocked.py:stateful_callback")
    fix = diagnose(survey, model, [1, 16], PoolTimes(16), 1).fix
    assert (fix.parallel_iterations, fix.threads) == (16, 16)
    assert fix.over_written >= WORTHWHILE_FIX
    enough = Fix("").priced(alone=4.0, raised=4.2, threads=16, plotted=8.0)
    assert (enough.over_written, enough.parallel_iterations, enough.threads) == (4.0, None, None)


def test_a_fix_that_would_only_uncover_the_lock_leads_with_the_lock(stored):
    found = stored("stateful_python_arithmetic").diagnosis
    assert found.cause == "side_effect"
    assert found.fix.advice.startswith(advice.LOCK_BEHIND)
    assert found.fix.over_written is None


def test_a_cheap_loop_that_prints_is_not_sent_to_xla(surveyed):
    found = surveyed("computing.py:tiny_steps_that_print").diagnosis
    assert found.fix is None or advice.COMPILE not in found.fix.advice


def test_tf_function_gives_an_eager_loop_a_window(surveyed):
    eager, traced = surveyed("inert.py:eager"), surveyed("inert.py:eager", mode="function")
    assert eager.diagnosis.fix.advice == "Decorate the function with @tf.function."
    assert traced.diagnosis.cause == "parallel"
    assert traced.survey.result == eager.survey.result
    priced = priced_as_function(eager.diagnosis, 1.0, traced.survey, 2, 2)
    assert priced.fix.over_written > 1.5
    assert priced_as_function(eager.diagnosis, 0.0, traced.survey, 2, 2).fix is None


def test_a_loop_that_eager_code_calls_is_sent_to_a_recording(surveyed):
    assert "Leave out --mode" in surveyed("inert.py:calls_graph_loop").diagnosis.fix.advice


@pytest.mark.slow
def test_a_recording_reaches_a_loop_that_eager_code_calls():
    assert loopbench.inspect(f"{Path(__file__).parent}/programs/inert.py:calls_graph_loop").loops


@pytest.mark.parametrize(
    ("name", "text", "repair", "cause"),
    [
        ("tiny_steps", advice.TOO_CHEAP, "vectorised", "no_loop"),
        ("tiny_carried_steps", advice.COMPILE, "compiled", "xla"),
    ],
)
def test_the_fix_for_a_cheap_body_takes_the_loop_away(surveyed, name, text, repair, cause):
    before, after = surveyed(f"computing.py:{name}"), surveyed(f"computing.py:{name}_{repair}")
    assert before.diagnosis.fix.advice == text
    assert after.diagnosis.cause == cause
    assert after.survey.result == before.survey.result
