"""What each value of a graph can depend on: its inputs, the branches taken, and shared state."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from loopbench.graph.body import closure
from loopbench.graph.effects import differs_between_calls, effect_of
from loopbench.graph.guards import guards_of, opposed
from loopbench.graph.shared_state import shared_state
from loopbench.protocol.loop_graph import LoopGraph, Node


def passed_inputs(node: Node) -> list[str]:
    """The data inputs from which a node makes its output. A Print only shows the others."""
    return [name for name, _ in (node.inputs[:1] if node.op == "Print" else node.inputs)]


class Influence:
    def __init__(self, graph: LoopGraph) -> None:
        self._nodes = graph.nodes
        self._guards = guards_of(graph.nodes)
        self._sources: dict[str, list[str]] = {
            name: passed_inputs(node) + self.deciders(node) for name, node in graph.nodes.items()
        }
        for pair, conflict in shared_state(graph).conflicts.items():
            for name, other in (pair, pair[::-1]) if not conflict.presumed_harmless else ():
                if shared_state(graph).verbs[other] != "read":
                    self._sources[name] += [other, *self.predicates(graph.nodes[other])]
        self._targets: defaultdict[str, list[str]] = defaultdict(list)
        for name, sources in self._sources.items():
            for source in sources:
                self._targets[source].append(name)

    def predicates(self, node: Node) -> list[str]:
        """The predicates that decide whether the node runs."""
        return sorted(name for name, _, _ in self._guards[node.name])

    def excluding(self, node: Node, other: Node) -> list[str]:
        """The predicates of which the two nodes need different outcomes."""
        return opposed(self._guards[node.name], self._guards[other.name])

    def deciders(self, node: Node) -> list[str]:
        """The predicates that decide which input a Merge takes."""
        if node.op != "Merge":
            return []
        guards = set().union(*(self._guards[name] for name, _ in node.inputs))
        return sorted(name for name, _, _ in guards - self._guards[node.name])

    def upstream(self, names: Iterable[str]) -> Mapping[str, str]:
        return closure(names, self._sources.__getitem__)

    def is_pure(self, names: Iterable[str]) -> bool:
        """Whether these values come from constants and arguments, with no state and no Python."""
        nodes = (self._nodes[name] for name in self.upstream(names))
        return not any(
            node.holds or node.calls or effect_of(node).state or differs_between_calls(node)
            for node in nodes
        )

    def is_constant(self, name: str) -> bool:
        """Whether this value is the same in every call, whatever is passed or fed."""
        given = any(self._nodes[source].op == "_Arg" for source in self.upstream([name]))
        return not given and self.is_pure([name])

    def downstream(self, names: Iterable[str]) -> Mapping[str, str]:
        """Each node that one of these can change, with that one."""
        return closure(names, self._targets.__getitem__)
