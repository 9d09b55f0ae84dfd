"""The orders of one setting: each that was seen with its printed text, then some that were not."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult, ExperimentResult
from loopbench.logs.prints import Output, label_of
from loopbench.orders.events import Event, Order
from loopbench.protocol.loop_graph import Source
from loopbench.report import choosing
from loopbench.report.page.explorer.marks import Lane, Pointable, Sources, coloured, shown
from loopbench.report.page.explorer.replaying import Replaying, order_argument, replaying
from loopbench.report.record_spans import record_spans
from loopbench.report.text import printable
from loopbench.wording import clipped, count_text, counted

_MOST_ROWS = 12  # of a drawing; rarer labels share one more
_MOST_UNSEEN = 150
_MOST_UNSEEN_PRINTS = 10_000  # in all the unseen orders of a setting


class Room(NamedTuple):
    """The most that is shown."""

    orders: int  # of a setting
    prints: int  # of a call
    characters: int  # of a print


@dataclass(frozen=True)
class Print(Pointable):
    label: str
    iteration: str
    text: str  # as printed; empty in an order that no call gave


@dataclass(frozen=True)
class DrawnOrder:
    title: str
    # Its prints, as the differences between their places in `Prints.all`. Those compress well.
    steps: list[int]
    gaps: Sequence[str] = ()  # the text before each print, and after the last
    text_title: str = ""
    argument: str = ""  # of an unseen order: what follows `Replaying.command`


@dataclass(frozen=True)
class DrawnOrders:
    lanes: list[Lane]
    seen: list[DrawnOrder]  # the commonest first
    unseen: list[DrawnOrder]
    first: int  # the one of `seen` to show first
    replaying: Replaying
    notes: str  # what is left out, or not known


class Prints:
    """Every distinct print of an experiment, held once however many calls made it."""

    def __init__(self) -> None:
        self._places: dict[Print, int] = {}

    @property
    def all(self) -> list[Print]:
        return list(self._places)

    def place(self, made: Print) -> int:
        return self._places.setdefault(made, len(self._places))


class SettingOrders:
    def __init__(
        self,
        experiment: ExperimentResult,
        case: choosing.Case,
        printing: Printing,
        plotted: list[str],
        sources: Sources,
    ) -> None:
        """`plotted` are the labels that the plots colour."""
        self._block, self._setting = case
        self._printing, self._plotted, self._sources = printing, plotted, sources
        self._replaying = replaying(experiment, *case)
        self._ranked = [order for order, _ in printing.counts.most_common()]
        self._longest = max(map(len, self._ranked))
        self._outputs: defaultdict[Order, list[Output]] = defaultdict(list)
        for order, output in zip(printing.order_of, printing.calls.outputs, strict=True):
            self._outputs[order].append(output)
        self._line_of_label = _only_lines(self._block)

    def prints_in(self, room: Room) -> int:
        return min(len(self._ranked), room.orders) * min(self._longest, room.prints)

    def drawn(self, room: Room, prints: Prints) -> DrawnOrders:
        lengths = {0}

        @functools.cache
        def place(event: Event, text: str) -> int:
            lengths.add(len(text))
            return prints.place(self._print(event, printable(clipped(text, room.characters))))

        telling = choosing.most_telling_order(self._block, self._printing).order
        kept = set(list(dict.fromkeys([telling, *self._ranked]))[: room.orders])
        ranks = [rank for rank, order in enumerate(self._ranked) if order in kept]
        seen, unseen = [self._seen_order(rank, room, place) for rank in ranks], self._unseen(room)
        return DrawnOrders(
            self._lanes(),
            seen,
            [
                DrawnOrder(
                    self._unseen_title(number, len(unseen), order),
                    _steps([place(event, "") for event in order]),
                    argument=order_argument(order),
                )
                for number, order in enumerate(unseen, 1)
            ],
            ranks.index(self._ranked.index(telling)),
            self._replaying,
            " ".join(self._notes(room, len(unseen), max(lengths))),
        )

    def _lanes(self) -> list[Lane]:
        counts = Counter(dict.fromkeys(self._printing.lanes, 0))
        counts.update(event.label for event in self._ranked[0])
        labels = sorted(label for label, _ in counts.most_common(_MOST_ROWS))
        others = ["other labels"] if len(counts) > _MOST_ROWS else []
        return coloured([*labels, *others], self._plotted)

    def _print(self, event: Event, text: str) -> Print:
        numbered, model = self._printing.numbered, self._block.model
        source = model.sources.get(event) if model and numbered else None
        number = ".".join(map(str, event.iteration))
        who = f"{'Iteration' if numbered else 'Record'} {number}"
        if not number:
            who = "An op outside the loop"
        return Print(
            shown(f"{who} printed {text}" if text else f"{who} prints {event.label}"),
            self._sources.place(source or self._line_of_label.get(event.label)),
            shown(event.label),
            number,
            text,
        )

    def _seen_order(self, rank: int, room: Room, place: Callable[[Event, str], int]) -> DrawnOrder:
        order = self._ranked[rank]
        output = max(self._outputs[order], key=lambda output: output.torn_lines)
        events, raw = order[: room.prints], output.raw
        spans = list(itertools.islice(record_spans(output), len(events)))
        found = len(spans) == len(events)
        if found:
            texts = [raw[start:end] for start, end in spans]
            ends = [0, *(end for _, end in spans)]
            gaps = [_gap(raw[ends[n] : start], n == 0) for n, (start, _) in enumerate(spans)]
            gaps.append(_gap(raw[ends[-1] :], False) if len(events) == len(order) else "\n…")
        else:
            texts = [" ".join(record) for record in output.records[: len(events)]]
            gaps = ["", *"\n" * len(events)]
        return DrawnOrder(
            self._seen_title(rank),
            _steps(list(map(place, events, texts))),
            gaps,
            self._text_title(order, output) if found else "The records, as parsed",
        )

    def _seen_title(self, rank: int) -> str:
        printing, order = self._printing, self._ranked[rank]
        title = (
            f"Order {rank + 1:,} of {len(self._ranked):,} seen, in {printing.counts[order]:,} of "
            f"{counted(printing.counts.total(), 'call')}.{self._overlap(order)}"
        )
        if len(self._ranked) > 1 and order == printing.order_of[printing.calls.output_of[0]]:
            title += " The first (cold) call gave it."
        if order in printing.forbidden:
            title += " The graph should rule it out."
        return title

    def _text_title(self, order: Order, output: Output) -> str:
        if self._printing.counts[order] == 1:
            whose = "that call"
        elif len(self._outputs[order]) == 1:
            whose = "each of those calls"
        else:
            whose = "the most torn of those calls" if output.torn_lines else "one of those calls"
        torn = f", with {counted(output.torn_lines, 'torn line')}" if output.torn_lines else ""
        return f"What {whose} printed{torn}"

    def _overlap(self, order: Order) -> str:
        model = self._block.model
        if not model or (self._printing.in_flight or 1) == 1:
            return ""
        most = model.in_flight(order)
        return f" Up to {most:,} iterations at once." if most > 1 else " It shows no overlap."

    @property
    def _unseen_count(self) -> int | None:
        """None unless every order that the model allows can really happen, and they are counted."""
        printing = self._printing
        if not printing.checked or printing.allowed_count is None:
            return None
        return printing.allowed_count - len(printing.counts) + len(printing.forbidden)

    def _unseen(self, room: Room) -> list[Order]:
        printing, allowed = self._printing, self._printing.allowed
        if not (allowed and printing.checked) or self._longest > room.prints:
            return []
        most = min(_MOST_UNSEEN, room.orders, _MOST_UNSEEN_PRINTS // self._longest)
        # The first of a listing differ only at their ends, so a sample says more.
        sample = allowed.sample(most) if (self._unseen_count or 0) > most else []
        unseen: dict[Order, None] = {}
        for order in itertools.chain(sample, allowed.listing()):
            if len(unseen) == most:
                break
            if order not in printing.counts:
                unseen[order] = None
        return list(unseen)

    def _unseen_title(self, number: int, offered: int, order: Order) -> str:
        kind = "Unseen order" if offered == self._unseen_count else "Example"
        return (
            f"{kind} {number:,} of {offered:,}: it is allowed, but no call gave it."
            f"{self._overlap(order)}"
        )

    def _notes(self, room: Room, unseen: int, longest_text: int) -> Iterator[str]:
        cuts = []
        if len(self._ranked) > room.orders:
            cuts.append(f"{room.orders:,} of the {len(self._ranked):,} orders seen")
        if self._longest > room.prints:
            cuts.append(f"the first {room.prints:,} of a call's {self._longest:,} prints")
        if cuts:
            yield (
                f"To stay small, the page has only {', and '.join(cuts)}. The run's "
                "tables/calls.parquet has every call's whole order."
            )
        if longest_text > room.characters:
            yield (
                f"A print is cut at {room.characters:,} characters; the run's jobs have all that "
                "was printed."
            )
        if (total := self._unseen_count) and total > unseen:
            yield (
                f"Of the allowed orders that were not seen ({count_text(total)}), {unseen:,} are "
                "here; loopbench orders --list gives more."
            )
        if not self._printing.numbered:
            yield "Iterations are not known here: the k-th print with each label is numbered k."
        if self._setting.mode == "eager":
            yield "An eager call has no graph to give the line of a print."


def _only_lines(block: BlockResult) -> dict[str, Source]:
    """The line of each label that only one line prints. It needs no model of the orders."""
    graph = block.survey.graph if block.survey else None
    lines: defaultdict[str, set[Source | None]] = defaultdict(set)
    for node in graph.prints if graph else ():
        lines[label_of(node.message or "")].add(node.source)
    return {label: line for label, (line, *others) in lines.items() if line and not others}


def _steps(places: list[int]) -> list[int]:
    return [place - before for before, place in itertools.pairwise([0, *places])]


def _gap(text: str, starts_a_line: bool) -> str:
    """The text between two prints. Other lines of stderr may hold paths, so they are counted."""
    if not text.strip():
        return text.replace("\r", "")
    lines = text.split("\n")
    kept = [] if starts_a_line else [shown(lines.pop(0))]
    if others := sum(bool(line.strip()) for line in lines):
        kept.append(f"({counted(others, 'other line')} of stderr)")
    return "\n".join([*kept, ""] if lines else kept)
