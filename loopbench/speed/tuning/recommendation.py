"""Picks the smallest setting within 5% of the best, and checks it against fresh processes."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from loopbench.speed.explanation import Recommendation
from loopbench.speed.tuning.measurements import BASELINE, EACH_ARM, Measurements, Series
from loopbench.thresholds import MARGIN, MOST_NOISE


class Timed(NamedTuple):
    series: Series
    arm: int | str

    @property
    def seconds(self) -> float:
        return self.series.seconds(self.arm)

    def keeps_up_with(self, best: "Timed") -> bool:
        """Within the margin, give or take one standard error: the best is partly the luckiest."""
        own, other = self.series.log_seconds(self.arm), best.series.log_seconds(best.arm)
        if self.series is best.series:
            gaps = [a - b for a, b in zip(own, other, strict=True)]
            gap, error = statistics.median(gaps), _error(gaps)
        else:
            gap = statistics.median(own) - statistics.median(other)
            error = math.hypot(_error(own), _error(other))
        return gap <= math.log(MARGIN) + min(error, math.log(MOST_NOISE))


def _error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0.0


class Choice(NamedTuple):
    smallest: Timed
    best: Timed


def choose(searched: Sequence[Series], serial_only: bool = False) -> Choice | None:
    """None if nothing was timed."""
    timed = [
        Timed(series, window)
        for series in searched
        for window in series.windows
        if (
            _pool_pays(series, searched)
            if window == 1
            else not serial_only and window in series.gains and series.gains[window].is_gain
        )
    ]
    if not timed:
        return None
    timed.sort(key=lambda one: (one.arm, one.series.threads))
    best = min(timed, key=lambda one: one.seconds)
    return Choice(next(one for one in timed if one.keeps_up_with(best)), best)


def _pool_pays(series: Series, searched: Sequence[Series]) -> bool:
    """At 1 a wider pool seldom helps, and processes differ by chance, so all of them must agree."""
    narrowest = min((one for one in searched if 1 in one.windows), key=lambda one: one.threads)
    slowest = max(series.log_seconds(BASELINE)) + math.log(MARGIN)
    return series is narrowest or slowest < min(narrowest.log_seconds(BASELINE))


def recommend(measured: Measurements, serial_only: bool) -> Recommendation | None:
    if not (choice := choose(measured.searched, serial_only)):
        return None
    chosen = choice.smallest
    confirmed = measured.only_confirms
    if measured.confirmation and (again := choose([measured.confirmation], serial_only)):
        chosen, confirmed = again.smallest, again.smallest.keeps_up_with(choice.best)
    gain = chosen.series.speedup(chosen.arm)
    # Times that fit anything cannot bear a choice out, nor rule the other settings out.
    judged = [*measured.sweep.gains.values(), *chosen.series.gains.values()]
    return Recommendation(
        int(chosen.arm),
        chosen.series.threads,
        chosen.seconds,
        gain.value if gain else None,
        confirmed and not any(one.is_vague for one in judged),
        vague=bool(gain and gain.is_vague),
    )


def confirmed_windows(measured: Measurements, window: int) -> dict[str, int]:
    """The settings for single loops, if they were timed and lost nothing against `window`."""
    series = measured.confirmation
    if not series or not {EACH_ARM, str(window)} <= set(series.timings.arms):
        return {}
    each = series.arms[EACH_ARM]
    assert isinstance(each, dict)
    fits = max(each.values()) <= window
    return each if fits and Timed(series, EACH_ARM).keeps_up_with(Timed(series, window)) else {}
