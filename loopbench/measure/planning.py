"""Fits the timing to the time that there is: fewer settings, or a copy with fewer iterations."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopbench.graph.lengths import whole_s
from loopbench.measure.sweep import Sweep, fewest_settings
from loopbench.protocol.evidence import Shortened, Survey
from loopbench.speed.predict.prediction import Model
from loopbench.stats.timings import FEWEST_PROCESSES
from loopbench.thresholds import STANDS_FOR

QUICK_S = 0.25  # a call that is always timed whole
_ITERATIONS_A_GAIN = 8  # starting and ending the overlap is then an eighth of the loop
_LEAST_LOOPING_S = 0.05
_CALLS_A_COPY = 2  # its first is lost
_ARMS_TO_CONFIRM = 3


class Plan(NamedTuple):
    sweep: Sweep
    shortened: Shortened | None
    call_s: float  # of a timed call, on average over the settings

    def least_s(self, load_s: float, build_s: float) -> float:
        """The seconds that the plan takes with the fewest processes. Each loads the program, and
        builds a copy for each arm."""
        sweep, searches = self.sweep, self.sweep.purpose == "search"
        observed_s = 0.0 if sweep.purpose == "check" else self.call_s
        memory_s = len(sweep.settings) * (load_s + build_s + observed_s)
        swept, *others = map(len, sweep.arms().values())
        processes = [swept + 1 if searches else swept] * FEWEST_PROCESSES  # with the control
        processes += others * (FEWEST_PROCESSES if sweep.purpose == "confirm" else 2)
        if searches:
            processes += [_ARMS_TO_CONFIRM] * FEWEST_PROCESSES
        copy_s = build_s + _CALLS_A_COPY * self.call_s
        return memory_s + len(processes) * load_s + sum(processes) * copy_s


def plans(survey: Survey, model: Model | None, sweep: Sweep, may_trim: bool) -> Iterator[Plan]:
    """The most telling first. Unless it `may_trim`, each has all of the sweep's settings."""
    sweeps = [sweep]
    if may_trim and model and sweep.purpose == "search":
        sweeps.append(fewest_settings(model, sweep))
    for swept in sweeps:
        gains = [1.0]
        if model:
            timed = (arm if isinstance(arm, int) else 1 for arm in swept.arms()[swept.threads])
            gains = [model.speedup(model.at(setting), swept.threads) for setting in timed]
        call_s = whole_s(survey) / statistics.harmonic_mean(gains)
        yield Plan(swept, None, call_s)
        slow = whole_s(survey) > QUICK_S
        if slow and model and (copy := shortest_copy(model, swept.settings, swept.threads)):
            yield Plan(swept, copy, call_s * copy.share)


def shortest_copy(model: Model, settings: Sequence[int], threads: int) -> Shortened | None:
    """The shortest that is predicted to gain what the whole call does, if there is one."""
    cut = model.unrolled.cut
    if model.drifts or (cut and cut.error) or not model.swept:
        return None
    # A sampler's first entry to an inner loop is its long warm-up, which would fill the copy.
    if cut and any(
        model.traced_trips(n) >= cut.iterations > model.usual_trips(n) for n in model.swept
    ):
        return None
    whole = model.looping_s()
    outside = sum(model.costs.seconds) + model.costs.call_overhead_s - whole
    best = max(model.speedup(model.at(setting), threads) for setting in settings)
    gain = whole / max((whole + outside) / best - outside, whole / max(settings))

    def speedup(looping: float) -> float:
        return (outside + looping) / (outside + looping / gain)

    longest = max(map(model.trips, model.graph.loops))
    iterations = 1 << math.ceil(math.log2(_ITERATIONS_A_GAIN * max(1, round(gain))))
    while iterations < longest:
        looping = model.looping_s(iterations)
        noticeable = looping >= max(_LEAST_LOOPING_S, min(whole, outside))
        if noticeable and speedup(looping) >= STANDS_FOR * speedup(whole):
            return Shortened(iterations=iterations, share=(outside + looping) / (outside + whole))
        iterations *= 2
    return None
