"""Finds a loop's counter: a variable that the condition reads and that needs no other."""

from collections.abc import Iterable

from loopbench.graph.body import SWITCHES, carries
from loopbench.graph.influence import closure, passed_inputs
from loopbench.orders.lanes import Lanes
from loopbench.protocol.loop_graph import PLUMBING, LoopGraph, Node

_SHOWING = PLUMBING | {"Print", "PrintV2", "StringFormat", "StringJoin"}


def counter_lanes(graph: LoopGraph, lanes: Lanes) -> list[str]:
    """For each outermost loop, the lane that advances its counter or else shows only that."""
    found = []
    for condition in graph.nodes.values():
        if condition.op != "LoopCond" or len(graph.nesting(condition.loop)) != 1:
            continue
        inside = {
            label: nodes for label, nodes in lanes.nodes.items() if nodes[0].loop == condition.loop
        }
        advancing, showing = [], []
        for variable in _variables(graph, _made_from(graph, condition)):
            update = set(_update(graph, variable))
            if _variables(graph, update) != [variable]:
                continue
            for label, nodes in inside.items():
                sources = [source for node in nodes for source in _made_from(graph, node)]
                if set(_variables(graph, sources)) != {variable}:
                    continue
                if update.issuperset(nodes):
                    advancing.append(label)
                elif all(source.op in _SHOWING or source in update for source in sources):
                    showing.append(label)
        found += (advancing + showing)[:1]
    return found


def _made_from(graph: LoopGraph, node: Node) -> list[Node]:
    """The node and all that its value comes from, within one iteration of an outermost loop."""

    def inputs(name: str) -> list[str]:
        one = graph.nodes[name]
        if one.loop == node.loop and carries(graph, one):
            return []
        names = passed_inputs(one)
        if one.op in SWITCHES and graph.nodes[names[1]].op == "LoopCond" and one.loop == node.loop:
            return names[:1]
        return [name for name in names if graph.nodes[name].loop]

    return [graph.nodes[name] for name in closure([node.name], inputs)]


def _variables(graph: LoopGraph, nodes: Iterable[Node]) -> list[Node]:
    """The loop variables among the nodes, less those that only carry a constant round."""
    carried = (n for n in nodes if carries(graph, n) and len(graph.nesting(n.loop)) == 1)
    return [n for n in carried if any(step.op not in PLUMBING for step in _update(graph, n))]


def _update(graph: LoopGraph, variable: Node) -> list[Node]:
    inputs = (graph.nodes[name] for name, _ in variable.inputs)
    return _made_from(graph, next(node for node in inputs if node.op == "NextIteration"))
