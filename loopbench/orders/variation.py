"""Where another call can differ from the one that was traced: in its values, or in its branches."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from loopbench.graph.body import carries
from loopbench.graph.influence import Influence, closure, moves_on, writes
from loopbench.graph.unrolled import Unrolled, Windows
from loopbench.orders.lanes import MOST_EVENTS
from loopbench.protocol.loop_graph import CALLBACKS, LOOP_STORAGE, LoopGraph, Node


class Branching(NamedTuple):
    unknown: str | None  # why the traced call cannot stand for the others
    same_events: bool  # every call has the same events
    either_way: dict[str, str]  # Merges around no event that can go either way, and why


def place(node: Node) -> str:
    return f"{node.op} at {node.source}" if node.source else node.path


class Variation:
    def __init__(self, unrolled: Unrolled, watched: Collection[str]) -> None:
        """`watched` names the nodes whose runs are events."""
        self._unrolled = unrolled
        self._graph = graph = unrolled.graph
        self._influence = Influence(graph)
        self._watched = [graph.nodes[name] for name in watched]
        self._relevant = self._can_delay(watched)

    def is_pure(self, names: Iterable[str]) -> bool:
        return self._influence.is_pure(names)

    def varying(self, names: Collection[str], windows: Windows) -> dict[str, str]:
        """Those of the named values that can differ between calls, each with its cause."""
        nodes, upstream = self._graph.nodes, self._influence.upstream(names)
        causes = {name: _moving(nodes[name]) for name in upstream if moves_on(nodes[name])}
        states = [name for name in self._influence.users if name in upstream]
        causes |= dict(self._races(states, windows))
        reached = self._influence.downstream(causes)
        return {name: causes[reached[name]] for name in names if name in reached}

    def branching(self, windows: Windows) -> Branching:
        influence, graph = self._influence, self._graph
        conditions = [node for node in self._relevant if node.op == "LoopCond"]
        around = {loop for node in self._watched for loop in graph.nesting(node.loop)}
        of_events = [name for node in self._watched for name in influence.predicates(node)]
        of_events += [node.name for node in conditions if node.loop in around]
        of_loops = [p for node in conditions for p in (node.name, *influence.predicates(node))]
        of_merges = {
            node.name: influence.deciders(node) + influence.predicates(node)
            for node in self._relevant
            if node.op == "Merge"
        }
        everything = [*of_events, *of_loops, *(p for each in of_merges.values() for p in each)]
        causes = self.varying(dict.fromkeys(everything), windows)
        reasons = {name: f"{self._decision(name)} depends on {why}" for name, why in causes.items()}
        return Branching(
            next((reasons[name] for name in of_events + of_loops if name in reasons), None),
            reasons.keys().isdisjoint(of_events),
            {merge: reasons[p] for merge, each in of_merges.items() for p in each if p in reasons},
        )

    def _decision(self, predicate: str) -> str:
        node = self._graph.nodes[predicate]
        what = "the length of the loop" if node.op == "LoopCond" else "the branch chosen"
        return f"{what} at {node.source}" if node.source else f"{what} by {node.path}"

    def _can_delay(self, watched: Iterable[str]) -> list[Node]:
        """All that an event may wait for. Through a window, that is any op of its loop."""
        graph = self._graph
        conditions = {n.loop: n.name for n in graph.nodes.values() if n.op == "LoopCond"}

        def earlier(name: str) -> Iterator[str]:
            node = graph.nodes[name]
            yield from (edge.before.name for edge in graph.edges_into(node))
            yield conditions.get(node.loop, name)
            if node.op == "LoopCond":
                yield from (n.name for n in graph.nodes.values() if n.loop == node.loop)
                inner = (loop.name for loop in graph.loops.values() if loop.parent == node.loop)
                yield from (conditions.get(loop, name) for loop in inner)

        return [graph.nodes[name] for name in closure(watched, earlier)]

    def _races(self, states: list[str], windows: Windows) -> Iterator[tuple[str, str]]:
        """The states with a write that the graph leaves unordered against another use."""
        users = {
            state: self._influence.users[state]
            for state in states
            if any(map(writes, self._influence.users[state]))
            and not self._graph.nodes[state].op.startswith(LOOP_STORAGE)
        }
        names = {user.name for each in users.values() for user in each}
        uses = [
            (number, step.node)
            for number, step in enumerate(self._unrolled.steps if names else ())
            if step.live and step.node and step.node.name in names
        ]
        if len(uses) > MOST_EVENTS:
            yield from ((state, "a variable that is used too often to follow") for state in users)
            return
        needs = self._unrolled.happens_before([number for number, _ in uses], windows)
        for state, each in users.items():
            writing = {user.name: writes(user) for user in each}
            used = written = 0
            for bit, (_, node) in enumerate(uses):
                if node.name not in writing:
                    continue
                if free := (used if writing[node.name] else written) & ~needs[bit]:
                    writer = node if writing[node.name] else uses[free.bit_length() - 1][1]
                    yield state, f"a variable that {place(writer)} writes in no fixed order"
                    break
                used |= 1 << bit
                written |= writing[node.name] << bit


def _moving(node: Node) -> str:
    if node.op in CALLBACKS:
        return f"{place(node)}, a Python call that may keep state"
    return f"{place(node)}, which can give other values in another call"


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
