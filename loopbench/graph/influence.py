"""What each value of a graph can depend on: its inputs, the branches taken, and shared state."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from graphlib import TopologicalSorter

from loopbench.graph.body import SWITCHES, predicate_of
from loopbench.protocol.loop_graph import (
    CALLBACKS,
    LOOP_STORAGE,
    PLUMBING,
    PRINTS,
    READ_ONLY,
    LoopGraph,
    Node,
)

_Guard = tuple[str, int, int]  # a predicate's node and port, and the port that its Switches take
# Their output shares its input's buffer, so it changes when a reference variable is assigned.
_VIEWS = frozenset({"Reshape", "ExpandDims", "Squeeze", "StopGradient"})


def closure(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> dict[str, str]:
    """Every name that can be reached, with a start from which it can."""
    origins = {name: name for name in starts}
    waiting = list(origins)
    for name in waiting:
        for other in neighbours(name):
            if other not in origins:
                origins[other] = origins[name]
                waiting.append(other)
    return origins


def passed_inputs(node: Node) -> list[str]:
    """The data inputs from which a node makes its output. A Print only shows the others."""
    return [name for name, _ in (node.inputs[:1] if node.op == "Print" else node.inputs)]


def writes(node: Node) -> bool:
    """Of an op that is handed shared state."""
    inert = node.op in READ_ONLY or node.op in PRINTS or node.op in CALLBACKS or node.op in PLUMBING
    return not inert and (node.stateful or bool(node.state_inputs))


def moves_on(node: Node) -> bool:
    """Whether its output can differ from call to call, though variables are put back."""
    if node.random or "Queue" in node.op:
        return True
    steady = (
        node.op in PLUMBING | PRINTS | READ_ONLY | {"Assert", "RngReadAndSkip"}
        or node.op.startswith((*LOOP_STORAGE, "Resource", "HashTable"))
        or "Variable" in node.op
    )
    return node.stateful and not steady


class Influence:
    def __init__(self, graph: LoopGraph) -> None:
        self._nodes = graph.nodes
        self._guards = _guards(graph)
        self.users = _users(graph)  # for each piece of shared state, the ops that touch it
        self._sources: dict[str, list[str]] = {
            name: passed_inputs(node) + self.deciders(node) for name, node in graph.nodes.items()
        }
        for state, users in self.users.items():
            for user in users:
                self._sources[user.name].append(state)
                if writes(user):
                    self._sources[state] += [user.name, *self.predicates(user)]
        self._targets: defaultdict[str, list[str]] = defaultdict(list)
        for name, sources in self._sources.items():
            for source in sources:
                self._targets[source].append(name)

    def predicates(self, node: Node) -> list[str]:
        """Those that decide whether the node runs."""
        return sorted(name for name, _, _ in self._guards[node.name])

    def excluding(self, one: Node, other: Node) -> list[str]:
        """The predicates of which the two nodes need different outcomes."""
        ports = {(name, output): port for name, output, port in self._guards[one.name]}
        guards = self._guards[other.name]
        return [name for name, output, port in guards if ports.get((name, output), port) != port]

    def deciders(self, node: Node) -> list[str]:
        """The predicates that decide which input a Merge takes."""
        if node.op != "Merge":
            return []
        guards = set().union(*(self._guards[name] for name, _ in node.inputs))
        return sorted(name for name, _, _ in guards - self._guards[node.name])

    def upstream(self, names: Iterable[str]) -> Mapping[str, str]:
        return closure(names, self._sources.__getitem__)

    def is_pure(self, names: Iterable[str]) -> bool:
        """Whether these values come from constants alone, with no state and no Python."""
        nodes = (self._nodes[name] for name in self.upstream(names))
        return not any(node.holds or node.op in CALLBACKS or moves_on(node) for node in nodes)

    def downstream(self, names: Iterable[str]) -> Mapping[str, str]:
        """Each node that one of these can change, with that one."""
        return closure(names, self._targets.__getitem__)


def _guards(graph: LoopGraph) -> dict[str, frozenset[_Guard]]:
    nodes = graph.nodes
    forward = {
        name: [e.before.name for e in graph.edges_into(node) if e.before.op != "NextIteration"]
        for name, node in nodes.items()
    }
    guards: dict[str, frozenset[_Guard]] = {}
    for name in TopologicalSorter(forward).static_order():
        node = nodes[name]
        each = [
            guards[before] | {(*predicate_of(graph, nodes[before]), port)}
            if nodes[before].op in SWITCHES
            else guards[before]
            for before, port in node.inputs
            if nodes[before].op != "NextIteration"
        ]
        if node.op == "Merge":
            guards[name] = frozenset.intersection(*each)
            continue
        found = frozenset[_Guard]().union(*each, *(guards[before] for before in node.controls))
        if node.op == "Exit":
            found = frozenset(guard for guard in found if nodes[guard[0]].loop != node.loop)
        guards[name] = found
    return guards


def _users(graph: LoopGraph) -> dict[str, list[Node]]:
    passers: defaultdict[str, list[str]] = defaultdict(list)
    touchers: defaultdict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes.values():
        for place, (name, _) in enumerate(node.inputs):
            routed = (node.op in PLUMBING or node.op == "Print") and (
                place == 0 or node.op in ("Merge", "IdentityN")
            )
            if routed or (place == 0 and (node.holds or node.op in _VIEWS)):
                passers[name].append(node.name)
            if not routed:
                touchers[name].append(node)
    states = (n for n in graph.nodes.values() if n.holds and not n.state_inputs)
    return {
        state.name: list(
            {
                user.name: user
                for holder in closure([state.name], passers.__getitem__)
                for user in touchers[holder]
            }.values()
        )
        for state in states
    }
