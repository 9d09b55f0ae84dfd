"""How much of a call to trace, and how long to wait for it, given what its first run showed."""

import bisect
import math

from loopbench.protocol.evidence import Survey
from loopbench.protocol.extent import Extent
from loopbench.thresholds import STANDS_FOR

MOST_TRACED_OPS = 400_000  # exact counts of orders need a trace of the whole call
_MOST_WHOLE_OPS, _CUT_OPS = 30_000, 8_000  # each op is modelled in Python, many times over
_MOST_WHOLE_S, _CUT_S = 1.0, 0.3  # a survey makes some ten calls
_SLOW_S = 2.0
# Two iterations show what an iteration waits for, and four show what it usually costs.
_FEWEST, _FEW = 2, 4
_DEARER_FOR_FEW = 5  # a copy may be this many times over its size, to get four iterations
_CALLS_A_JOB = 10


def ops_run(extent: Extent, iterations: int | None = None) -> float:
    """Roughly how many ops the call runs, or a copy whose loops stop after `iterations`."""

    def kept(name: str | None) -> float:
        if name not in extent.loops or iterations is None:
            return 1.0
        trips = extent.loops[name]
        return kept(trips.parent) * min(1.0, iterations / max(1.0, trips.mean))

    return sum(
        (trips.iterations * kept(name) + trips.entries * kept(trips.parent)) * trips.ops
        for name, trips in extent.loops.items()
    )


def looping_s(extent: Extent, iterations: int | None = None) -> float:
    """The seconds spent in loops if ops ran one at a time.

    The slices show how many ops the first run had at a time.
    """
    busy_s = sum(sum(stretch.seconds.values()) for stretch in extent.slices)
    overlap = max(1.0, busy_s / (sum(stretch.wall_s for stretch in extent.slices) or 1))
    return overlap * extent.looping_s * ops_run(extent, iterations) / max(1.0, ops_run(extent))


def whole_s(survey: Survey) -> float:
    """Roughly how long the whole call takes at parallel_iterations=1."""
    if not (extent := survey.extent):
        return survey.call_s
    return survey.call_s + looping_s(extent) - looping_s(extent, survey.iterations)


def can_trace(extent: Extent, iterations: int | None = None) -> bool:
    return ops_run(extent, iterations) <= MOST_TRACED_OPS


def cut_for(extent: Extent | None, exact: bool = False) -> int | None:
    """The iterations that show what a loop's body does, or None to trace them all.

    With `exact`, the whole call is traced unless it is too long for that.
    """
    if not extent:
        return None
    small = ops_run(extent) <= _MOST_WHOLE_OPS and looping_s(extent) <= _MOST_WHOLE_S
    if small or (exact and can_trace(extent)):
        return None

    def too_many(iterations: int) -> bool:
        share = max(ops_run(extent, iterations) / _CUT_OPS, looping_s(extent, iterations) / _CUT_S)
        return share > (_DEARER_FOR_FEW if iterations <= _FEW else 1)

    # Powers of two, so that a slightly slower first run seldom changes the choice.
    longest = max(trips.mean for trips in extent.loops.values())
    choices = [_FEWEST << n for n in range(math.ceil(math.log2(max(longest, _FEWEST))))]
    chosen = choices[max(0, bisect.bisect(choices, False, key=too_many) - 1)]
    saves = ops_run(extent, chosen) < 0.75 * ops_run(extent)
    return chosen if saves or not can_trace(extent) else None


def is_slow(extent: Extent, iterations: int | None = None) -> bool:
    """Whether a call is too slow to repeat freely. Time outside the loops weighs less, since much
    of it goes on preparing the graph, which happens only once."""
    outside = extent.seconds - extent.looping_s
    return looping_s(extent, iterations) > _SLOW_S or outside > 4 * _SLOW_S


def is_slow_throughout(extent: Extent | None) -> bool:
    """Whether the loops take so long, and so much of a first call, that it can stand for any."""
    return bool(extent and extent.looping_s > max(_SLOW_S, STANDS_FOR * extent.seconds))


def longest_call_s(extent: Extent) -> float:
    """The longest that a call can take at any setting.

    The first run cannot have overlapped more iterations than it had threads.
    """
    return extent.seconds + extent.looping_s * (extent.threads - 1)


def patience(timeout: float, extent: Extent | None) -> float:
    """A job's timeout. A call that was seen to end gets the time that it needs."""
    if not extent or extent.seconds < _MOST_WHOLE_S:
        return timeout
    return max(timeout, math.ceil(_CALLS_A_JOB * longest_call_s(extent)))


def most_iterations(extent: Extent) -> int:
    return round(max((trips.mean for trips in extent.loops.values()), default=0))
