"""Every order in which a program's events can happen, from one survey and with no TensorFlow.

model = OrderModel(survey, stderr, scope)
allowed = model.at(4)                      # .count, .unknown, .listing(), .sample(), .claims()
order = model.identify(output.records, 4)  # None if the iterations cannot be told
violation = order and allowed.forbidden(order)
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from loopbench.graph.unrolled import Unmodelled, Unrolled
from loopbench.orders import events, lanes
from loopbench.orders.allowed import Allowed
from loopbench.orders.events import Event, Order
from loopbench.orders.graph_orders import UNBOUNDED, GraphOrders
from loopbench.orders.variation import place
from loopbench.orders.violation import Violation, in_program_order
from loopbench.protocol.loop_graph import LoopGraph, Node
from loopbench.runs.prints import Printed, read_calls

__all__ = ["Allowed", "OrderModel", "Violation"]


class OrderModel:
    """It never raises for want of evidence: `unknown` then says why, and so does every `at`."""

    unknown: str | None = None
    traced = False  # the events are ops in scope, a lane each, not prints
    labels: tuple[str, ...] = ()  # the counter's first
    events: Order = ()  # in an order that every setting allows
    expected_counts: Counter[str] | None = None  # records a label in every call, if that is fixed
    unrolled: Unrolled | None = None  # None for an eager program
    steps: tuple[int, ...] = ()  # of each event, in `unrolled`

    def __init__(self, survey: dict[str, Any], stderr: bytes | None, scope: str = "") -> None:
        """`stderr` is the survey's. The events are ops if it is None or the graph has no print."""
        self._graph: GraphOrders | None = None
        self._records: Sequence[Printed] = ()
        self._loops: dict[str, list[str | None]] | None = None
        self._record_matcher = functools.cache(self._make_record_matcher)
        try:
            if survey["mode"] == "eager" and not survey["pipeline"]:
                self._read_eager(survey, stderr)
            else:
                self._read_graph(survey, stderr, scope)
        except Unmodelled as reason:
            self.unknown = str(reason)

    def at(self, parallel_iterations: int | None) -> Allowed:
        """With the swept loops at this setting; None leaves each at the program's own."""
        if self._graph:
            return self._graph.at(parallel_iterations)
        return Allowed(doubt=self.unknown) if self.unknown else self._program_order

    def identify(
        self, records: Sequence[Printed], parallel_iterations: int | None = None
    ) -> Order | None:
        """The events that a call's records are. None if they are not the model's, or if their
        iterations cannot be told. Give the call's setting: a narrow window tells more apart."""
        if self.unknown or self.traced:
            return None
        if self._graph:
            return self._record_matcher(self._graph, parallel_iterations or UNBOUNDED)(records)
        same = [record.label for record in records] == [event.label for event in self.events]
        return self.events if same else None

    def identify_trace(
        self, trace: dict[str, Any], parallel_iterations: int | None = None
    ) -> Order | None:
        """The model's events in an `observe` job's trace, by their start; else as `identify`."""
        setting = parallel_iterations or UNBOUNDED
        if not self._graph or "missing" in trace or not self.at(setting).checkable:
            return None
        return self._graph.match_trace(trace, setting)

    def in_flight(self, order: Sequence[Event]) -> int:
        """Keeps sibling loops apart, and counts only loops that take the setting."""
        return events.in_flight(order, self._loops) if self._graph else 1

    def _read_graph(self, survey: dict[str, Any], stderr: bytes | None, scope: str) -> None:
        self.unrolled = Unrolled.of_survey(survey)
        graph = self.unrolled.graph
        if not graph.loops:
            raise Unmodelled(_no_loop(survey, graph))
        hiding = next((node for node in graph.nodes.values() if node.hides_print), None)
        if hiding and stderr is not None:
            raise Unmodelled(_out_of_sight(hiding, "prints"))
        self.traced = stderr is None or not graph.prints
        names = lanes.in_scope(graph, scope) if self.traced else lanes.printing(graph)
        orders = GraphOrders(self.unrolled, survey["swept"], names)
        if stderr is not None and not self.traced:
            messages = sorted({node.message or "" for node in graph.prints})
            self._records = orders.in_event_order(_first_call(stderr, messages))
        self.expected_counts = Counter() if self.traced else orders.counts()
        self._graph, self.labels = orders, orders.labels
        self.events, self.steps = orders.lanes.events, orders.lanes.steps
        self._loops = {
            label: [loop if loop in survey["swept"] else None for loop in graph.nesting(node.loop)]
            for label, (node, *_) in orders.lanes.nodes.items()
        }
        if not (narrowest := orders.at(1)).checkable:
            self.unknown = narrowest.unknown

    def _read_eager(self, survey: dict[str, Any], stderr: bytes | None) -> None:
        if survey.get("hidden_loop"):
            raise Unmodelled(
                "the program is eager, but runs a graph loop out of sight; name the tf.function "
                "that holds the loop, or use --mode function"
            )
        if not survey.get("eager_loop"):
            raise Unmodelled("the program runs no tf.while_loop; try --mode function")
        if stderr is None:
            raise Unmodelled("an eager program has no graph whose ops can be traced")
        records = _first_call(stderr, None)
        if len(records) > lanes.MOST_EVENTS:
            raise lanes.too_many(len(records))
        labels = [record.label for record in records]
        self.events, self.labels = events.by_position(labels), tuple(dict.fromkeys(labels))

    @functools.cached_property
    def _program_order(self) -> Allowed:
        order = self.events
        return Allowed(
            order,
            [(1 << number) - 1 for number in range(len(order))],
            self.labels,
            explain=lambda early, rest: in_program_order(
                order[early], order[rest.bit_length() - 1]
            ),
        )

    def _make_record_matcher(
        self, graph: GraphOrders, setting: int
    ) -> Callable[[Sequence[Printed]], Order | None]:
        if not graph.at(setting).checkable:
            return lambda records: None
        return graph.record_matcher(self._records, setting).match


def _first_call(stderr: bytes, messages: Sequence[str] | None) -> Sequence[Printed]:
    outputs = read_calls(stderr, messages).outputs
    return outputs[0].records if outputs else ()


def _out_of_sight(call: Node, does: str) -> str:
    return (
        f"{place(call)} runs a function as one op, which {does} out of the graph's sight; "
        "take the tf.function off it, or use --mode function"
    )


def _no_loop(survey: dict[str, Any], graph: LoopGraph) -> str:
    if any(loop["compiled"] for loop in survey["loops"]):
        return "XLA compiles the program's loops, and XLA has no window"
    if hiding := next((node for node in graph.nodes.values() if node.hides_loop), None):
        return _out_of_sight(hiding, "loops")
    if survey["loops"]:
        return "TensorFlow optimised every loop away; return a value that a loop changes"
    return "the program's graph has no loop"
