"""The prediction on real graphs. A step's time is whatever the machine made it, so these hold
only the bounds that the graph sets."""

import pytest

from loopbench.measure.recommendation import recommend_untimed
from loopbench.measure.sweep import choose_sweep
from loopbench.protocol.evidence import Load
from loopbench.speed.predict.prediction import Model, bytes_per_iteration
from loopbench.speed.settings import OwnSettings, lowest_for_each_loop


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
    windows = lowest_for_each_loop(model, 16, 16)
    assert windows[outer] < windows[inner] <= 8


def test_the_sweep_tries_a_wider_pool_and_the_default_one(surveyed):
    survey, model, _ = surveyed("overlapping.py:pure_callback")
    sweep = choose_sweep(survey, model, 2, OwnSettings.of(survey, 2))
    assert sweep.threads >= 16
    assert 2 in sweep.other_pools
    assert {1, 10, 16} <= set(sweep.settings)


def test_given_settings_replace_the_sweep_but_keep_the_baseline(surveyed):
    survey, model, _ = surveyed("overlapping.py:pure_callback")
    sweep = choose_sweep(survey, model, 2, OwnSettings.of(survey, 2), [3, 5], [4, 6])
    assert (sweep.settings, sweep.threads) == ([1, 3, 5], 6)
    assert sweep.arms() == {6: [1, 3, 5], 4: [1, 3, 5], 2: [{}]}


def test_a_prediction_changes_the_program_only_for_a_large_gain(stored):
    def best(name, threads):
        own = OwnSettings({10}, threads)
        return recommend_untimed(stored(name).model, own, None, [1, 16], None)

    assert best("large_products", 2).as_written
    assert best("eigenvalues", 2).as_written
    assert best("eigenvalues", 1).threads > 1


@pytest.mark.parametrize("settled", [False, True])
@pytest.mark.parametrize(("settings", "threads"), [(None, None), ([4], None), ([4], [8])])
def test_every_sweep_times_the_program_as_written(stored, settings, threads, settled):
    survey, model, _ = stored("eigenvalues")
    own = OwnSettings.of(survey, 3)
    beside = choose_sweep(survey, model, 2, own, settings, threads, settled).arms()[3]
    assert own.parallel_iterations in beside or {} in beside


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
