"""Which dependencies a graph lacks, without which its prints have more than one order."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from loopbench.orders.events import Order
from loopbench.orders.lanes import Lanes
from loopbench.protocol.evidence import BuiltPrints, PrintWait
from loopbench.protocol.loop_graph import LoopGraph, Source

MissingKind = Literal[
    "misplaced",  # the dependency is on an op that comes after the later print
    "joined",  # one op waits for both prints, which does not order them
    "absent",  # they are in one iteration, or in no loop
    "next_iteration",  # the later print is in the next iteration of a loop around both
    "across_loop",  # one is in a loop that the other is not in
]


@dataclass(frozen=True)
class PlacedPrint:
    label: str
    """The print's label."""
    source: Source | None
    """The line that made it."""


@dataclass(frozen=True)
class MissingDependency:
    """The print `later` does not wait for `earlier`."""

    kind: MissingKind
    """What the graph shows. `misplaced`: an op that takes the print's value has the dependency, and
    the print does not. `joined`: one op waits for both prints. `absent`: nothing joins two prints
    of one iteration, or of no loop. `next_iteration`: a print does not wait for the last one of the
    iteration before. `across_loop`: only one of the two is in some loop."""
    earlier: PlacedPrint
    """The print that should come first."""
    later: PlacedPrint
    """The print that does not wait for it."""
    op: str | None = None
    """For `misplaced` and `joined`: the op that has the dependency instead."""
    source: Source | None = None
    """The line of that op; for `next_iteration` and `across_loop`, that of the loop."""


def missing_dependencies(
    graph: LoopGraph, lanes: Lanes, needs: Sequence[int], built: BuiltPrints
) -> list[MissingDependency]:
    """First those that the program tried to add, and then those that one order still needs.

    That order is the one in which the program made its prints, as far as its dependencies allow.
    """
    attempted = list(_attempted(lanes, needs, built.waits))
    found: dict[tuple[str, str, bool], MissingDependency] = {}  # and whether in one iteration
    for gap in attempted:
        found.setdefault((gap.earlier.label, gap.later.label, True), gap)
    order = _nearest_allowed(_places(graph, lanes, _ranks(lanes, built.nodes, attempted)), needs)
    for earlier, later in itertools.pairwise(order):
        if not needs[later] >> earlier & 1:
            gap = _gap(graph, lanes, earlier, later)
            found.setdefault((gap.earlier.label, gap.later.label, gap.kind == "absent"), gap)
    return list(found.values())


def _attempted(
    lanes: Lanes, needs: Sequence[int], waits: Sequence[PrintWait]
) -> Iterator[MissingDependency]:
    runs: dict[str, dict[tuple[int, ...], int]] = {}  # by node and iteration: the event
    for number, (event, node) in enumerate(zip(lanes.events, lanes.event_nodes, strict=True)):
        runs.setdefault(node.name, {})[event.iteration] = number
    for wait in waits:
        firsts, seconds = runs.get(wait.earlier, {}), runs.get(wait.later, {})
        for pair in ((firsts[at], seconds[at]) for at in firsts if at in seconds):
            if not needs[max(pair)] >> min(pair) & 1:
                earlier, later = (_placed(lanes, number) for number in pair)
                kind: MissingKind = "joined" if wait.joins else "misplaced"
                yield MissingDependency(kind, earlier, later, wait.op, wait.source)
                break


def _ranks(
    lanes: Lanes, made: Sequence[str], attempted: Iterable[MissingDependency]
) -> dict[str, int]:
    """The labels as their nodes were `made`, but each after those that it was meant to wait for."""
    meant: dict[str, list[str]] = {label: [] for label in lanes.nodes}
    for missing in attempted:
        meant[missing.later.label].append(missing.earlier.label)
    turns = {name: turn for turn, name in enumerate(made)}
    as_made = {label: turns.get(node.name, 0) for label, (node, *_) in lanes.nodes.items()}
    ranks: dict[str, tuple[int, int]] = {}
    try:
        for turn, label in enumerate(TopologicalSorter(meant).static_order()):
            ranks[label] = max([as_made[label], *(ranks[n][0] for n in meant[label])]), turn
    except CycleError:
        ranks = {label: (turn, 0) for label, turn in as_made.items()}
    return {label: rank for rank, label in enumerate(sorted(ranks, key=ranks.__getitem__))}


def _places(graph: LoopGraph, lanes: Lanes, ranks: dict[str, int]) -> list[tuple[int, ...]]:
    """For each event, a key that sorts it as Python would run it. A loop is at its first print."""
    starts: dict[str, int] = {}
    for label in sorted(ranks, key=ranks.__getitem__):
        for loop in graph.nesting(lanes.nodes[label][0].loop):
            starts.setdefault(loop, ranks[label])
    places = []
    for event, node in zip(lanes.events, lanes.event_nodes, strict=True):
        around = zip((starts[n] for n in graph.nesting(node.loop)), event.iteration, strict=True)
        places.append((*itertools.chain.from_iterable(around), ranks[event.label]))
    return places


def _nearest_allowed(places: Sequence[tuple[int, ...]], needs: Sequence[int]) -> list[int]:
    """The events by their places, with each one's needs brought forward."""
    order, done = [], 0
    for event in sorted(range(len(places)), key=places.__getitem__):
        due = (needs[event] | 1 << event) & ~done
        done |= due
        while due:
            order.append((due & -due).bit_length() - 1)
            due &= due - 1
    return order


def _gap(graph: LoopGraph, lanes: Lanes, earlier: int, later: int) -> MissingDependency:
    prints = _placed(lanes, earlier), _placed(lanes, later)
    events: Order = lanes.events[earlier], lanes.events[later]
    nestings = [graph.nesting(lanes.event_nodes[number].loop) for number in (earlier, later)]
    frames = (zip(n, e.iteration, strict=True) for n, e in zip(nestings, events, strict=True))
    for first, second in itertools.zip_longest(*frames):
        if first != second:
            is_shared = first and second and first[0] == second[0]
            kind: MissingKind = "next_iteration" if is_shared else "across_loop"
            return MissingDependency(kind, *prints, source=graph.loops[(second or first)[0]].source)
    return MissingDependency("absent", *prints)


def _placed(lanes: Lanes, event: int) -> PlacedPrint:
    return PlacedPrint(lanes.events[event].label, lanes.event_nodes[event].source)
