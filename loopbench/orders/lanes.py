"""Picks the steps that are events, and gives each a label that no other in its iteration has."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from loopbench import scopes
from loopbench.graph.body import Unmodelled
from loopbench.graph.effects import is_plumbing
from loopbench.graph.scope import in_scope
from loopbench.graph.unrolled import Unrolled
from loopbench.logs.prints import label_of
from loopbench.orders.events import Event, Order
from loopbench.protocol.loop_graph import LoopGraph, Node

MOST_EVENTS = 25_000


@dataclass(frozen=True)
class Lanes:
    events: Order  # in an order that every setting allows
    steps: tuple[int, ...]  # of each event
    nodes: dict[str, list[Node]]  # by label, in line order: the branches of a cond can share one
    event_nodes: tuple[Node, ...]  # of each event


def printing(graph: LoopGraph) -> dict[str, str]:
    """The label of each print, by node."""
    return {node.name: label_of(node.message or "") for node in graph.prints}


def working_ops(graph: LoopGraph, scope: str) -> dict[str, str]:
    """The path of each op in scope that does work, by node. No scope picks those of every loop."""
    return {
        node.name: node.path
        for node in graph.nodes.values()
        if not is_plumbing(node)
        and (node.loop or scopes.split_scopes(scope))
        and in_scope(node.path, graph.nesting(node.loop), scope)
    }


def too_many(events: int) -> Unmodelled:
    return Unmodelled(
        f"a call has {events:,} prints or ops to order, and the limit is {MOST_EVENTS:,}; use "
        "fewer iterations or a narrower --scope"
    )


def lanes_of(unrolled: Unrolled, labels: Mapping[str, str]) -> Lanes:
    found = [
        (number, step.node, step.iteration)
        for number, step in enumerate(unrolled.steps)
        if step.row is not None and step.node and step.node.name in labels
    ]
    if len(found) > MOST_EVENTS:
        raise too_many(len(found))
    iterations: dict[str, set[tuple[int, ...]]] = {}
    for _, node, iteration in found:
        iterations.setdefault(node.name, set()).add(iteration)
    members: dict[str, list[Node]] = {}
    lane_of = {}
    taken = set(labels.values())
    for node in sorted((unrolled.graph.nodes[name] for name in iterations), key=_place):
        label = labels[node.name]
        numbered = (name for n in itertools.count(2) if (name := f"{label}#{n}") not in taken)
        lane = lane_of[node.name] = next(
            name
            for name in itertools.chain([label], numbered)
            if all(
                other.loop == node.loop and iterations[other.name].isdisjoint(iterations[node.name])
                for other in members.get(name, ())
            )
        )
        members.setdefault(lane, []).append(node)
    return Lanes(
        tuple(Event(lane_of[node.name], iteration) for _, node, iteration in found),
        tuple(number for number, _, _ in found),
        members,
        tuple(node for _, node, _ in found),
    )


def _place(node: Node) -> tuple[str, int, str]:
    """The ops of one line come as TensorFlow numbered them: Print_2 before Print_10."""
    name = re.sub(r"\d+", lambda digits: digits[0].zfill(9), node.name)
    return (node.source.file, node.source.line, name) if node.source else ("", 0, name)
