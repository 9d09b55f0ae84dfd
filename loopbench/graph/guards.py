"""Which way each branch must go for an op to run."""

import itertools
from collections.abc import Mapping
from graphlib import TopologicalSorter

from loopbench.graph.body import SWITCHES, predicate_of
from loopbench.protocol.loop_graph import Node, Nodes

# Each is a predicate's node and port, and the port that its Switches take.
Guards = frozenset[tuple[str, int, int]]


def guards_of(nodes: Nodes) -> dict[str, Guards]:
    forward = {
        name: [*node.controls, *(before for before, _ in _forward_inputs(nodes, node))]
        for name, node in nodes.items()
    }
    guards: dict[str, Guards] = {}
    for name in TopologicalSorter(forward).static_order():
        node = nodes[name]
        each = _of_inputs(nodes, node, guards)
        if node.op == "Merge":
            guards[name] = frozenset.intersection(*each)
            continue
        found = Guards().union(*each, *(guards[before] for before in node.controls))
        if node.op == "Exit":
            found = frozenset(guard for guard in found if nodes[guard[0]].loop != node.loop)
        guards[name] = found
    return guards


def opposed(guards: Guards, others: Guards) -> list[str]:
    """The predicates of which the two need different outcomes."""
    ports = {(name, output): port for name, output, port in guards}
    return [name for name, output, port in others if ports.get((name, output), port) != port]


def contested_merges(nodes: Nodes) -> list[Node]:
    """The Merges that can have two live inputs, of which they hand on the first to arrive."""
    merges = [n for n in nodes.values() if n.op == "Merge" and len(_forward_inputs(nodes, n)) > 1]
    guards = guards_of(nodes) if merges else {}

    def is_contested(merge: Node) -> bool:
        # Constant folding takes the Switch out of a branch that is always taken, and leaves the
        # other branch in.
        possible = (each for each in _of_inputs(nodes, merge, guards) if _can_hold(nodes, each))
        return not all(opposed(*pair) for pair in itertools.combinations(possible, 2))

    return list(filter(is_contested, merges))


def _can_hold(nodes: Nodes, guards: Guards) -> bool:
    return all(nodes[name].truth in (None, bool(port)) for name, _, port in guards)


def _forward_inputs(nodes: Nodes, node: Node) -> list[tuple[str, int]]:
    return [(name, port) for name, port in node.inputs if nodes[name].op != "NextIteration"]


def _of_inputs(nodes: Nodes, node: Node, guards: Mapping[str, Guards]) -> list[Guards]:
    return [
        guards[before] | {(*predicate_of(nodes, nodes[before]), port)}
        if nodes[before].op in SWITCHES
        else guards[before]
        for before, port in _forward_inputs(nodes, node)
    ]
