"""What a block's timing processes say together. An arm is one timed copy of the program."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from loopbench.protocol.jobs import CONTROL
from loopbench.stats import speedup
from loopbench.stats.speedup import Estimate

_BUSY_CORES = 0.3  # used by other processes, on average


def is_busy(other_cores: float, cores: int) -> bool:
    """On a large machine, a little other work leaves the cores that a loop needs."""
    return other_cores > max(_BUSY_CORES, cores / 8)


class Timings:
    def __init__(self, results: Sequence[dict[str, Any]]) -> None:
        # A block that lost its host starts again on another; times from two hosts never mix.
        sound = [result for result in results if result["status"] == "ok"]
        self.results = [result for result in sound if result["host"] == sound[-1]["host"]]
        self.arms: list[str] = sorted(self.results[0]["nanoseconds"]) if self.results else []

    def seconds(self, arm: str) -> list[float]:
        """Of a call: one figure a process."""
        return [speedup.typical(result["nanoseconds"][arm]) / 1e9 for result in self.results]

    def duration(self, arm: str) -> Estimate:
        return speedup.duration(self.seconds(arm))

    def speedup(self, arm: str, baseline: str) -> Estimate:
        times = [result["nanoseconds"] for result in self.results]
        ratios = [speedup.log_ratio(arms[baseline], arms[arm]) for arms in times]
        if arm == baseline:
            return dataclasses.replace(speedup.speedup(ratios, 1), low=1.0, high=1.0)
        return speedup.speedup(ratios, len(self.arms) - 1)

    def settled(self, baseline: str) -> bool:
        return all(self.speedup(arm, baseline).verdict != "unclear" for arm in self.arms)

    def control(self, baseline: str) -> Estimate | None:
        """The baseline against a second copy of itself. Any gap is the instrument's own."""
        return self.speedup(CONTROL, baseline) if CONTROL in self.arms else None

    def cores_used(self, arm: str) -> float:
        """By the program itself, on average over its calls."""
        return statistics.median(
            result["cpu_nanoseconds"][arm] / sum(map(sum, result["nanoseconds"][arm]))
            for result in self.results
        )

    @property
    def other_cores(self) -> float:
        """Used by other processes meanwhile, on average."""
        wall = sum(result["wall_s"] for result in self.results)
        return (
            max(0.0, sum(result["other_cpu_s"] for result in self.results) / wall) if wall else 0.0
        )

    @property
    def busy(self) -> bool:
        return is_busy(self.other_cores, self.results[0]["cores"] if self.results else 0)
