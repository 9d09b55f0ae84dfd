"""Waits that are no edge of the graph. With one, the model allows orders that cannot happen."""

from collections.abc import Collection

from loopbench.graph.body import carries
from loopbench.graph.influence import closure
from loopbench.orders.variation import place
from loopbench.protocol.loop_graph import LoopGraph


def unseen_wait(graph: LoopGraph, watched: Collection[str]) -> str | None:
    """`watched` names the nodes whose runs are events."""
    return _blocking(graph) or _loose_start(graph, watched)


def _blocking(graph: LoopGraph) -> str | None:
    nodes = graph.nodes.values()
    fed = any(node.op.startswith("QueueEnqueue") or node.op.endswith("Stage") for node in nodes)
    for node in nodes:
        takes = node.op.startswith("QueueDequeue") or "Unstage" in node.op
        if node.op == "MutexLock" or (fed and takes):
            return f"{place(node)} waits for another op in a way that the graph does not show"
    return None


def _loose_start(graph: LoopGraph, watched: Collection[str]) -> str | None:
    """An op that uses no loop variable waits only for the first of them to be carried over. That
    adds nothing to the condition if one of them needs no event."""

    def earlier(name: str) -> list[str]:
        return [edge.before.name for edge in graph.edges_into(graph.nodes[name])]

    def short_of_condition(name: str) -> list[str]:
        node = graph.nodes[name]
        return [] if node.op == "LoopCond" or node.loop is None else earlier(name)

    for loop in graph.loops:
        variables = {n.name for n in graph.nodes.values() if n.loop == loop and carries(graph, n)}
        if not variables:  # optimised down to its condition
            continue
        if any(closure([v], short_of_condition).keys().isdisjoint(watched) for v in variables):
            continue
        for node in (graph.nodes[name] for name in watched):
            if loop in graph.nesting(node.loop) and variables.isdisjoint(
                closure([node.name], earlier)
            ):
                return f"{place(node)} waits for whichever loop variable is ready first"
    return None
