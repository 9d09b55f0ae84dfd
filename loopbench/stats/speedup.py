"""Intervals and verdicts. The process is the sample: each gives one number a setting."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, computed_field
from scipy.special import stdtrit

from loopbench.thresholds import (
    ALPHA,
    LIKELY_GAIN,
    MACHINE_DRIFT,
    MARGIN,
    OUTLIER_DEVIATIONS,
    PRECISE,
    PRECISE_IF_CLEAR,
    VAGUE,
    VAGUE_IF_CLEAR,
)

Verdict = Literal["faster", "slower", "same", "unclear"]
Rounds = Sequence[Sequence[float]]  # for each round, the time of each call

# Settings timed side by side are about equally noisy, but not exactly, so all the others together
# count for no more than this many further processes.
_MOST_BORROWED = 4
_LEAST_LEFT = 0.01  # share of a time, however much of it a stall could explain
_ALIKE = 3  # a ratio of variances that a few processes often show by chance


@dataclass(frozen=True)
class Estimate:
    value: Annotated[float, Field(serialization_alias="speedup")]
    """The figure itself."""
    low: float | None
    """The lower end of its interval; null with a single process."""
    high: float | None
    """The upper end of that interval."""
    processes: int
    """How many processes it rests on."""
    outliers: int
    """How many of those processes were outliers. They are still counted."""
    least: Annotated[float | None, Field(exclude=True)] = None  # the lowest of any one process

    @computed_field
    @property
    def verdict(self) -> Verdict:
        """For a speed-up: where its whole interval lies against the margin."""
        if self.low is None or self.high is None:
            return "unclear"
        if self.low > MARGIN:
            return "faster"
        if self.high < 1 / MARGIN:
            return "slower"
        return "same" if self.low >= 1 / MARGIN and self.high <= MARGIN else "unclear"

    @property
    def is_gain(self) -> bool:
        """Whether a speed-up is worth acting on. Of many settings that change nothing, one always
        gains a little by chance, so an unclear gain must be large or show in every process."""
        throughout = self.processes > 2 and (self.least or 0) > MARGIN
        return self.verdict == "faster" or self.value >= LIKELY_GAIN or throughout

    @property
    def reach(self) -> float:
        """How far the interval goes either way, as a ratio."""
        return self.high / self.value if self.high else math.inf

    @property
    def is_slight(self) -> bool:
        """Whether a speed-up is unclear only because it lies, well known, at the margin."""
        return self.verdict == "unclear" and self.reach <= PRECISE

    @property
    def excludes_one(self) -> bool:
        """Whether a speed-up's interval at least shows in which direction the time changed."""
        return self.low is not None and self.high is not None and not self.low <= 1 <= self.high

    @property
    def is_vague(self) -> bool:
        """Whether a speed-up is known too roughly to be shown as a figure."""
        return self.reach > (VAGUE if self.verdict == "unclear" else VAGUE_IF_CLEAR)

    @property
    def is_settled(self) -> bool:
        """Whether a speed-up needs no more processes. To stop at the first clear verdict would
        favour lucky ones, so it is the interval's width that must be small."""
        enough = PRECISE if self.verdict == "unclear" else PRECISE_IF_CLEAR
        return self.reach <= enough


class Noise(NamedTuple):
    """How much the log of a speed-up varies from process to process."""

    variance: float
    freedom: float


def typical(rounds: Rounds) -> float:
    return statistics.median(time for calls in rounds for time in calls)


def log_ratio(baseline: Rounds, other: Rounds) -> float:
    """One process's answer. Ratios are formed within a round, so that drift cancels."""
    pairs = zip(baseline, other, strict=True)
    return statistics.median(
        math.log(statistics.median(a) / statistics.median(b)) for a, b in pairs
    )


def noise_of_others(log_ratios: Sequence[Sequence[float]]) -> list[Noise]:
    """For each arm, the noise between any two of the others, given each arm's figure in each
    process. It is what a two-way analysis of variance lays on neither the arm nor the process."""
    table = np.array(log_ratios)
    arms, processes = table.shape
    freedom = (arms - 2) * (processes - 1)
    if freedom < 1:
        return [Noise(0.0, 0)] * arms
    table -= table.mean(axis=1, keepdims=True)
    squares = np.square(table - table.mean(axis=0)).sum(axis=1)
    without = np.maximum(squares.sum() - squares * arms / (arms - 1), 0)
    return [Noise(2 * residual / freedom, freedom) for residual in without.tolist()]


