"""The choice of a setting, on seeded made-up timings."""

import random

import pytest

from loopbench.measure.candidates import Measurements, ProcessLevers, TimedProcess
from loopbench.measure.engine import Engine
from loopbench.measure.recommendation import SweepTimes
from loopbench.measure.stopping import Budget
from loopbench.protocol.evidence import Failed, Load, Times
from loopbench.protocol.jobs import WRITTEN_ARM
from loopbench.speed.settings import OwnSettings
from loopbench.targets.grid import Block

GAINS = {1: 0.1, 2: 0.05, 4: 0.0255, 16: 0.025}
SERIAL = OwnSettings({1}, 16)
BLOCK = Block(name="b", survey="s", mode=None, params={}, threads=16, parallel_iterations=[1])


def pool(threads, seconds, noise=lambda: 1.0, rounds=6, stage="search"):
    """Timing processes, from the seconds that each arm takes."""
    arms = {str(arm): arm if isinstance(arm, int) else {} for arm in seconds}
    load = Load(wall_s=1.0, other_cpu_s=0, cores=2)

    def process(number):
        times = {str(arm): [[round(1e9 * time * noise())]] for arm, time in seconds.items()}
        result = Times(nanoseconds=times, cpu_nanoseconds={}, load=load)
        return TimedProcess(ProcessLevers("b", threads), stage, number, arms, result)

    return [process(number) for number in range(rounds)]


def again(threads, seconds, noise=lambda: 1.0):
    return pool(threads, seconds, noise, 3, "confirm")


def times(own, *pools):
    return SweepTimes(Measurements(timed for found in pools for timed in found), BLOCK, own)


def setting(best):
    return best.parallel_iterations, best.threads


def test_picks_the_smallest_setting_within_the_margin():
    searched = [pool(16, GAINS), pool(4, {1: 0.1, 4: 0.0258}), pool(2, {1: 0.1, 4: 0.05})]
    found = times(OwnSettings({1}, 2), *searched)
    assert setting(found.favourite()) == (4, 4)
    assert found.favourite().over_written == pytest.approx(0.1 / 0.0258)
    unconfirmed = found.recommendation(None)
    assert unconfirmed.as_written and not unconfirmed.confirmed


def test_of_equal_settings_the_one_with_fewer_edits_wins():
    found = times(OwnSettings({16}, 2), pool(16, GAINS), pool(2, {1: 0.1, 16: 0.05}))
    assert setting(found.favourite()) == (16, 16)


def test_fresh_processes_bear_the_choice_out():
    best = times(SERIAL, pool(16, GAINS), again(16, {1: 0.1, 4: 0.0255})).recommendation(None)
    assert (setting(best), best.confirmed, best.seconds) == ((4, 16), True, pytest.approx(0.0255))


def test_a_gain_that_fresh_processes_do_not_show_is_dropped():
    best = times(SERIAL, pool(16, GAINS), again(16, {1: 0.1, 4: 0.1})).recommendation(None)
    assert (best.as_written, best.confirmed) == (True, False)


def test_a_gain_that_is_unclear_in_fresh_processes_is_not_advised():
    """It is 1.06, 1.13 and 1.08 there: always above the margin, but its interval is not."""
    luck = iter([1, 1 / 1.06, 1, 1 / 1.13, 1, 1 / 1.08])
    fresh = again(16, {1: 0.1, 4: 0.1}, lambda: next(luck))
    found = times(SERIAL, pool(16, {1: 0.1, 4: 0.09}), fresh)
    (gain,) = found.contest.fresh.values()
    assert gain.is_gain and gain.verdict == "unclear"
    assert found.recommendation(None).as_written


@pytest.mark.parametrize("own_threads", [2, 16])
def test_a_setting_has_one_time_though_the_machine_slowed_before_it_was_confirmed(own_threads):
    draw = random.Random(0)

    def noise(level=1.0):
        return lambda: level * draw.gauss(1, 0.01)

    pools = [pool(16, GAINS, noise()), again(16, {1: 0.1, 4: 0.0255}, noise(1.2))]
    if own_threads == 2:
        pools += [pool(2, {1: 0.1}, noise()), again(2, {1: 0.1}, noise(1.2))]
    found = times(OwnSettings({1}, own_threads), *pools)
    best, sweep = found.recommendation(None), found.sweep
    assert best.seconds == sweep.seconds(4) == pytest.approx(1.2 * 0.0255, rel=0.03)
    assert best.over_written == pytest.approx(found.seconds(found.written) / best.seconds)
    for value, gain in sweep.gains.items():
        assert gain.value == pytest.approx(sweep.seconds(1) / sweep.seconds(value))


