"""The choice of a setting, on seeded made-up timings."""

import random

import pytest

from loopbench.findings.sentences import on_explanations
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.tuning.measurements import WRITTEN_ARM, Measurements, Own, Series
from loopbench.speed.tuning.recommendation import recommend, recommend_untimed
from loopbench.speed.tuning.sweep import choose_sweep
from loopbench.stats.speedup import Estimate

GAINS = {1: 0.1, 2: 0.05, 4: 0.0255, 16: 0.025}
SERIAL = Own({1}, 16)


def setting(best):
    return best.parallel_iterations, best.threads


def test_picks_the_smallest_setting_within_the_margin(timed):
    pools = [timed(4, {1: 0.1, 4: 0.0258}), timed(2, {1: 0.1, 4: 0.05})]
    best = recommend(Measurements(timed(16, GAINS), pools), Own({1}, 2), None)
    assert (setting(best), best.confirmed) == ((4, 4), False)
    assert best.over_written == pytest.approx(0.1 / 0.0258)


def test_of_equal_settings_the_one_with_fewer_edits_wins(timed):
    measured = Measurements(timed(16, GAINS), [timed(2, {1: 0.1, 16: 0.05})])
    assert setting(recommend(measured, Own({16}, 2), None)) == (16, 16)


@pytest.mark.parametrize(("again", "confirmed"), [(0.0255, True), (0.04, False)])
def test_fresh_processes_must_bear_the_choice_out(timed, again, confirmed):
    measured = Measurements(timed(16, GAINS), [], timed(16, {1: 0.1, 4: again}))
    best = recommend(measured, SERIAL, None)
    assert (best.confirmed, best.seconds) == (confirmed, pytest.approx(again))


def test_a_gain_that_fresh_processes_do_not_show_is_dropped(timed):
    measured = Measurements(timed(16, GAINS), [], timed(16, {1: 0.1, 4: 0.1}))
    best = recommend(measured, SERIAL, None)
    assert (best.as_written, best.confirmed) == (True, False)


def test_a_gain_over_1_in_a_wide_pool_is_no_gain_over_the_program(timed):
    own = timed(2, {1: 0.1, WRITTEN_ARM: 0.02})
    best = recommend(Measurements(timed(16, GAINS), [own]), Own({10}, 2), None)
    assert (setting(best), best.as_written) == ((10, 2), True)
    assert best.seconds == pytest.approx(0.02)


def test_1_is_recommended_for_speed_only_where_it_is_faster(timed):
    def best(at_1):
        return recommend(Measurements(timed(2, {1: at_1, 10: 0.1})), Own({10}, 2), None)

    assert [setting(best(at_1)) for at_1 in (0.103, 0.1, 0.07)] == [(10, 2), (10, 2), (1, 2)]


def test_nothing_slower_than_the_program_is_ever_recommended(timed):
    draw = random.Random(1)

    def series(threads):
        times = {window: draw.uniform(0.02, 0.1) for window in (1, 4, 10)}
        return timed(threads, times, lambda: draw.gauss(1, 0.03))

    for _ in range(100):
        own = series(2)
        best = recommend(Measurements(series(16), [own]), Own({10}, 2), None)
        assert best.as_written or (best.seconds < own.seconds(10) and best.over_written > 1)


def test_a_race_gets_1_in_the_programs_own_pool_with_its_cost(timed):
    measured = Measurements(timed(16, GAINS), [timed(2, {1: 0.1, 16: 0.05})])
    best = recommend(measured, Own({16}, 2), "cured by 1")
    assert (setting(best), best.over_written) == ((1, 2), pytest.approx(0.5))
    assert recommend(measured, Own({16}, 2), "also at 1").as_written
    assert recommend(measured, Own({1}, 2), "cured by 1").as_written


def test_a_wider_pool_must_win_in_every_process(timed):
    speeds, own = iter([1, 1, 1, 1, 1, 1.5]), Own({1}, 1)
    narrow, lucky = timed(1, {1: 0.14}, processes=3), timed(16, {1: 0.1}, lambda: next(speeds))
    assert setting(recommend(Measurements(lucky, [narrow]), own, None)) == (1, 1)
    assert setting(recommend(Measurements(timed(16, {1: 0.1}), [narrow]), own, None)) == (1, 16)


def test_noise_is_seldom_taken_for_a_gain(timed):
    draw = random.Random(0)
    flat = dict.fromkeys(GAINS, 0.1)
    runs = (Measurements(timed(16, flat, lambda: draw.gauss(1, 0.05))) for _ in range(200))
    assert sum(not recommend(run, SERIAL, None).as_written for run in runs) <= 4


def test_timings_without_the_program_as_written_recommend_nothing(timed):
    assert recommend(Measurements(timed(16, GAINS)), Own({10}, 2), None) is None


def test_a_sweep_that_failed_leaves_the_program_as_written(timed):
    best = recommend(Measurements(Series(16), [timed(2, {WRITTEN_ARM: 0.1})]), Own({10}, 2), None)
    assert (best.as_written, best.speedup) == (True, None)


def test_a_prediction_changes_the_program_only_for_a_large_gain(stored):
    def best(name, threads):
        return recommend_untimed(stored(name).model, Own({10}, threads), None, [1, 16], None)

    assert best("large_products", 2).as_written
    assert best("eigenvalues", 2).as_written
    assert best("eigenvalues", 1).threads > 1


@pytest.mark.parametrize("settled", [False, True])
@pytest.mark.parametrize(("windows", "threads"), [(None, None), ([4], None), ([4], [8])])
def test_every_sweep_times_the_program_as_written(stored, windows, threads, settled):
    survey, model, _ = stored("eigenvalues")
    sweep = choose_sweep(survey, model, 2, windows, threads, 3, settled)
    assert sweep.own.among((sweep.trials | {sweep.threads: sweep.arms})[3])


@pytest.mark.parametrize(
    ("low", "high", "busy", "words"),
    [(3.8, 4.2, False, "Trust"), (2.0, 8.0, False, "too noisy"), (3.8, 4.2, True, "busy")],
)
def test_a_disagreement_says_what_to_believe(low, high, busy, words):
    measured, found = {"16": Estimate(4.0, low, high, 6, 0)}, Diagnosis("parallel", "")
    (text,) = on_explanations.disagreement({"16": 8.0}, measured, found, busy)
    assert words in text
    assert not list(on_explanations.disagreement({"16": 4.4}, measured, found, busy))
    vague = {"16": Estimate(4.0, 1.5, 11, 6, 0)}
    assert not list(on_explanations.disagreement({"16": 8.0}, vague, found, busy))
