"""Finds loops whose later iterations cost other than the first few, which are all that is traced.

The evidence is the slices that were profiled along one whole call. That call had the program's own
settings, so its ops may have waited for one another, and small differences mean nothing.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopbench.graph.lengths import ops_run
from loopbench.graph.unrolled import Unrolled
from loopbench.protocol.extent import Extent, Slice, op_key
from loopbench.protocol.loop_graph import LoopGraph
from loopbench.speed.predict.costs import Costs, Use, takes_input
from loopbench.speed.predict.waits import Waits
from loopbench.thresholds import DRIFT

_LEAST_ITERATIONS = 4  # of a slice; in a shorter one, too many ops are cut off at its ends
_LEAST_KNOWN = 0.8  # of the slices' time must be that of ops which the traced graph has too


class _Whole(NamedTuple):
    """An op over the whole loop, by iteration."""

    seconds: float
    runs: float
    overlap: float  # how many costly ops ran at a time meanwhile
    cpu: float  # the cores that each of them kept busy


def one_offs(unrolled: Unrolled, waits: Waits, costs: Costs, loop: str) -> dict[int, Use]:
    """New costs for what only the first iteration pays for, such as copying a list."""
    if len(traced := [span for spans in waits.entries[loop] for span in spans[:-1]]) < 3:
        return {}
    first, *later = traced
    most: defaultdict[str, float] = defaultdict(float)
    for number in range(later[0].start, later[-1].done):
        name = unrolled.steps[number].access[0]
        most[name] = max(most[name], costs.seconds[number])
    costly = (n for n in range(*first) if n in costs.uses and unrolled.steps[n].loop == loop)
    shares = {n: most[unrolled.steps[n].access[0]] / costs.seconds[n] for n in costly}
    return {n: costs.uses[n].times(share) for n, share in shares.items() if share * DRIFT < 1}


def later_costs(
    unrolled: Unrolled, waits: Waits, costs: Costs, extent: Extent, cores: int
) -> dict[int, Use]:
    """New costs for steps, so that each loop's traced iterations cost what all do on average."""
    keys = {op_key(node.path) for node in unrolled.graph.nodes.values()}
    timed = [(key in keys, s) for one in extent.slices for key, s in one.seconds.items()]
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
            whole = _over_the_loop(key, weighed)
            uses = _new_uses(whole, len(spans), steps, unrolled, costs, cores)
            now = sum(uses[n].seconds if n in uses else costs.seconds[n] for n in steps)
            alike, apart = alike + min(before, now), apart + max(before, now)
            changed |= uses
        found |= changed if apart >= DRIFT * alike else {}
    return found


def share_of(extent: Extent, loop: str, graph: LoopGraph) -> float:
    """Of the call, by the loop's ops or by their time in the slices, whichever is more."""
    trips = extent.loops[loop]
    keys = {op_key(node.path) for node in graph.nodes.values() if node.loop == loop}
    weighed = itertools.product(keys, _weighed(extent, loop))
    seconds = sum(weight * one.seconds.get(key, 0.0) for key, (one, weight) in weighed)
    return trips.iterations * max(
        trips.ops / ops_run(extent), seconds / max(extent.looping_s, 1e-3)
    )


def _weighed(extent: Extent, loop: str) -> Iterator[tuple[Slice, float]]:
    """The slices that show the loop, each with what one of its seconds adds to a mean iteration.
    A slice stands for the iterations that are nearer to it than to any other."""
    if loop not in extent.loops:
        return
    total = extent.loops[loop].iterations
    passed = ((one, *one.loops[loop]) for one in extent.slices)
    usable = [(one, a, b) for one, a, b in passed if b - a >= _LEAST_ITERATIONS]
    between = [(one[2] + other[1]) / 2 for one, other in zip(usable, usable[1:], strict=False)]
    edges = [0.0, *between, total]
    for (one, before, after), low, high in zip(usable, edges, edges[1:], strict=False):
        yield one, (high - low) / total / (after - before)


def _over_the_loop(key: str, weighed: Sequence[tuple[Slice, float]]) -> _Whole:
    seconds = runs = overlap = cpu = 0.0
    for one, weight in weighed:
        if share := weight * one.seconds.get(key, 0.0):
            busy = sum(one.seconds.values())
            seconds, runs = seconds + share, runs + weight * one.runs[key]
            overlap += share * max(1.0, busy / one.wall_s)
            cpu += share * one.cpu_s / max(busy, one.wall_s)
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
