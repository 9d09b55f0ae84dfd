"""The jobs of an `explain` run: their names, and what the timed ones say."""

import functools
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loopbench.protocol.evidence import Times
from loopbench.protocol.jobs import CONTROL, Arm, TimingJob
from loopbench.stats.speedup import Estimate
from loopbench.stats.timings import Timings
from loopbench.store.directory import Run
from loopbench.store.manifest import PlannedBlock

CHECK_FILE = "check.json"
AS_FUNCTION_JOB = "as-function-survey"
MEMORY_JOB = "recommended-memory"
EACH_ARM = "each"  # every loop at a setting of its own
WRITTEN_ARM = "as written"  # every loop at the program's own setting
BASELINE = "1"
_TRIAL = re.compile(r"threads(\d+)-timing-0")


def trial_job(threads: int, number: int) -> str:
    return f"threads{threads}-timing-{number}"


def confirming_job(number: int) -> str:
    return f"recommended-timing-{number}"


def written_job(number: int) -> str:
    """Times the program as written alone: beside a confirming job that has another pool, or where
    the setting reaches no loop."""
    return f"written-timing-{number}"


def alone_arm(loop: str) -> str:
    """The arm in which only this loop is wide."""
    return f"only {loop}"


class Own(NamedTuple):
    """The settings of the program as written."""

    windows: set[int]
    threads: int

    @property
    def window(self) -> int | None:
        """The program's own parallel_iterations, or None if its loops differ in it."""
        return min(self.windows) if len(self.windows) == 1 else None

    def among(self, arms: Collection[str]) -> str | None:
        """The arm in which every loop has its own setting."""
        return next((arm for arm in (str(self.window), WRITTEN_ARM) if arm in arms), None)

    def added_to(self, arms: Mapping[str, Arm]) -> dict[str, Arm]:
        return {**arms} if self.among(arms) else {**arms, WRITTEN_ARM: {}}


@dataclass(frozen=True)
class Series:
    """Processes that timed the same arms at one thread count."""

    threads: int
    timings: Timings = field(default_factory=lambda: Timings([]))
    arms: dict[str, Arm] = field(default_factory=dict)

    @property
    def windows(self) -> list[int]:
        return sorted(int(arm) for arm in self.timings.arms if arm.isdigit())

    def speedup(self, arm: object) -> Estimate | None:
        known = {str(arm), BASELINE} <= set(self.timings.arms)
        return self.timings.speedup(str(arm), BASELINE) if known else None

    @property
    def gains(self) -> dict[int, Estimate]:
        """The speed-up of each setting above 1."""
        return {p: gain for p in self.windows if p > 1 and (gain := self.speedup(p))}

    def log_seconds(self, arm: object) -> list[float]:
        return [math.log(seconds) for seconds in self.timings.seconds(str(arm))]

    def seconds(self, arm: object) -> float:
        return self.timings.duration(str(arm)).value


@dataclass(frozen=True)
class Measurements:
    sweep: Series
    trials: Sequence[Series] = ()
    confirmation: Series | None = None
    written_again: Series | None = None

    @staticmethod
    def read(run: Run, block: PlannedBlock) -> "Measurements":
        def series(name_of: Callable[[int], str]) -> Series | None:
            if not (results := run.series(name_of, Times)):
                return None
            asked = run.request(name_of(0))
            arms = asked.job.arms if isinstance(asked.job, TimingJob) else {}
            return Series(asked.setup.threads, Timings(results.values()), arms)

        named = map(_TRIAL.fullmatch, run.finished_jobs())
        counts = sorted({int(match[1]) for match in named if match})
        trials = (series(functools.partial(trial_job, t)) for t in counts)
        return Measurements(
            series(block.timing_job) or Series(block.threads),
            [trial for trial in trials if trial],
            series(confirming_job),
            series(written_job),
        )

    @property
    def only_confirms(self) -> bool:
        """Whether the prediction chose the setting, so that nothing was searched for."""
        return bool(self.sweep.arms) and CONTROL not in self.sweep.arms

    @property
    def searched(self) -> list[Series]:
        return [self.sweep, *self.trials]

    @property
    def fresh(self) -> list[Series]:
        """What was timed after the choice was made."""
        return [series for series in (self.confirmation, self.written_again) if series]
