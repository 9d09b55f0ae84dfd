"""What a block's timing processes say together. An arm is one timed copy of the program."""

import dataclasses
import math
import statistics
from collections.abc import Collection, Sequence

from loopbench.protocol.evidence import Failed, Load, Shortened, Times
from loopbench.protocol.jobs import CONTROL
from loopbench.stats import speedup
from loopbench.stats.speedup import Estimate, Noise
from loopbench.thresholds import BUSY_CORES, BUSY_SHARE, DELAYED_SHARE

FEWEST_PROCESSES = 3
MOST_PROCESSES = 24


def other_cores(loads: Sequence[Load]) -> float:
    """How many cores other processes used, on average."""
    wall = sum(load.wall_s for load in loads)
    return max(0.0, sum(load.other_cpu_s for load in loads) / wall) if loads else 0.0


def is_busy(loads: Sequence[Load]) -> bool:
    return bool(loads) and other_cores(loads) > max(BUSY_CORES, BUSY_SHARE * loads[0].cores)


def delayed_share(results: Sequence[Times]) -> float:
    """How much of their time went to containing the program. It is 0 unless it matters."""
    wall = sum(one.load.wall_s for one in results)
    share = min(1.0, sum(one.delay_s for one in results) / wall) if results else 0.0
    return share if share > DELAYED_SHARE else 0.0


class Timings:
    def __init__(self, results: Collection[Times | Failed]) -> None:
        # A block that lost its host starts again on another; times from two hosts never mix.
        sound = [result for result in results if isinstance(result, Times)]
        self.results = [result for result in sound if result.host == sound[-1].host]
        self.failures = [result for result in results if isinstance(result, Failed)]
        self.loads = [result.load for result in self.results]
        self.arms: list[str] = sorted(self.results[0].nanoseconds) if self.results else []
        self._against: dict[str, dict[str, tuple[list[float], Noise]]] = {}

    def seconds(self, arm: str) -> list[float]:
        """The time of a whole call, as one figure for each process."""
        return [
            speedup.typical(one.nanoseconds[arm])
            / 1e9
            / (one.shortened.share if one.shortened else 1)
            for one in self.results
        ]

    @property
    def shortened(self) -> Shortened | None:
        """The copy that was timed in place of the whole call, if one was."""
        return self.results[0].shortened if self.results else None

    def duration(self, arm: str) -> Estimate:
        return speedup.duration(self.seconds(arm))

    def speedup(self, arm: str, baseline: str) -> Estimate:
        if baseline not in self._against:
            times = [result.nanoseconds for result in self.results]
            table = [
                [speedup.log_ratio(arms[baseline], arms[name]) for arms in times]
                for name in self.arms
            ]
            rows = zip(table, speedup.noise_of_others(table), strict=True)
            self._against[baseline] = dict(zip(self.arms, rows, strict=True))
        ratios, others = self._against[baseline][arm]
        if arm == baseline:
            return dataclasses.replace(speedup.speedup(ratios, 1), low=1.0, high=1.0)
        return speedup.speedup(ratios, len(set(self.arms) - {baseline, CONTROL}), others)

    def speedups_over(self, other: "Timings", comparisons: int) -> dict[str, Estimate]:
        """Of the narrowest and the widest setting, over those of a block that took turns with this
        one. Processes are paired as they ran, so that slow drift cancels."""
        shared = sorted(set(self.arms) & set(other.arms) - {CONTROL}, key=int)
        gains = {}
        for arm in dict.fromkeys(shared[:1] + shared[-1:]):
            pairs = zip(other.seconds(arm), self.seconds(arm), strict=False)
            gains[arm] = speedup.speedup([math.log(a / b) for a, b in pairs], 2 * comparisons)
        return gains

    def speedups(self, baseline: str) -> list[Estimate]:
        return [self.speedup(arm, baseline) for arm in self.arms if arm != baseline]

    @property
    def can_go_on(self) -> bool:
        return not self.failures and len(self.results) < MOST_PROCESSES

    def is_finished(self, baseline: str) -> bool:
        """The stopping rule: whether another process would be wasted, whatever the budget."""
        if not self.can_go_on:
            return True
        settled = (gain.is_settled for gain in self.speedups(baseline))
        return len(self.results) >= FEWEST_PROCESSES and all(settled)

    def control(self, baseline: str) -> Estimate | None:
        """The baseline against a second copy of itself. Any gap is the instrument's own."""
        return self.speedup(CONTROL, baseline) if CONTROL in self.arms else None

    def cores_used(self, arm: str) -> float:
        """How many cores the program itself kept busy, on average over its calls."""
        return statistics.median(
            result.cpu_nanoseconds[arm] / sum(map(sum, result.nanoseconds[arm]))
            for result in self.results
        )

    @property
    def busy(self) -> bool:
        return is_busy(self.loads)
