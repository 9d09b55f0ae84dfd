"""Where the traced call may not stand for others: values and branches that vary, unseen waits."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from loopbench.graph.body import carries, closure, edges_into
from loopbench.graph.effects import differs_between_calls, effect_of
from loopbench.graph.influence import Influence
from loopbench.graph.shared_state import shared_state
from loopbench.graph.touches import clashes
from loopbench.graph.unrolled import LoopSettings, Unrolled
from loopbench.orders import words
from loopbench.orders.lanes import MOST_EVENTS
from loopbench.protocol.loop_graph import LoopGraph, Node


class Branching(NamedTuple):
    unknown: str | None  # why the traced call cannot stand for the others
    same_events: bool  # every call has the same events
    either_way: dict[str, str]  # Merges around no event that can go either way, and why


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

    def varying(self, names: Collection[str], settings: LoopSettings) -> dict[str, str]:
        """Those of the named values that can differ between calls, each with its cause."""
        nodes, upstream = self._graph.nodes, self._influence.upstream(names)
        causes = {
            name: words.moving_op(nodes[name])
            for name in upstream
            if differs_between_calls(nodes[name])
        }
        causes = dict(self._races(upstream, settings)) | causes
        reached = self._influence.downstream(causes)
        return {name: causes[reached[name]] for name in names if name in reached}

    def branching(self, settings: LoopSettings) -> Branching:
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
        causes = self.varying(dict.fromkeys(everything), settings)
        reasons = {name: words.depends_on(graph.nodes[name], why) for name, why in causes.items()}
        return Branching(
            next((reasons[name] for name in of_events + of_loops if name in reasons), None),
            reasons.keys().isdisjoint(of_events),
            {merge: reasons[p] for merge, each in of_merges.items() for p in each if p in reasons},
        )

    def _can_delay(self, watched: Iterable[str]) -> list[Node]:
        """All that an event may wait for. parallel_iterations can make that any op of its loop."""
        graph = self._graph
        conditions = {n.loop: n.name for n in graph.nodes.values() if n.op == "LoopCond"}

        def earlier(name: str) -> Iterator[str]:
            node = graph.nodes[name]
            yield from (edge.before.name for edge in edges_into(graph, node))
            yield conditions.get(node.loop, name)
            if node.op == "LoopCond":
                yield from (n.name for n in graph.nodes.values() if n.loop == node.loop)
                inner = (loop.name for loop in graph.loops.values() if loop.parent == node.loop)
                yield from (conditions.get(loop, name) for loop in inner)

        return [graph.nodes[name] for name in closure(watched, earlier)]

    def _races(
        self, upstream: Collection[str], settings: LoopSettings
    ) -> Iterator[tuple[str, str]]:
        """The ops among `upstream` whose state another op may or may not have changed yet."""
        state, nodes = shared_state(self._graph), self._graph.nodes
        pairs = [
            pair
            for pair, conflict in state.conflicts.items()
            if not conflict.presumed_harmless and any(name in upstream for name in pair)
        ]
        names = {name for pair in pairs for name in pair}
        steps = enumerate(self._unrolled.steps if names else ())
        uses = {
            number: step.access for number, step in steps if step.live and step.access[0] in names
        }
        if len(uses) > MOST_EVENTS:
            yield from ((name, words.BUSY_STATE) for name in names)
            return
        needs = self._unrolled.happens_before(list(uses), settings)
        for pair in state.unordered(list(uses.values()), needs, pairs):
            writer = nodes[max(pair, key=lambda name: state.verbs[name] != "read")]
            cause = words.racing_state(state.conflicts[pair].kind, writer)
            yield from ((name, cause) for name in pair)


def unseen_wait(graph: LoopGraph, watched: Collection[str]) -> str | None:
    """A wait that is no edge of the graph, so that the model allows orders that cannot happen.
    `watched` names the nodes whose runs are events."""
    return _blocking(graph) or _loose_start(graph, watched)


def _blocking(graph: LoopGraph) -> str | None:
    """A lock, a queue that the graph itself fills, or an op that is not known and so may wait."""
    state = shared_state(graph)
    for touch, other in clashes(state.touches):
        fed = touch.kind == "queue" and effect_of(other.op).does == "write"
        if effect_of(touch.op).does == "take" and (fed or touch.kind == "lock"):
            return words.blocks(touch.op)
    unknown = (gap for gap in state.unvouched if gap.gap in ("unknown_op", "unseen_function"))
    return next((gap.reason for gap in unknown), None)


def _loose_start(graph: LoopGraph, watched: Collection[str]) -> str | None:
    """Finds an event that uses no loop variable, and so waits for whichever is carried over first.

    The model has it wait only for the loop's condition. That is exact as long as some loop
    variable can be carried over without any event.
    """

    def earlier(name: str) -> list[str]:
        return [edge.before.name for edge in edges_into(graph, graph.nodes[name])]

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
                return words.starts_loosely(node)
    return None