def test_a_gain_over_1_in_a_wide_pool_is_no_gain_over_the_program():
    found = times(OwnSettings({10}, 2), pool(16, GAINS), pool(2, {1: 0.1, WRITTEN_ARM: 0.02}))
    best = found.recommendation(None)
    assert (setting(best), best.as_written, found.favourite()) == ((10, 2), True, None)
    assert best.seconds == pytest.approx(0.02)


def test_1_is_recommended_for_speed_only_where_it_is_faster():
    def best(at_1):
        seconds = {1: at_1, 10: 0.1}
        return times(OwnSettings({10}, 2), pool(2, seconds), again(2, seconds)).recommendation(None)

    assert [setting(best(at_1)) for at_1 in (0.103, 0.1, 0.07)] == [(10, 2), (10, 2), (1, 2)]


def test_nothing_slower_than_the_program_is_ever_recommended():
    draw = random.Random(1)

    def both_stages(threads):
        seconds = {value: draw.uniform(0.02, 0.1) for value in (1, 4, 10)}
        return [*pool(threads, seconds, noise), *again(threads, seconds, noise)]

    def noise():
        return draw.gauss(1, 0.03)

    changed = 0
    for _ in range(100):
        found = times(OwnSettings({10}, 2), both_stages(16), both_stages(2))
        best = found.recommendation(None)
        assert best.as_written or (
            best.seconds < found.pool(2).seconds(10) and best.over_written > 1
        )
        changed += not best.as_written
    assert changed > 50


def test_a_race_gets_1_in_the_programs_own_pool_with_its_cost():
    pools = pool(16, GAINS), pool(2, {1: 0.1, 16: 0.05})
    best = times(OwnSettings({16}, 2), *pools).recommendation("cured_by_one")
    assert (setting(best), best.over_written) == ((1, 2), pytest.approx(0.5))
    assert times(OwnSettings({16}, 2), *pools).recommendation("also_at_one").as_written
    assert times(OwnSettings({1}, 2), *pools).recommendation("cured_by_one").as_written


def test_a_wider_pool_must_win_in_every_fresh_process():
    speeds, own = iter([1, 1, 1.5]), OwnSettings({1}, 1)
    rest = pool(16, {1: 0.1}), pool(1, {1: 0.14}), again(1, {1: 0.14})
    lucky = again(16, {1: 0.1}, lambda: next(speeds))
    assert setting(times(own, *rest, lucky).recommendation(None)) == (1, 1)
    assert setting(times(own, *rest, again(16, {1: 0.1})).recommendation(None)) == (1, 16)


def test_noise_is_seldom_taken_for_a_gain():
    draw, flat = random.Random(0), dict.fromkeys(GAINS, 0.1)

    def noise():
        return draw.gauss(1, 0.05)

    runs = (times(SERIAL, pool(16, flat, noise), again(16, flat, noise)) for _ in range(200))
    assert sum(not run.recommendation(None).as_written for run in runs) <= 4


def test_timings_without_the_program_as_written_recommend_nothing():
    assert times(OwnSettings({10}, 2), pool(16, GAINS)).recommendation(None) is None


def test_a_sweep_that_failed_leaves_the_program_as_written():
    best = times(OwnSettings({10}, 2), pool(2, {WRITTEN_ARM: 0.1})).recommendation(None)
    assert (best.as_written, best.speedup) == (True, None)


def test_a_process_that_failed_leaves_the_question_open():
    searched = pool(16, GAINS)
    failed = searched[-1]._replace(round=len(searched), result=Failed(error="it crashed"))
    best = times(SERIAL, searched, [failed]).recommendation(None)
    assert (best.as_written, best.confirmed) == (True, False)


def test_a_predicted_setting_with_too_few_rounds_is_given_as_unconfirmed():
    own = pool(2, {1: 0.1}, rounds=2, stage="confirm")
    best = times(OwnSettings({1}, 2), again(16, GAINS), own).recommendation(None)
    assert (setting(best), best.confirmed) == ((4, 16), False)


def test_a_likely_runner_up_is_confirmed_though_the_favourite_is_too_slight():
    """The engine's jobs are only collected here: which ones it asks for is all that counts."""
    own, luck = OwnSettings({10}, 2), iter([1.1, 1.1, 0.9, 0.9])
    searched = [
        *pool(16, {10: 0.1 / 1.19, 16: 0.1 / 1.3}, lambda: next(luck), rounds=2),
        *pool(2, {10: 0.1}, rounds=2),
    ]
    contest = times(own, searched).contest
    assert [contest.searched[finalist].is_gain for finalist in contest.finalists] == [False, True]
    asked = []

    class Collecting(Engine):
        def time(self, stage, pairings, budget, doing=""):
            asked.extend(pairing.candidate.name for pairing in pairings(None))

    Collecting(None, lambda: None, None).confirm(lambda now: contest, Budget(0))
    assert asked == ["16"]
