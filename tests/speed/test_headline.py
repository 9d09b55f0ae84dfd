"""`run` and `explain` must open with the same answer for the same timings."""

from types import SimpleNamespace

import pytest

from loopbench.findings.results import BlockResult, SettingResult
from loopbench.findings.words import sentences
from loopbench.speed.explanation import Setting
from loopbench.speed.headline import SettingEffect, headline
from loopbench.speed.words import gain_over_one
from loopbench.stats.speedup import Estimate
from loopbench.wording import verdict


def said_by_explain(stored, pool):
    answer = SimpleNamespace(
        cause="parallel",
        threads=pool.threads,
        estimates={str(setting): pool.speedup(setting) for setting in pool.timings.settings},
        settings=[Setting(1, pool.threads, pool.seconds(1))],
        loops=stored("eigenvalues").diagnosis.loops,
    )
    return gain_over_one(answer)


def said_by_run(series):
    timings = series.timings
    settings = [
        SettingResult("loop", "function", {}, int(arm), series.threads, "ok")
        for arm in timings.arms
    ]
    for setting, arm in zip(settings, timings.arms, strict=True):
        setting.time, setting.speedup = timings.duration(arm), timings.speedup(arm, "1")
    return sentences._speed(BlockResult(None, settings, None, timings))


@pytest.mark.parametrize(
    ("milliseconds", "answer"),
    [
        (
            (100, 60, 120),
            "helps: 1.67x at 2 (1.67 to 1.67), compared with 100 ms a call at a setting of 1, "
            "but a setting of 16 is",
        ),
        ((100, 60, 20), "helps: 5.00x at 16"),
        ((100, 50, 49), "helps: 2.00x at 2"),
        ((100, 101, 120), "slows the loop: 0.83x at 16"),
        ((100, 99, 101), "does not help: at best 1.01x at 2"),
    ],
)
def test_both_commands_give_one_headline(stored, timed, milliseconds, answer):
    series = timed(16, {p: ms / 1000 for p, ms in zip((1, 2, 16), milliseconds, strict=True)})
    by_run = said_by_run(series)
    assert by_run.startswith(f"parallel_iterations {answer}")
    assert said_by_explain(stored, series).startswith(by_run)


@pytest.mark.parametrize(("at_16", "cautioned"), [(0.084, True), (0.1, False)])
def test_a_gain_over_1_is_not_passed_off_as_one_over_the_program(stored, timed, at_16, cautioned):
    said = said_by_explain(stored, timed(2, {1: 0.1, 16: at_16}))
    assert "compared with 100 ms a call at a setting of 1" in said
    assert ("as written already has parallel_iterations=10," in said) == cautioned


def test_a_narrow_interval_that_includes_one_is_no_gain():
    level, ahead = Estimate(1.025, 0.998, 1.053, 9, 0), Estimate(1.06, 1.035, 1.086, 9, 0)
    assert level.is_slight and verdict(level) == "about the same"
    assert headline({4: level}).effect == SettingEffect.UNCLEAR
    assert headline({4: level, 16: ahead})[:2] == (SettingEffect.HELPS_A_LITTLE, 16)
