"""Finds loops whose later iterations cost other than the first few, which are all that is traced.

The evidence is the slices that were profiled along one whole call. That call had the program's own
settings, so its ops may have waited for one another, and small differences mean nothing.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopbench.graph.lengths import ops_run
from loopbench.graph.unrolled import Unrolled
from loopbench.protocol.extent import Extent, Slice, op_key
from loopbench.protocol.loop_graph import LoopGraph, Node
from loopbench.speed.predict.costs import Costs, Use, takes_input
from loopbench.speed.predict.waits import Waits
from loopbench.thresholds import COSTLY_S, DRIFT

_LEAST_ITERATIONS = 4  # of a slice; in a shorter one, too many ops are cut off at its ends
_MANY = 16  # traced iterations
_LEAST_KNOWN = 0.8  # of the slices' time must be that of ops which the traced graph has too


class _Sample(NamedTuple):
    seen: Slice
    iterations: float  # of one loop, that began in it
    share: float  # of that loop's iterations, that it stands for


class _Whole(NamedTuple):
    """An op over the whole loop, by iteration."""

    seconds: float
    runs: float
    overlap: float  # how many costly ops ran at a time meanwhile
    cpu: float  # the cores that each of them kept busy


def one_offs(unrolled: Unrolled, waits: Waits, costs: Costs, loop: str) -> dict[int, Use]:
    """New costs for what only the first iterations pay for, such as copying a list."""
    if len(traced := [span for spans in waits.entries[loop] for span in spans[:-1]]) < 4:
        return {}
    steps, settled = unrolled.steps, traced[len(traced) // 4].start
    most: defaultdict[str, float] = defaultdict(float)
    for number in range(settled, traced[-1].done):
        most[steps[number].access[0]] = max(most[steps[number].access[0]], costs.work[number])
    early = (
        n for n in range(traced[0].start, settled) if n in costs.uses and steps[n].loop == loop
    )
    later = {n: most[steps[n].access[0]] for n in early}
    return {
        n: costs.uses[n].times(seconds / costs.seconds[n])
        for n, seconds in later.items()
        # Among a few iterations, a costly op's longest run may come first by chance.
        if seconds < COSTLY_S or (len(traced) >= _MANY and seconds * DRIFT < costs.seconds[n])
    }


def later_costs(
    unrolled: Unrolled, waits: Waits, costs: Costs, extent: Extent, cores: int
) -> dict[int, Use]:
    """New costs for steps, so that each loop's traced iterations cost what all do on average."""
    keys = {op_key(node.path) for node in unrolled.graph.nodes.values()}
    timed = [(key in keys, s) for sliced in extent.slices for key, s in sliced.seconds.items()]
    if sum(s for known, s in timed if known) < _LEAST_KNOWN * sum(s for _, s in timed):
        return {}
    found: dict[int, Use] = {}
    for loop, entries in waits.entries.items():
        spans = [span for spans in entries for span in spans[:-1]]
        if not spans or not (weighed := list(_weighed(extent, loop))):
            continue
        by_op: defaultdict[str, list[int]] = defaultdict(list)
        for number in (number for span in spans for number in range(*span)):
            if (
                (node := unrolled.steps[number].node)
                and node.loop == loop
                and not takes_input(node)
            ):
                by_op[op_key(node.path)].append(number)
        changed: dict[int, Use] = {}
        alike = apart = 0.0
        for key, steps in by_op.items():
            before = sum(costs.seconds[step] for step in steps)
            always = all(unrolled.steps[step].live for step in steps)
            whole = _over_the_loop(key, weighed, always)
            uses = _new_uses(whole, len(spans), steps, unrolled, costs, cores)
            now = sum(uses[n].seconds if n in uses else costs.seconds[n] for n in steps)
            alike, apart = alike + min(before, now), apart + max(before, now)
            changed |= uses
        found |= changed if apart >= DRIFT * alike else {}
    return found


def share_of(extent: Extent, loop: str, graph: LoopGraph) -> float:
    """The loop's share of the call, by its ops or their time in the slices, whichever is more."""
    trips = extent.loops[loop]
    keys = {op_key(node.path) for node in graph.nodes.values() if node.loop == loop}
    weighed = list(_weighed(extent, loop))
    seconds = sum(_over_the_loop(key, weighed, always=False).seconds for key in keys)
    return trips.iterations * max(
        trips.ops / ops_run(extent), seconds / max(extent.looping_s, 1e-3)
    )


def sliced_s(extent: Extent | None, loop: str, node: Node) -> float:
    """An op's time in the whole call, by the slices alone."""
    if not extent or loop not in extent.loops:
        return 0.0
    whole = _over_the_loop(op_key(node.path), list(_weighed(extent, loop)), always=False)
    return whole.seconds * extent.loops[loop].iterations


def _weighed(extent: Extent, loop: str) -> Iterator[_Sample]:
    """A slice that shows the loop stands for the iterations that are nearest to it."""
    if loop not in extent.loops:
        return
    total = extent.loops[loop].iterations
    passed = ((sliced, *sliced.loops[loop]) for sliced in extent.slices)
    usable = [(sliced, a, b) for sliced, a, b in passed if b - a >= _LEAST_ITERATIONS]
    between = [
        (earlier[2] + later[1]) / 2 for earlier, later in zip(usable, usable[1:], strict=False)
    ]
    edges = [0.0, *between, total]
    for (sliced, before, after), low, high in zip(usable, edges, edges[1:], strict=False):
        yield _Sample(sliced, after - before, (high - low) / total)


def _over_the_loop(key: str, weighed: Sequence[_Sample], always: bool) -> _Whole:
    """The condition runs ahead of the body, so an op that `always` runs is counted instead."""
    seconds = runs = overlap = cpu = 0.0
    for sliced, iterations, stands_for in weighed:
        weight = stands_for / (sliced.runs.get(key, 1) if always else iterations)
        if share := weight * sliced.seconds.get(key, 0.0):
            busy = sum(sliced.seconds.values())
            seconds, runs = seconds + share, runs + weight * sliced.runs[key]
            overlap += share * max(1.0, busy / sliced.wall_s)
            cpu += share * sliced.cpu_s / max(busy, sliced.wall_s)
    return _Whole(seconds, runs, overlap / (seconds or 1), cpu / (seconds or 1))


def _new_uses(
    whole: _Whole, iterations: int, steps: list[int], unrolled: Unrolled, costs: Costs, cores: int
) -> dict[int, Use]:
    costly = [step for step in steps if step in costs.uses]
    if not whole.seconds:
        return dict.fromkeys(costly, Use(0.0, 0.0, 1.0, 0.0))
    if costly:
        uses = {step: costs.uses[step] for step in costly}
    else:  # it was cheap at first, or lies in a branch that was not taken
        runs = min(len(steps), max(2, round(whole.runs * iterations)))
        places = [step for step in steps if unrolled.steps[step].live] or steps
        running = min(1.0, whole.cpu)
        use = Use(0.0, running, max(1.0, whole.cpu), 1 - running)
        uses = {places[n * len(places) // runs]: use for n in range(runs)}
    total = sum(use.seconds for use in uses.values())
    locked, cpu = (
        sum(part) / total for part in zip(*((u.locked, u.cpu) for u in uses.values()), strict=True)
    )
    slowed = max(1.0, whole.overlap * max(locked, cpu / cores))
    return {n: use.times(whole.seconds * iterations / slowed / total) for n, use in uses.items()}
