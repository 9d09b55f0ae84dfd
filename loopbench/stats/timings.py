"""What some processes say together of their arms. An arm is one timed copy of the program."""

import dataclasses
import math
import statistics
from collections.abc import Collection, Sequence
from functools import cached_property

from loopbench.protocol.evidence import Failed, Load, Shortened, Times
from loopbench.protocol.jobs import CONTROL, WRITTEN_ARM
from loopbench.stats import speedup
from loopbench.stats.speedup import Estimate, Noise
from loopbench.thresholds import BUSY_CORES, BUSY_SHARE, DELAYED_SHARE

FEWEST_PROCESSES = 3
_LEAST_FREE = 0.1  # share of the cores


def other_cores(loads: Sequence[Load]) -> float:
    """How many cores other processes used, on average."""
    wall = sum(load.wall_s for load in loads)
    return max(0.0, sum(load.other_cpu_s for load in loads) / wall) if loads else 0.0


def is_busy(loads: Sequence[Load]) -> bool:
    return bool(loads) and other_cores(loads) > max(BUSY_CORES, BUSY_SHARE * loads[0].cores)


def crowding(loads: Sequence[Load]) -> float:
    """How many times slower other processes may have made a program that wanted every core."""
    if not is_busy(loads):
        return 1.0
    return 1 / max(_LEAST_FREE, 1 - other_cores(loads) / loads[0].cores)


def delayed_share(results: Sequence[Times]) -> float:
    """How much of their time went to containing the program. It is 0 unless it matters."""
    wall = sum(times.load.wall_s for times in results)
    share = min(1.0, sum(times.delay_s for times in results) / wall) if results else 0.0
    return share if share > DELAYED_SHARE else 0.0


def call_seconds(times: Times, arm: str) -> float:
    """What one process found a whole call to take.

    Only its first arm is taken as timed. The others follow from their ratios to that one, which are
    formed round by round. So the times of any two arms agree with the speed-up between them.
    """
    first = times.nanoseconds[min(times.nanoseconds, key=_place)]
    share = times.shortened.share if times.shortened else 1
    gain = math.exp(speedup.log_ratio(first, times.nanoseconds[arm]))
    return speedup.typical(first) / gain / 1e9 / share


def _place(arm: str) -> tuple[float, bool, bool, str]:
    return int(arm) if arm.isdigit() else math.inf, arm != WRITTEN_ARM, arm == CONTROL, arm


class Timings:
    def __init__(
        self, results: Collection[Times | Failed], fresh: Collection[Times | Failed] = ()
    ) -> None:
        """`fresh` processes timed some of the arms again. They set the level of all the times, so
        that each arm has one time, and leave the speed-ups as they are."""
        # A block that lost its host starts again on another; times from two hosts never mix.
        sound = [result for result in results if isinstance(result, Times)]
        self.results = [
            result
            for result in sound
            if result.host == sound[-1].host
            and result.nanoseconds.keys() == sound[-1].nanoseconds.keys()
        ]
        self.failures = [result for result in (*results, *fresh) if isinstance(result, Failed)]
        self.loads = [result.load for result in self.results]
        self.arms: list[str] = sorted(self.results[0].nanoseconds) if self.results else []
        self._fresh = [result for result in fresh if isinstance(result, Times)]
        self._searched: dict[str, list[float]] = {}
        self._noise: dict[str, Noise] = {}

    @property
    def settings(self) -> list[int]:
        """The arms that give every loop the same parallel_iterations."""
        return sorted(int(arm) for arm in self.arms if arm.isdigit())

    def _own_seconds(self, arm: str) -> list[float]:
        if arm not in self._searched:
            self._searched[arm] = [call_seconds(result, arm) for result in self.results]
        return self._searched[arm]

    @cached_property
    def _level(self) -> float:
        ratios = [
            call_seconds(result, arm) / statistics.geometric_mean(self._own_seconds(arm))
            for result in self._fresh
            for arm in result.nanoseconds
            if arm in self.arms
        ]
        enough = ratios and len(self._fresh) >= FEWEST_PROCESSES
        return statistics.geometric_mean(ratios) if enough else 1.0

    def seconds(self, arm: str) -> list[float]:
        """The time of a whole call, as one figure for each process."""
        return [seconds * self._level for seconds in self._own_seconds(arm)]

    @property
    def shortened(self) -> Shortened | None:
        """The copy that was timed in place of the whole call, if one was."""
        return self.results[0].shortened if self.results else None

    def duration(self, arm: str) -> Estimate:
        return speedup.duration(self.seconds(arm))

    def _log_speedups(self, arm: str, baseline: str) -> list[float]:
        pairs = zip(self._own_seconds(baseline), self._own_seconds(arm), strict=True)
        return [math.log(before / after) for before, after in pairs]

    def speedup(self, arm: str, baseline: str) -> Estimate:
        logs = self._log_speedups(arm, baseline)
        if arm == baseline:
            return dataclasses.replace(speedup.speedup(logs, 1), low=1.0, high=1.0)
        if not self._noise:
            table = [self._log_speedups(name, baseline) for name in self.arms]
            self._noise = dict(zip(self.arms, speedup.noise_of_others(table), strict=True))
        return speedup.speedup(logs, len(set(self.arms) - {baseline, CONTROL}), self._noise[arm])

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
