"""Looks for a race that no order shows: steps that disturb one another while both are running.

Gates run one step at a time, which hides a Python callback that reads a total, waits and then
stores it. So the suspects also run without their gates.
"""

from collections.abc import Collection, Sequence

from loopbench.graph.shared_state import Pair
from loopbench.protocol.loop_graph import CALLBACKS, LoopGraph
from loopbench.races.accesses import Accesses
from loopbench.races.search import Outcome, Race, RaceSearch, Runtime

_REPEATS = 4
_MOST_BLAMED_ALONE = 6


def may_tear(graph: LoopGraph, pair: Pair) -> bool:
    """Only a whole resource variable is always updated under its lock."""
    ops = [graph.nodes[name].op for name in pair]
    return all(op in ("AssignAdd", "AssignSub") or "Scatter" in op or "Apply" in op for op in ops)


def overlap_race(
    accesses: Accesses, runtime: Runtime, search: RaceSearch, pairs: Sequence[Pair]
) -> Race | None:
    """Every free call must differ from the serial one, and every serial call agree with it."""
    graph = accesses.graph
    suspects = [
        pair
        for pair in pairs
        if may_tear(graph, pair) or all(graph.nodes[name].op in CALLBACKS for name in pair)
    ]
    suspects.sort(key=lambda pair: pair[0] != pair[1])
    if not suspects or (serial := search.serial_outcome).stalled:
        return None

    def free(freed: Collection[Pair]) -> Outcome:
        names = {name for pair in freed for name in pair}
        first, *rest = accesses.steps
        return runtime.once([first, *(step for step in rest if step[0] not in names)])

    if not (differing := search.differing(serial, outcome := free(suspects))):
        return None
    for _ in range(_REPEATS):
        steady = not search.differing(serial, runtime.once(accesses.steps))
        if not steady or not search.differing(serial, free(suspects)):
            search.unrepeatable = True
            return None
    alone = suspects[:_MOST_BLAMED_ALONE] if len(suspects) > 1 else ()
    guilty = next(([pair] for pair in alone if search.differing(serial, free([pair]))), suspects)
    passable = enumerate(accesses.passable(guilty))
    steps = next(((bits.bit_length() - 1, step) for step, bits in passable if bits), None)
    return Race(steps, None, (serial, outcome), differing) if steps else None
