"""Every order in which a program's events can happen, from one survey and with no TensorFlow.

model = OrderModel(survey, stderr, scope)
allowed = model.at(4)                      # .count, .unknown, .listing(), .sample(), .claims()
order = model.identify(output.records, 4)  # None if the iterations cannot be told
violation = order and allowed.forbidden(order)
"""

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

from loopbench.graph.body import Unmodelled
from loopbench.graph.effects import is_print
from loopbench.graph.in_flight import in_flight
from loopbench.graph.lengths import MOST_TRACED_OPS, can_trace, ops_run
from loopbench.graph.reach import reach
from loopbench.graph.unrolled import Unrolled
from loopbench.graph.words import out_of_sight
from loopbench.logs.prints import Printed, read_calls
from loopbench.orders import claims, events, lanes, words
from loopbench.orders.allowed import Allowed
from loopbench.orders.claims import counter_lanes
from loopbench.orders.events import Event, Order
from loopbench.orders.identify import Matcher, RecordMatcher, record_keys
from loopbench.orders.lanes import lanes_of
from loopbench.orders.left_out import runs_dataset
from loopbench.orders.missing import MissingDependency, missing_dependencies
from loopbench.orders.variation import Variation, unseen_wait
from loopbench.orders.violation import Explainer, Violation, in_program_order
from loopbench.protocol.evidence import EagerRun, Survey, Trace
from loopbench.protocol.loop_graph import LoopGraph, Node, Source

UNBOUNDED = 1 << 62
_MOST_CLAIMED_LANES = 6


class GraphOrders:
    def __init__(self, unrolled: Unrolled, swept: Sequence[str], names: Mapping[str, str]) -> None:
        """`names` gives a label to each node whose runs are events."""
        self.unrolled, self._swept, self._names = unrolled, swept, names
        self.lanes = lanes_of(unrolled, names)
        self._variation = Variation(unrolled, names)
        self._counters = counter_lanes(unrolled.graph, self.lanes)
        self.labels = tuple(dict.fromkeys([*self._counters, *self.lanes.nodes]))
        self.at = functools.cache(self._at)
        self._least_setting = functools.cache(self._find_least_setting)

    def settings(self, parallel_iterations: int | None) -> dict[str, int]:
        return dict.fromkeys(self._swept, parallel_iterations) if parallel_iterations else {}

    def counts(self) -> Counter[str] | None:
        if not self._variation.branching(self.settings(UNBOUNDED)).same_events:
            return None
        return Counter(self._names[name] for name in self._event_nodes())

    def record_matcher(self, surveyed: Sequence[Printed], setting: int) -> RecordMatcher:
        """`surveyed` is in the order of the events."""
        keys = record_keys(
            self.unrolled.graph, self._names, self._variation, self.settings(setting)
        )
        return RecordMatcher(self.lanes.events, self.at(setting).needs, surveyed, keys)

    def in_event_order(self, records: Sequence[Printed]) -> list[Printed]:
        """The records of the traced call."""
        rows = [self.unrolled.steps[number].row or 0 for number in self.lanes.steps]
        by_row = dict(zip(sorted(rows), records, strict=False))
        if len(records) != len(rows) or any(
            by_row[row].label != self._names[name]
            for row, name in zip(rows, self._event_nodes(), strict=True)
        ):
            raise Unmodelled(
                f"the traced call ran {len(rows):,} prints, and its {len(records):,} records on "
                "stderr do not match them; give each print a one-line label of its own"
            )
        return [by_row[row] for row in rows]

    def match_trace(self, trace: Trace, setting: int) -> Order | None:
        nodes = self.unrolled.graph.nodes
        wanted = set(ours := self._event_nodes())
        keys: list[Hashable] = [
            (name, (number,) if nodes[name].loop else ())
            for name, number in trace.rows()
            if name in wanted
        ]
        events = self.lanes.events
        surveyed = [(name, e.iteration[-1:]) for name, e in zip(ours, events, strict=True)]
        return Matcher(events, self.at(setting).needs, surveyed).match(keys)

    def _event_nodes(self) -> list[str]:
        return [node.name for node in self.lanes.event_nodes]

    def _at(self, parallel_iterations: int | None) -> Allowed:
        unrolled, steps, events = self.unrolled, self.lanes.steps, self.lanes.events
        settings = self.settings(parallel_iterations)
        branching = self._variation.branching(settings)
        if branching.unknown:
            return Allowed(events, labels=self.labels, doubt=branching.unknown)
        needs = unrolled.happens_before(steps, settings, branching.either_way)
        doubt = unseen_wait(unrolled.graph, self._names)
        open_branches = [*branching.either_way.values()] + [
            words.input_unseen(node)
            for number in unrolled.undecided[:1]
            if (node := unrolled.steps[number].node)
        ]
        if open_branches and needs != unrolled.happens_before(
            steps, settings, branching.either_way, strongest=True
        ):
            doubt = open_branches[0]
        explainer = Explainer(unrolled, settings, dict(zip(steps, events, strict=True)))

        def explain(early: int, missing: int) -> Violation:
            bits = enumerate(reversed(f"{missing:b}"))
            return explainer.explain(steps[early], {steps[n] for n, bit in bits if bit == "1"})

        return Allowed(events, needs, self.labels, doubt, explain, lambda: self._claims(needs))

    def _claims(self, needs: Sequence[int]) -> list[claims.Claim]:
        found: list[claims.Claim] = []
        nodes = self.lanes.nodes
        for counter in self._counters:
            loop = nodes[counter][0].loop
            others = [label for label in nodes if label != counter and nodes[label][0].loop == loop]
            # Which setting would do is known only of a loop that takes it, and keeps its branches.
            known = loop in self._swept and self.at(UNBOUNDED).exact
            if not known or len(others) >= _MOST_CLAIMED_LANES:
                others = []
            settings = {other: self._least_setting(counter, other) for other in others}
            found += claims.claims_of(self.lanes.events, needs, counter, settings)
        return found

    def _find_least_setting(self, counter: str, other: str) -> int | None:
        return claims.least_setting(self.lanes.events, counter, other, lambda p: self.at(p).needs)


