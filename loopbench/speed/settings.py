"""Which values of parallel_iterations and threads the prediction favours, and what timing said."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loopbench.protocol.evidence import Survey
from loopbench.protocol.jobs import Arm, arm_name
from loopbench.speed.predict.prediction import Model
from loopbench.stats.speedup import Estimate
from loopbench.stats.timings import Timings
from loopbench.thresholds import AS_GOOD

USUAL_SETTINGS = (1, 2, 4, 16)
_SETTINGS = (1, 2, 4, 8, 16, 32, 64)
_THREADS = (*_SETTINGS, 128)


class OwnSettings(NamedTuple):
    """The settings of the program as written."""

    values: set[int]  # of parallel_iterations, in the loops that take the setting
    threads: int

    @staticmethod
    def of(survey: Survey, threads: int) -> "OwnSettings":
        swept = (loop for loop in survey.loops if loop.name in survey.swept)
        return OwnSettings({loop.parallel_iterations for loop in swept}, threads)

    @property
    def parallel_iterations(self) -> int | None:
        """None if its loops differ in it."""
        return min(self.values) if len(self.values) == 1 else None

    def arm_among(self, arms: Sequence[Arm]) -> Arm:
        """The arm in which every loop has its own setting: one of these if possible."""
        own = self.parallel_iterations
        return own if own and own in arms else {}


@dataclass(frozen=True)
class PoolTimes:
    """What was timed with one number of inter-op threads."""

    threads: int
    timings: Timings = field(default_factory=lambda: Timings([]))

    def speedup(self, arm: Arm) -> Estimate | None:
        """Over parallel_iterations=1."""
        known = {arm_name(arm), arm_name(1)} <= set(self.timings.arms)
        return self.timings.speedup(arm_name(arm), arm_name(1)) if known else None

    @property
    def gains(self) -> dict[int, Estimate]:
        """The speed-up of each setting above 1."""
        above_one = (setting for setting in self.timings.settings if setting > 1)
        return {setting: gain for setting in above_one if (gain := self.speedup(setting))}

    def seconds(self, arm: Arm) -> float:
        return self.timings.duration(arm_name(arm)).value


def usual_settings(own: OwnSettings) -> list[int]:
    """The settings that are predicted, whether or not they are measured."""
    return sorted({*USUAL_SETTINGS, *sorted(own.values)[-2:]})


def widest_usual(settings: Sequence[int]) -> int:
    return USUAL_SETTINGS[-1] if USUAL_SETTINGS[-1] in settings else max(settings)


def raised_alone(model: Model, loops: Iterable[str], parallel_iterations: int) -> dict[str, int]:
    """Every loop at 1, but for these."""
    return model.at(1) | dict.fromkeys(loops, parallel_iterations)


def predicted_best(
    model: Model, settings: Sequence[int] | None = None, threads: Sequence[int] | None = None
) -> tuple[int, int]:
    """The smallest parallel_iterations, and then thread count, that is as good as any."""
    trips = {count for count in map(model.trips, model.swept) if 1 < count < _SETTINGS[-1]}
    values = sorted({1, *settings} if settings else {*_SETTINGS, *trips})
    counts = sorted(threads or {*_THREADS, *trips, model.cores})
    best_s = model.seconds(model.at(values[-1]), counts[-1])
    setting = _first(values, lambda value: model.seconds(model.at(value), counts[-1]), best_s)
    return setting, _first(counts, lambda count: model.seconds(model.at(setting), count), best_s)


def lowest_for_each_loop(model: Model, parallel_iterations: int, threads: int) -> dict[str, int]:
    """Each loop's lowest setting that is predicted to lose nothing against this one for all."""
    settings = model.at(parallel_iterations)
    best_s = model.seconds(settings, threads)

    def seconds_with(loop: str, value: int) -> float:
        return model.seconds(settings | {loop: value}, threads)

    for loop in model.swept if len(model.swept) > 1 else ():
        possible = {*_SETTINGS, max(1, model.trips(loop)), parallel_iterations}
        values = sorted(value for value in possible if value <= parallel_iterations)
        settings[loop] = _first(values, functools.partial(seconds_with, loop), best_s)
    return settings


def _first(values: Iterable[int], seconds: Callable[[int], float], best_s: float) -> int:
    for value in values:
        if seconds(value) <= AS_GOOD * best_s:
            break
    return value
