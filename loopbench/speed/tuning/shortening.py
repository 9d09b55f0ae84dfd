"""Finds a copy with fewer iterations that can be timed in place of a call that is too slow."""

import math
from collections.abc import Sequence

from loopbench.protocol.evidence import Shortened
from loopbench.speed.predict.prediction import Model
from loopbench.thresholds import STANDS_FOR

_ITERATIONS_A_GAIN = 8  # filling and emptying the window is then an eighth of the loop
_LEAST_LOOPING_S = 0.05


def round_s(model: Model, windows: Sequence[int], threads: int) -> float:
    """One whole call at each setting."""
    return sum(model.seconds(model.at(window), threads) for window in windows)


def shortest_copy(model: Model, windows: Sequence[int], threads: int) -> Shortened | None:
    """The shortest copy that is predicted to gain what the whole call does, if there is one."""
    if model.drifts or (model.unrolled.cut and model.unrolled.cut.error) or not model.swept:
        return None
    whole = model.looping_s()
    outside = sum(model.costs.seconds) + model.costs.call_overhead_s - whole
    best = max(model.speedup(model.at(window), threads) for window in windows)
    gain = whole / max((whole + outside) / best - outside, whole / max(windows))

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
