"""The prediction on real graphs. A step's time is whatever the machine made it, so these hold
only the bounds that the graph sets."""

import pytest

from loopbench.protocol.evidence import Load
from loopbench.speed.predict.prediction import Model, bytes_per_iteration
from loopbench.speed.tuning.sweep import choose_sweep, narrowest_windows


@pytest.mark.parametrize(("window", "threads"), [(1, 16), (2, 16), (4, 16), (16, 1), (16, 2)])
def test_the_gain_is_bounded_by_the_window_and_the_pool(surveyed, window, threads):
    model = surveyed("overlapping.py:pure_callback").model
    assert model.speedup(model.at(window), threads) <= 1.1 * min(window, threads)


@pytest.mark.parametrize(("window", "threads", "cap"), [(2, 16, "window"), (16, 2, "thread pool")])
def test_names_what_caps_the_gain(surveyed, window, threads, cap):
    model = surveyed("overlapping.py:pure_callback").model
    assert model.cap(model.at(window), threads, model.swept) == cap


def test_few_iterations_are_capped_by_their_number(surveyed):
    loop = surveyed("overlapping.py:three_iterations").diagnosis.deciding
    assert (loop.iterations, loop.cap) == (3, "trip count")
    assert loop.predicted["16"] <= 3.1


def test_a_loop_that_cannot_overlap_is_kept_narrow(surveyed):
    model = surveyed("several.py:rounds_of_independent_work").model
    outer, inner = sorted(model.swept, key=lambda name: len(model.graph.nesting(name)))
    windows = narrowest_windows(model, 16, 16)
    assert windows[outer] < windows[inner] <= 8


def test_the_sweep_tries_a_wider_pool_and_the_default_one(surveyed):
    survey, model, _ = surveyed("overlapping.py:pure_callback")
    sweep = choose_sweep(survey, model, 2)
    assert sweep.threads >= 16
    assert 2 in sweep.trials
    assert {1, 10, 16} <= set(sweep.windows)


def test_given_settings_replace_the_sweep_but_keep_the_baseline(surveyed):
    survey, model, _ = surveyed("overlapping.py:pure_callback")
    sweep = choose_sweep(survey, model, 2, [3, 5], [4, 6])
    assert (sweep.windows, sweep.threads) == ([1, 3, 5], 6)
    assert sweep.trials == {4: {"1": 1, "3": 3, "5": 5}, 2: {"as written": {}}}


def test_memory_grows_only_up_to_the_trip_count(surveyed):
    model = surveyed("overlapping.py:pure_callback").model
    peaks = {str(window): 5000 + (min(window, 12) << 20) for window in (1, 2, 4, 16, 64)}
    assert bytes_per_iteration(peaks, model) == 1 << 20
    assert bytes_per_iteration(dict.fromkeys(peaks, 5000), model) is None


def costs_when_busy(survey, **changes):
    """With one clean trace, unless `changes` say otherwise."""
    run = survey.execution
    busy = {"load": Load(wall_s=1.0, other_cpu_s=1.0, cores=2), "traces": run.traces[:1]}
    execution = run.model_copy(update=busy | changes)
    return Model(survey.model_copy(update={"execution": execution}), 2).costs


def test_an_op_that_is_preempted_in_most_traces_gains_no_work(stored):
    survey = stored("eigenvalues").survey
    clean = survey.execution.traces[0]
    durations = [one + 4_000_000 * (row % 7 == 0) for row, one in enumerate(clean.duration)]
    held = clean.model_copy(update={"duration": durations, "wall_s": 2 * clean.wall_s})
    assert costs_when_busy(survey, traces=[held, clean, held]).work == costs_when_busy(survey).work


def test_a_call_that_waited_for_cores_does_not_make_its_cheap_steps_dearer(surveyed):
    survey = surveyed("computing.py:tiny_carried_steps").survey
    clocks = survey.execution.unprofiled
    held = costs_when_busy(survey, unprofiled=clocks.model_copy(update={"wall_s": 60.0}))
    assert held.seconds == costs_when_busy(survey, unprofiled=None).seconds
