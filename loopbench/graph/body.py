"""The static plan of a graph: what each op waits for, and an order in which a body can run."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Literal, NamedTuple, TypeVar

from loopbench.graph.effects import is_plumbing
from loopbench.protocol.loop_graph import Loop, LoopGraph, Node, Nodes

SWITCHES = ("Switch", "_SwitchN")
Reason = Literal["data", "carried value", "side effect", "control", "window"]


class Unmodelled(Exception):
    """No model can be built from what was seen. The message is the reason, as a clause."""


@dataclass(frozen=True, slots=True)
class Slot:
    """A node as every iteration sees it."""

    node: Node
    needs: tuple[str, ...]  # its data inputs, then its control inputs
    reasons: tuple[Reason, ...]
    opens: bool  # nothing in its own iteration need come first, so it waits for the start
    carries: bool  # a Merge that takes a loop variable from outside or from the last iteration
    switches: tuple[tuple[Node, int], ...]  # the Switches among its inputs, each with the port


@dataclass(frozen=True)
class Body:
    parts: tuple[Slot | Loop, ...]  # an inner loop stands as one part
    ends: tuple[str, ...]  # once these have run, so has every node of the iteration
    enters: tuple[str, ...]
    exits: tuple[str, ...]
    condition: str | None


class Edge(NamedTuple):
    before: Node
    port: int | None  # None for a control edge
    reason: Reason


T = TypeVar("T")


def closure(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> dict[T, T]:
    """Every name that can be reached, with a start from which it can."""
    origins = {name: name for name in starts}
    waiting = list(origins)
    for name in waiting:
        for other in neighbours(name):
            if other not in origins:
                origins[other] = origins[name]
                waiting.append(other)
    return origins


def edges_into(graph: LoopGraph, node: Node) -> list[Edge]:
    """What the node waits for. Unrolling adds the waits that depend on parallel_iterations."""
    edges = []
    for name, port in node.inputs:
        before = graph.nodes[name]
        edges.append(
            Edge(before, port, "carried value" if before.op == "NextIteration" else "data")
        )
    for name in node.controls:
        reason: Reason = "side effect" if _follows_effect(graph, name) else "control"
        edges.append(Edge(graph.nodes[name], None, reason))
    return edges


def _follows_effect(graph: LoopGraph, name: str) -> bool:
    """Whether waiting for this node means waiting for a stateful op to have run."""

    def joined(name: str) -> tuple[str, ...]:
        node = graph.nodes[name]
        return node.controls if node.op in ("NoOp", "Identity", "Merge") else ()

    nodes = (graph.nodes[earlier] for earlier in closure([name], joined))
    return any(node.stateful and not is_plumbing(node) for node in nodes)


def behind_identities(nodes: Nodes, name: str) -> Node:
    node = nodes[name]
    while node.op == "Identity":
        node = nodes[node.inputs[0][0]]
    return node


def carries(graph: LoopGraph, node: Node) -> bool:
    return node.op == "Merge" and any(graph.nodes[n].op == "NextIteration" for n, _ in node.inputs)


def predicate_of(nodes: Nodes, switch: Node) -> tuple[str, int]:
    """The tensor that a Switch obeys. The Switches of one cond share it."""
    name, port = switch.inputs[1]
    while nodes[name].op == "Identity":
        name, port = nodes[name].inputs[0]
    return name, port


def bodies(graph: LoopGraph) -> dict[str | None, Body]:
    """Each loop's body, by the loop's name. The key None holds the graph outside every loop."""
    members: defaultdict[str | None, list[Node]] = defaultdict(list)
    for node in graph.nodes.values():
        members[node.loop].append(node)
    return {loop: _body(graph, loop, members) for loop in (None, *graph.loops)}


def _body(graph: LoopGraph, loop: str | None, members: dict[str | None, list[Node]]) -> Body:
    nodes = members[loop]
    slots = {node.name: _slot(graph, node) for node in nodes}
    sorter: TopologicalSorter[str | Loop] = TopologicalSorter()
    awaited: set[str] = set()
    for name, slot in slots.items():
        sorter.add(name)
        for before in (graph.nodes[need] for need in slot.needs):
            if before.op == "NextIteration":
                sorter.add(before.name, name)
            elif before.op == "Exit" and before.loop:
                sorter.add(name, graph.loops[before.loop])
            elif before.op != "Enter":
                sorter.add(name, before.name)
        if slot.node.enters:
            sorter.add(graph.loops[slot.node.enters], name)
        # A Merge does not wait for a dead input, and a NextIteration is awaited an iteration on.
        awaited.update(slot.node.controls if slot.node.op == "Merge" else slot.needs)
    try:
        parts = tuple(p if isinstance(p, Loop) else slots[p] for p in sorter.static_order())
    except (CycleError, KeyError):
        raise Unmodelled("the graph's loops are not nested one inside another") from None
    around = members[graph.loops[loop].parent] if loop else []
    return Body(
        parts,
        ends=tuple(n.name for n in nodes if n.name not in awaited or n.op == "NextIteration"),
        enters=tuple(node.name for node in around if node.enters == loop),
        exits=tuple(node.name for node in nodes if node.op == "Exit"),
        condition=next((node.name for node in nodes if node.op == "LoopCond"), None),
    )


def _slot(graph: LoopGraph, node: Node) -> Slot:
    edges = edges_into(graph, node)
    from_outside = [edge.before.op in ("Enter", "NextIteration") for edge in edges]
    return Slot(
        node,
        needs=tuple(edge.before.name for edge in edges),
        reasons=tuple(edge.reason for edge in edges),
        opens=node.loop is not None and (any if node.op == "Merge" else all)(from_outside),
        carries=carries(graph, node),
        switches=tuple(
            (before, port)
            for before, port, _ in edges
            if before.op in SWITCHES and port is not None
        ),
    )
