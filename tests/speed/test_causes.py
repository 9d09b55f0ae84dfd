"""Causes and lines, from real surveys. Most programs sleep, which a busy machine cannot change."""

import pytest

from loopbench.speed.causes import advice
from loopbench.speed.causes.diagnosis import diagnose

BLAMED = {
    "side_effect": [
        "blocked.py:stateful_callback",
        "blocked.py:py_function",
        "blocked.py:sums_in_variable",
        "blocked.py:prints_value",
        "blocked.py:asserts_value",
        "blocked.py:draws_last",
        "blocked.py:fills_table",
        "blocked.py:feeds_back_through_variable",
        "blocked.py:stateful_branch",
        "blocked.py:writes_in_branch",
        "blocked.py:writes_in_inner_function",
        "sessions.py:waits_for_update",
        "sessions.py:prints_on_the_counter",
        "several.py:stateful_gradient",
    ],
    "carried_dependency": [
        "blocked.py:scan_of_state",
        "blocked.py:partly_carried",
        "blocked.py:stops_on_value",
        "blocked.py:one_helper_twice",
        "sessions.py:carried",
        "recurrent.py:main",
        "recurrent.py:gradient",
    ],
    "input_wait": ["blocked.py:slow_source", "sessions.py:slow_source"],
    "xla": ["inert.py:compiled", "inert.py:calls_compiled"],
    "no_loop": ["inert.py:over_dataset"],
}
BLAMELESS = {
    "parallel": [
        "overlapping.py:autograph_for",
        "overlapping.py:counts_visits",
        "overlapping.py:prints_item",
        "overlapping.py:draws_first",
        "overlapping.py:slow_branch",
        "overlapping.py:inner_function",
        "overlapping.py:uneven",
        "several.py:grid",
        "several.py:short_chain_then_map",
        "sessions.py:independent",
    ],
    "too_cheap": ["computing.py:tiny_steps", "computing.py:tiny_carried_steps"],
    "eager": ["inert.py:eager"],
    "no_loop": ["inert.py:unrolled", "inert.py:one_iteration", "inert.py:pipeline"],
    "unclear": ["inert.py:calls_graph_loop"],
}


def cases(table):
    return [(name, cause) for cause, names in table.items() for name in names]


@pytest.mark.parametrize(("name", "cause"), cases(BLAMED))
def test_names_the_cause_and_the_line_to_change(surveyed, name, cause):
    found = surveyed(name).diagnosis
    assert found.cause == cause
    assert found.blamed.text.endswith("# blamed")


@pytest.mark.parametrize(("name", "cause"), cases(BLAMELESS))
def test_blames_no_line_where_none_is_at_fault(surveyed, name, cause):
    found = surveyed(name).alone() if cause == "parallel" else surveyed(name).diagnosis
    assert (found.cause, found.blamed) == (cause, None)


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("independent_chains", ["parallel", "carried_dependency"]),
        ("rounds_of_independent_work", ["carried_dependency", "parallel"]),
        ("stateful_grid", ["side_effect", "side_effect"]),
        ("short_chain_then_map", ["carried_dependency", "parallel"]),
    ],
)
def test_each_loop_gets_its_own_answer(surveyed, name, causes):
    assert [loop.cause for loop in surveyed(f"several.py:{name}").alone().loops] == causes


def test_a_loop_and_its_gradient_count_as_one_with_the_weightier_cause(surveyed):
    (pure,) = surveyed("several.py:pure_gradient").alone().loops
    (stateful,) = surveyed("several.py:stateful_gradient").alone().loops
    assert (pure.cause, stateful.cause) == ("parallel", "side_effect")
    assert len(pure.gradients) == len(stateful.gradients) == 1
    assert "its gradient matters most" in stateful.reason and "gradient" not in pure.reason


def test_a_scope_picks_the_loop_that_is_explained(surveyed):
    found = surveyed("several.py:short_chain_then_map", scope="foldl").diagnosis
    assert [(loop.name, loop.cause) for loop in found.loops] == [
        ("foldl/while", "carried_dependency")
    ]


def test_the_chain_shows_the_slow_work_and_what_waits_for_it(surveyed):
    work, effect = surveyed("blocked.py:sums_in_variable").diagnosis.deciding.chain
    assert (work.op, effect.op) == ("PyFuncStateless", "AssignAddVariableOp")
    assert f"waits for line {work.source.line}" in effect.says


def test_calls_of_one_helper_are_told_apart(surveyed, programs):
    carried, beside = surveyed("blocked.py:one_helper_twice").diagnosis.deciding.chain[:2]
    line = int(carried.source.called_from.rpartition(":")[2])
    assert (programs / "blocked.py").read_text().splitlines()[line - 1].endswith("# caller")
    assert beside.source.called_from == f"blocked.py:{line - 1}"


@pytest.mark.parametrize("name", ["main", "gradient"])
def test_a_library_loop_is_named_with_its_caller_and_gets_no_edit(surveyed, name):
    found = surveyed(f"recurrent.py:{name}").diagnosis
    assert found.blamed.library.startswith("keras/")
    assert found.fix is None


@pytest.mark.parametrize(
    ("name", "cause"), [("python_arithmetic", "python_lock"), ("large_products", "cores_saturated")]
)
def test_a_loop_that_lacks_the_lock_or_cores(stored, name, cause):
    found = stored(name).diagnosis
    assert found.cause == cause
    assert found.blamed.text.endswith("# blamed")


def test_more_cores_help_products_and_not_python(stored):
    assert stored("large_products", cores=16).diagnosis.cause == "parallel"
    assert stored("python_arithmetic", cores=16).diagnosis.cause == "python_lock"


@pytest.mark.parametrize("name", ["eigenvalues", "hashes_without_the_lock"])
def test_work_on_one_core_and_without_the_lock_overlaps(stored, name):
    assert stored(name).diagnosis.cause == "parallel"


def test_the_probe_finds_the_lock_held_by_python_arithmetic(surveyed):
    # A busy machine can only make the lock seem held for longer.
    (use,) = surveyed("computing.py:python_arithmetic").survey.execution.callbacks.values()
    assert use.locked > 0.5


@pytest.mark.parametrize("name", ["blocked.py:slow_source", "sessions.py:slow_source"])
def test_waiting_for_input_is_predicted_to_gain_nothing(surveyed, name):
    found = surveyed(name).diagnosis
    assert found.fix.advice == advice.INPUT_WAIT
    assert found.deciding.predicted["16"] < 1.3


@pytest.mark.parametrize("name", ["eigenvalues", "hashes_without_the_lock"])
def test_without_free_cores_independent_work_is_unclear(stored, timed, name):
    survey, model, _ = stored(name)
    found = diagnose(survey, model, [1, 16], timed(16, {1: 0.1, 16: 0.1}, other_cores=2))
    assert found.cause == "unclear"
    assert "quiet machine" in found.reason


def test_a_gain_that_is_predicted_and_not_measured_is_unclear(stored, timed):
    survey, model, _ = stored("takes_its_own_lock")
    assert diagnose(survey, model, [1, 16], timed(16, {1: 0.05, 16: 0.05})).cause == "unclear"


def test_a_gain_that_the_chain_rules_out_is_unclear(surveyed, timed):
    survey, model, _ = surveyed("blocked.py:scan_of_state")
    assert diagnose(survey, model, [1, 16], timed(16, {1: 0.05, 16: 0.01})).cause == "unclear"
