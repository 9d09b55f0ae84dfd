"""The choice of a setting, on seeded made-up timings."""

import random

import pytest

from loopbench.findings.sentences import on_explanations
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.tuning.measurements import Measurements
from loopbench.speed.tuning.recommendation import recommend
from loopbench.stats.speedup import Estimate

GAINS = {1: 0.1, 2: 0.05, 4: 0.0255, 16: 0.025}


def setting(best):
    return best.parallel_iterations, best.threads


def test_picks_the_smallest_setting_within_the_margin(timed):
    pools = [timed(4, {1: 0.1, 4: 0.0258}), timed(2, {1: 0.1, 4: 0.05})]
    best = recommend(Measurements(timed(16, GAINS), pools), serial_only=False)
    assert (setting(best), best.confirmed) == ((4, 4), False)


@pytest.mark.parametrize(("again", "confirmed"), [(0.0255, True), (0.04, False)])
def test_fresh_processes_must_bear_the_choice_out(timed, again, confirmed):
    measured = Measurements(timed(16, GAINS), [], timed(16, {1: 0.1, 4: again}))
    best = recommend(measured, serial_only=False)
    assert (best.confirmed, best.seconds) == (confirmed, pytest.approx(again))


def test_a_racy_loop_stays_at_1(timed):
    assert setting(recommend(Measurements(timed(16, GAINS)), serial_only=True)) == (1, 16)


def test_at_1_a_wider_pool_must_win_in_every_process(timed):
    speeds = iter([1, 1, 1, 1, 1, 1.5])
    narrow, lucky = timed(1, {1: 0.14}, processes=3), timed(16, {1: 0.1}, lambda: next(speeds))
    assert setting(recommend(Measurements(lucky, [narrow]), False)) == (1, 1)
    assert setting(recommend(Measurements(timed(16, {1: 0.1}), [narrow]), False)) == (1, 16)


def test_noise_is_seldom_taken_for_a_gain(timed):
    draw = random.Random(0)
    flat = dict.fromkeys(GAINS, 0.1)
    runs = (Measurements(timed(16, flat, lambda: draw.gauss(1, 0.05))) for _ in range(200))
    assert sum(recommend(run, False).parallel_iterations > 1 for run in runs) <= 4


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