class OrderModel:
    """It never raises for want of evidence: `unknown` then says why, and so does every `at`."""

    unknown: str | None = None
    traced = False  # the events are ops in scope, a lane each, not prints
    labels: tuple[str, ...] = ()  # the counter's first
    events: Order = ()  # in an order that every setting allows
    expected_counts: Counter[str] | None = None  # records a label in every call, if that is fixed
    unrolled: Unrolled | None = None  # None for an eager program
    steps: tuple[int, ...] = ()  # of each event, in `unrolled`

    def __init__(
        self, survey: Survey, stderr: bytes | None, scope: str = "", *, own_prints: bool = False
    ) -> None:
        """`stderr` is the survey's. The events are ops if it is None or the graph has no print.

        A graph whose datasets print has no model, unless only its `own_prints` are asked for.
        """
        self._own_prints, self._built_prints = own_prints, survey.built_prints
        self._graph: GraphOrders | None = None
        self._records: Sequence[Printed] = ()
        self._loops: dict[str, list[str | None]] = {}
        self._record_matcher = functools.cache(self._make_record_matcher)
        try:
            if isinstance(survey.execution, EagerRun):
                self._read_eager(survey, survey.execution, stderr)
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
        iterations cannot be told. Give the call's setting: a narrow setting tells more apart."""
        if self.unknown or self.traced:
            return None
        if self._graph:
            return self._record_matcher(self._graph, parallel_iterations or UNBOUNDED)(records)
        same = [record.label for record in records] == [event.label for event in self.events]
        return self.events if same else None

    def identify_trace(self, trace: Trace, parallel_iterations: int | None = None) -> Order | None:
        """The model's events in an `observe` job's trace, by their start; else as `identify`."""
        setting = parallel_iterations or UNBOUNDED
        if not self._graph or not self.at(setting).checkable:
            return None
        return self._graph.match_trace(trace, setting)

    @functools.cached_property
    def sources(self) -> dict[Event, Source]:
        """The line behind each event. An eager program has no graph to tell it."""
        if not self.unrolled:
            return {}
        nodes = zip(self.events, (self.unrolled.steps[n].node for n in self.steps), strict=True)
        return {event: node.source for event, node in nodes if node and node.source}

    @functools.cached_property
    def first_texts(self) -> dict[str, str]:
        """What each label printed first in the surveyed call. Empty for an eager program."""
        printed = zip(reversed(self.events), reversed(self._records), strict=False)
        return {event.label: record.text for event, record in printed}

    def missing(self, parallel_iterations: int | None) -> list[MissingDependency]:
        """The dependencies that would leave the prints one order. Empty if that is not known."""
        allowed = self.at(parallel_iterations)
        if not (self._graph and allowed.exact) or self.traced:
            return []
        graph, found = self._graph.unrolled.graph, self._graph.lanes
        return missing_dependencies(graph, found, allowed.needs, self._built_prints)

    def in_flight(self, order: Sequence[Event]) -> int:
        """Keeps sibling loops apart, and counts only loops that take the setting."""
        return in_flight(events.sightings(order, self._loops)) if self._graph else 1

    def _read_graph(self, survey: Survey, stderr: bytes | None, scope: str) -> None:
        if survey.cut and survey.extent:
            raise Unmodelled(
                f"a call runs about {round(ops_run(survey.extent), -5):,.0f} ops, and orders "
                f"are counted for up to {MOST_TRACED_OPS:,}; use fewer iterations"
                if not can_trace(survey.extent)
                else "only the first iterations were traced; `loopbench orders` traces them all"
            )
        self.unrolled = Unrolled.of_survey(survey)
        graph = self.unrolled.graph
        if stderr is not None and (caller := self._hiding_prints(graph)):
            if self._own_prints and runs_dataset(caller):
                raise Unmodelled(words.ONLY_DATASETS_PRINT)
            raise Unmodelled(out_of_sight(caller, "prints"))
        if not graph.loops and (stderr is None or not graph.prints):
            raise Unmodelled(reach(survey).why)
        self.traced = stderr is None or not graph.prints
        names = lanes.working_ops(graph, scope) if self.traced else lanes.printing(graph)
        orders = GraphOrders(self.unrolled, survey.swept, names)
        if stderr is not None and not self.traced:
            messages = sorted({node.message or "" for node in graph.prints})
            self._records = orders.in_event_order(_first_call(stderr, messages))
        self.expected_counts = Counter() if self.traced else orders.counts()
        self._graph, self.labels = orders, orders.labels
        self.events, self.steps = orders.lanes.events, orders.lanes.steps
        self._loops = {
            label: [loop if loop in survey.swept else None for loop in graph.nesting(node.loop)]
            for label, (node, *_) in orders.lanes.nodes.items()
        }
        if not (narrowest := orders.at(1)).checkable:
            self.unknown = narrowest.unknown

    def _hiding_prints(self, graph: LoopGraph) -> Node | None:
        skips_datasets = self._own_prints and graph.prints
        callers = (n for n in graph.nodes.values() if not (skips_datasets and runs_dataset(n)))
        return next((n for n in callers if any(is_print(i.op) for i in graph.inside(n))), None)

    def _read_eager(self, survey: Survey, run: EagerRun, stderr: bytes | None) -> None:
        if run.hidden_loop:
            raise Unmodelled(f"{reach(survey).why}; leave out --mode eager")
        if run.ops and (caller := self._hiding_prints(run.ops)):
            raise Unmodelled(words.prints_in_graph(caller))
        ops = {node.op for node in run.ops.nodes.values()} if run.ops else set()
        prints_alone = any(map(is_print, ops)) and "Session.run" not in ops
        if not (run.loop or (prints_alone and stderr and _first_call(stderr, None))):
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
