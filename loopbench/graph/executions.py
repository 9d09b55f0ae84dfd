"""Reads from a survey's trace what ran in which iteration, and which way each branch went."""

from collections import defaultdict
from typing import Any

from loopbench.graph.body import SWITCHES, Unmodelled, predicate_of
from loopbench.protocol.loop_graph import LoopGraph, Node

Iteration = tuple[int, ...]  # one number for each loop around a node, outermost first


class Executions:
    """A trace names only the innermost iteration. With every window at 1, the outer ones are
    those that were seen last."""

    def __init__(self, graph: LoopGraph, trace: dict[str, Any]) -> None:
        if "missing" in trace:
            raise Unmodelled(trace["missing"])
        self._graph = graph
        self.rows: dict[str, dict[Iteration, int]] = {name: {} for name in graph.nodes}
        self.last: dict[tuple[str, Iteration], int] = {}  # by loop and the iteration around it
        self._read(trace)
        self._witnesses: defaultdict[tuple[str, int], list[tuple[str, int]]] = defaultdict(list)
        for node in graph.nodes.values():
            for name, port in node.inputs if node.op != "Merge" else ():
                if (switch := graph.nodes[name]).op in SWITCHES:
                    self._witnesses[predicate_of(graph, switch)].append((node.name, port))

    def _read(self, trace: dict[str, Any]) -> None:
        nodes = [self._graph.nodes[name] for name in trace["names"]]
        current: dict[str | None, Iteration] = {None: ()}
        for row, (op, number) in enumerate(zip(trace["op"], trace["iteration"], strict=True)):
            node = nodes[op]
            if node.loop is None:
                # A function that an op runs may hold a namesake, so a repeat here is no fault.
                self.rows[node.name].setdefault((), row)
                continue
            around = current.get(self._graph.loops[node.loop].parent)
            if around is None or number < self.last.get((node.loop, around), 0):
                raise Unmodelled(f"the trace has {node.path} out of its turn")
            iteration = current[node.loop] = (*around, number)
            self.last[node.loop, around] = number
            if self.rows[node.name].setdefault(iteration, row) != row:
                raise Unmodelled(f"the trace has {node.path} twice in one iteration")

    def port_taken(self, switch: Node, iteration: Iteration) -> int | None:
        """Known once an op ran that takes its input from any Switch with this predicate."""
        witnesses = self._witnesses[predicate_of(self._graph, switch)]
        return next((port for name, port in witnesses if iteration in self.rows[name]), None)
