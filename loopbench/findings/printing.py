"""One setting's printing calls: their orders, each checked against the model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from loopbench.logs.prints import Output, Printed, PrintedCalls
from loopbench.orders.allowed import Allowed
from loopbench.orders.events import Order, by_position, order_text
from loopbench.orders.model import OrderModel
from loopbench.orders.violation import Violation
from loopbench.protocol.evidence import Trace
from loopbench.wording import count_json


@dataclass
class Printing:
    calls: PrintedCalls
    sessions: list[int]  # the number of calls in each fresh session, in turn
    order_of: list[Order] = field(default_factory=list)  # for each of `calls.outputs`
    numbered: bool = True  # False if the iterations are only guessed: a label's k-th record is k
    allowed: Allowed | None = None
    unknown: str | None = None  # why there is no count of allowed orders
    checked: bool = False  # whether every order was held against the model
    forbidden: dict[Order, Violation] = field(default_factory=dict)
    in_flight: int | None = None
    miscount: str | None = None

    @staticmethod
    def none() -> "Printing":
        return Printing(PrintedCalls([], []), [])

    @cached_property
    def _calls_of_output(self) -> Counter[int]:
        return Counter(self.calls.output_of)

    @cached_property
    def counts(self) -> Counter[Order]:
        """How many calls gave each order. Empty if the program prints nothing."""
        counts: Counter[Order] = Counter()
        for place, order in enumerate(self.order_of):
            if order:
                counts[order] += self._calls_of_output[place]
        return counts

    @cached_property
    def lanes(self) -> list[str]:
        return sorted({event.label for order in self.counts for event in order})

    @property
    def torn_lines(self) -> int:
        outputs = self.calls.outputs
        return sum(outputs[place].torn_lines * n for place, n in self._calls_of_output.items())

    @property
    def allowed_count(self) -> int | None:
        return self.allowed.count if self.allowed else None

    @property
    def allowed_json(self) -> int | str | None:
        return count_json(self.allowed_count)

    def order_texts(self) -> Counter[str]:
        texts: Counter[str] = Counter()
        for order, count in self.counts.items():
            texts[order_text(order)] += count
        return texts

    def most_torn(self) -> tuple[Output, Order] | None:
        pairs = zip(self.calls.outputs, self.order_of, strict=True)
        worst = max(pairs, key=lambda pair: pair[0].torn_lines, default=None)
        return worst if worst and worst[0].torn_lines else None


def examine(
    calls: PrintedCalls, sessions: list[int], model: OrderModel | None, p: int, trace: Trace | None
) -> Printing:
    """Where nothing prints, it is the traced call's ops that are checked."""
    printing = Printing(calls, sessions)
    usable = model if model and not model.traced else None
    known: dict[tuple[Printed, ...], Order] = {}
    for output in calls.outputs:
        if output.records not in known:
            events = usable.identify(output.records, p) if usable else None
            printing.numbered &= events is not None
            if events is None:
                events = by_position(record.label for record in output.records)
            known[output.records] = events
            printing.miscount = printing.miscount or _miscount(output.records, usable)
        printing.order_of.append(known[output.records])
    if usable and printing.numbered:
        printing.in_flight = max(map(usable.in_flight, printing.counts), default=None)
    if model is None:
        printing.unknown = "the program's graph could not be read"
    elif model.traced or not printing.counts:
        printing.unknown = "the program prints nothing"
        if model.traced and trace and (ops := model.identify_trace(trace, p)):
            printing.checked = True
            if violation := model.at(p).forbidden(ops):
                printing.forbidden[ops] = violation
    else:
        printing.allowed = allowed = model.at(p)
        printing.unknown = allowed.unknown
        printing.checked = printing.numbered and allowed.checkable
        for order in printing.counts if printing.checked else ():
            if violation := allowed.forbidden(order):
                printing.forbidden[order] = violation
    return printing


def _miscount(records: Sequence[Printed], model: OrderModel | None) -> str | None:
    expected = model.expected_counts if model else None
    found = Counter(record.label for record in records)
    if expected is None or found == expected:
        return None
    label = next(label for label in (*expected, *found) if expected[label] != found[label])
    return (
        f"a call printed {found[label]} records of {label} where the graph should print "
        f"{expected[label]}. Other output on stderr may have run into them, or the number of "
        "iterations varies."
    )
