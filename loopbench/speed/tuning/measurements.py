"""The jobs of an `explain` run: their names, and what the timed ones say."""

import functools
import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from loopbench.protocol.jobs import JOB_FILE
from loopbench.runs.directory import Run
from loopbench.runs.manifest import PlannedBlock
from loopbench.stats.speedup import Estimate
from loopbench.stats.timings import Timings

CHECK_FILE = "check.json"
AS_FUNCTION_JOB = "as-function-survey"
MEMORY_JOB = "recommended-memory"
EACH_ARM = "each"  # every loop at a setting of its own
BASELINE = "1"
_TRIAL = re.compile(r"threads(\d+)-timing-0")


def trial_job(threads: int, number: int) -> str:
    return f"threads{threads}-timing-{number}"


def confirming_job(number: int) -> str:
    return f"recommended-timing-{number}"


def alone_arm(loop: str) -> str:
    """The arm in which only this loop is wide."""
    return f"only {loop}"


@dataclass(frozen=True)
class Series:
    """Processes that timed the same arms at one thread count."""

    threads: int
    timings: Timings = field(default_factory=lambda: Timings([]))
    arms: dict[str, Any] = field(default_factory=dict)
    errors: tuple[str, ...] = ()

    @property
    def windows(self) -> list[int]:
        return sorted(int(arm) for arm in self.timings.arms if arm.isdigit())

    def speedup(self, arm: object) -> Estimate | None:
        known = {str(arm), BASELINE} <= set(self.timings.arms)
        return self.timings.speedup(str(arm), BASELINE) if known else None

    def log_seconds(self, arm: object) -> list[float]:
        return [math.log(seconds) for seconds in self.timings.seconds(str(arm))]

    def seconds(self, arm: object) -> float:
        return math.exp(statistics.median(self.log_seconds(arm)))


@dataclass(frozen=True)
class Measurements:
    sweep: Series
    trials: Sequence[Series] = ()
    confirmation: Series | None = None

    @staticmethod
    def read(run: Run, block: PlannedBlock) -> "Measurements":
        def series(names: Sequence[str]) -> Series | None:
            if not names:
                return None
            job = run.read_json(run.folder(names[0]) / JOB_FILE)
            results = [run.result(name) or {} for name in names]
            errors = {result["error"] for result in results if result["status"] != "ok"}
            return Series(job["threads"], Timings(results), job["options"]["arms"], (*errors,))

        named = (_TRIAL.fullmatch(folder.name) for folder in run.folder("").iterdir())
        counts = sorted({int(match[1]) for match in named if match})
        trials = (series([*run.series(functools.partial(trial_job, t))]) for t in counts)
        return Measurements(
            series([*run.series(block.timing_job)]) or Series(block.threads),
            [trial for trial in trials if trial],
            series([*run.series(confirming_job)]),
        )

    @property
    def searched(self) -> list[Series]:
        return [self.sweep, *self.trials]