def speedup(log_ratios: Sequence[float], comparisons: int, others: Noise | None = None) -> Estimate:
    return _mean(log_ratios, _split_alpha(comparisons), others)


def duration(times: Sequence[float]) -> Estimate:
    """The typical time over processes, with a plain 95% interval."""
    return _mean([math.log(time) for time in times], ALPHA)


def speedup_across(before: Sequence[float], after: Sequence[float], comparisons: int) -> Estimate:
    """Welch's interval, for times that were taken in different processes."""
    sides = [[math.log(time) for time in times] for times in (before, after)]
    centre = statistics.fmean(sides[0]) - statistics.fmean(sides[1])
    processes, outliers = min(map(len, sides)), sum(map(_outliers, sides))
    if processes < 2:
        return Estimate(math.exp(centre), None, None, processes, outliers)
    shares = [statistics.variance(side) / len(side) for side in sides]
    spread = sum(share**2 / (len(side) - 1) for share, side in zip(shares, sides, strict=True))
    freedom = sum(shares) ** 2 / spread if spread else processes - 1
    reach = _reach(math.sqrt(sum(shares)), freedom, _split_alpha(comparisons))
    return Estimate(
        math.exp(centre), math.exp(centre - reach), math.exp(centre + reach), processes, outliers
    )


def speedup_of_single_runs(
    before_s: float, after_s: float, stalls: tuple[float, float]
) -> Estimate:
    """For a time from one process on each side. With no spread to go by, the interval allows for
    the seconds that a stall may have added to each."""
    least_before, least_after = (
        max(seconds - stall, _LEAST_LEFT * seconds)
        for seconds, stall in zip((before_s, after_s), stalls, strict=True)
    )
    return Estimate(before_s / after_s, least_before / after_s, before_s / least_after, 1, 0)


def with_drift(gain: Estimate, crowding: tuple[float, float]) -> Estimate:
    """Widens the interval of two runs that were timed apart by what the machine alone can do.
    `crowding` is how many times slower other processes may have made each."""
    if gain.low is None or gain.high is None:
        return gain
    # The drift and the noise within the runs are independent, so their squares add.
    below, above = (
        math.exp(math.hypot(math.log(end / gain.value), math.log(MACHINE_DRIFT)))
        for end in (gain.low, gain.high)
    )
    return replace(
        gain, low=gain.value / below / crowding[0], high=gain.value * above * crowding[1]
    )


def _split_alpha(comparisons: int) -> float:
    return ALPHA / max(comparisons, 1)


def _mean(logs: Sequence[float], alpha: float, others: Noise | None = None) -> Estimate:
    centre, count = statistics.fmean(logs), len(logs)
    if count < 2:
        return Estimate(math.exp(centre), None, None, count, 0)
    noise = Noise(statistics.variance(logs), count - 1)
    if others:
        noise = _moderated(noise, others)
    reach = _reach(math.sqrt(noise.variance / count), noise.freedom, alpha)
    value, low, high, least = map(math.exp, (centre, centre - reach, centre + reach, min(logs)))
    return Estimate(value, low, high, count, _outliers(logs), least)


def _moderated(own: Noise, others: Noise) -> Noise:
    """A few processes say little about their own spread, so it is drawn towards that of the other
    arms (Smyth's moderated t, 2004). It is only ever drawn upwards, and an arm that is plainly
    noisier than the others learns less from them."""
    likeness = min(1.0, _ALIKE * others.variance / own.variance) if own.variance else 1.0
    borrowed = min(_MOST_BORROWED, others.freedom) * likeness
    freedom = own.freedom + borrowed
    blend = (own.freedom * own.variance + borrowed * others.variance) / freedom
    return Noise(max(own.variance, blend), freedom)


def _reach(error: float, freedom: float, alpha: float) -> float:
    return min(float(stdtrit(freedom, 1 - alpha / 2)) * error, 100.0)  # exp() must not overflow


def _outliers(logs: Sequence[float]) -> int:
    middle = statistics.median(logs)
    distances = [abs(value - middle) for value in logs]
    usual = 1.4826 * statistics.median(distances)
    return sum(
        distance > max(OUTLIER_DEVIATIONS * usual, math.log(MARGIN)) for distance in distances
    )
