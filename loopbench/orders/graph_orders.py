"""The order model of a program that runs a graph."""

import functools
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from loopbench.graph.unrolled import Unmodelled, Unrolled
from loopbench.orders import claims
from loopbench.orders.allowed import Allowed
from loopbench.orders.counter import counter_lanes
from loopbench.orders.doubts import unseen_wait
from loopbench.orders.events import Order
from loopbench.orders.identify import Matcher, RecordMatcher, record_keys
from loopbench.orders.lanes import lanes_of
from loopbench.orders.variation import Variation, place
from loopbench.orders.violation import Explainer, Violation
from loopbench.runs.prints import Printed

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

    def windows(self, parallel_iterations: int | None) -> dict[str, int]:
        return dict.fromkeys(self._swept, parallel_iterations) if parallel_iterations else {}

    def counts(self) -> Counter[str] | None:
        if not self._variation.branching(self.windows(UNBOUNDED)).same_events:
            return None
        return Counter(self._names[name] for name in self._event_nodes())

    def record_matcher(self, surveyed: Sequence[Printed], setting: int) -> RecordMatcher:
        """`surveyed` is in the order of the events."""
        keys = record_keys(self.unrolled.graph, self._names, self._variation, self.windows(setting))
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
                f"the traced call ran {len(rows):,} prints, and its {len(records):,} records do "
                "not match them; give each print a one-line label of its own"
            )
        return [by_row[row] for row in rows]

    def match_trace(self, trace: dict[str, Any], setting: int) -> Order | None:
        nodes = self.unrolled.graph.nodes
        wanted = set(ours := self._event_nodes())
        keys: list[Hashable] = [
            (name, (number,) if nodes[name].loop else ())
            for op, number in zip(trace["op"], trace["iteration"], strict=True)
            if (name := trace["names"][op]) in wanted
        ]
        events = self.lanes.events
        surveyed = [(name, e.iteration[-1:]) for name, e in zip(ours, events, strict=True)]
        return Matcher(events, self.at(setting).needs, surveyed).match(keys)

    def _event_nodes(self) -> list[str]:
        nodes = (self.unrolled.steps[number].node for number in self.lanes.steps)
        return [node.name for node in nodes if node]

    def _at(self, parallel_iterations: int | None) -> Allowed:
        unrolled, steps, events = self.unrolled, self.lanes.steps, self.lanes.events
        windows = self.windows(parallel_iterations)
        branching = self._variation.branching(windows)
        if branching.unknown:
            return Allowed(events, labels=self.labels, doubt=branching.unknown)
        needs = unrolled.happens_before(steps, windows, branching.either_way)
        doubt = unseen_wait(unrolled.graph, self._names)
        open_branches = [*branching.either_way.values()] + [
            f"the trace does not show which input {place(node)} took"
            for number in unrolled.undecided[:1]
            if (node := unrolled.steps[number].node)
        ]
        if open_branches and needs != unrolled.happens_before(
            steps, windows, branching.either_way, strongest=True
        ):
            doubt = open_branches[0]
        explainer = Explainer(unrolled, windows, dict(zip(steps, events, strict=True)))

        def explain(early: int, missing: int) -> Violation:
            bits = enumerate(reversed(f"{missing:b}"))
            return explainer.explain(steps[early], {steps[n] for n, bit in bits if bit == "1"})

        return Allowed(events, needs, self.labels, doubt, explain, lambda: self._claims(needs))

    def _claims(self, needs: Sequence[int]) -> list[claims.Claim]:
        found: list[claims.Claim] = []
        nodes = self.lanes.nodes
        for counter in self._counters:
            loop = nodes[counter][0].loop
            others = [one for one in nodes if one != counter and nodes[one][0].loop == loop]
            # Which setting would do is known only of a loop that takes it, and keeps its branches.
            known = loop in self._swept and self.at(UNBOUNDED).exact
            if not known or len(others) >= _MOST_CLAIMED_LANES:
                others = []
            settings = {other: self._least_setting(counter, other) for other in others}
            found += claims.claims_of(self.lanes.events, needs, counter, settings)
        return found

    def _find_least_setting(self, counter: str, other: str) -> int | None:
        return claims.least_setting(self.lanes.events, counter, other, lambda p: self.at(p).needs)
