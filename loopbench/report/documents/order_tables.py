"""An experiment's orders as tables: seen, unseen, forbidden, the graph's claims, torn lines."""

import itertools
from collections.abc import Iterator

from loopbench.findings.results import BlockResult, ExperimentResult
from loopbench.logs.prints import Output
from loopbench.orders.events import Order, order_text
from loopbench.report import choosing
from loopbench.report.document import (
    Beside,
    Fold,
    Heading,
    Preformatted,
    Rank,
    Row,
    Table,
    Text,
    Verbatim,
)
from loopbench.report.documents.setting_tables import by_block
from loopbench.report.record_spans import record_spans
from loopbench.wording import clipped, count_text, counted

_MOST_SEEN = 5
_MOST_UNSEEN = 3
_MOST_FORBIDDEN = 3
_MOST_EVENTS = 200
_MOST_TORN_RECORDS = 8
_LONGEST_VALUES = 200


def forbidden_table(experiment: ExperimentResult) -> Table:
    def rows(block: BlockResult) -> Iterator[Row]:
        for setting in block.settings:
            if printing := setting.printing:
                for order, why in itertools.islice(printing.forbidden.items(), _MOST_FORBIDDEN):
                    calls = count_text(printing.counts[order] or 1)  # or else the traced call
                    reasons = "\n".join(why.sentences())
                    yield setting.parallel_iterations, calls, _text(order), reasons

    header = ("setting", "calls", "order", "why it should not happen")
    note = (
        "These came up although loopbench's reading of the graph rules them out. At most "
        f"{_MOST_FORBIDDEN} are shown for each setting."
    )
    found = by_block(experiment.blocks, rows)
    return Table(header, found, "Forbidden orders", note, rank=Rank.DETAIL)


def orders_in_full(experiment: ExperimentResult) -> Fold:
    tables = [_claims_table(experiment), _seen_table(experiment), _unseen_table(experiment)]
    return Fold(tables, "The orders in full", rank=Rank.DETAIL)


def _seen_table(experiment: ExperimentResult) -> Table:
    def rows(block: BlockResult) -> Iterator[Row]:
        for setting, printing in block.printed:
            ranked = printing.counts.most_common()
            for order, calls in ranked[:_MOST_SEEN]:
                yield setting.parallel_iterations, count_text(calls), _text(order)
            if rest := [calls for _, calls in ranked[_MOST_SEEN:]]:
                more = counted(len(rest), "more order")
                yield setting.parallel_iterations, count_text(sum(rest)), f"({more})"

    note = (
        "Each print is written as label@iteration, or as just its label if every label's prints "
        "come in the order of their iterations."
    )
    header = ("setting", "calls", "order")
    return Table(header, by_block(experiment.blocks, rows), "Orders seen", note)


def _unseen_table(experiment: ExperimentResult) -> Table:
    def rows(block: BlockResult) -> Iterator[Row]:
        for setting, printing in block.printed:
            allowed = printing.allowed
            if allowed and printing.checked and len(allowed.events) <= _MOST_EVENTS:
                unseen = itertools.filterfalse(printing.counts.__contains__, allowed.listing())
                for order in itertools.islice(unseen, _MOST_UNSEEN):
                    yield setting.parallel_iterations, _text(order)

    note = (
        f"Up to {_MOST_UNSEEN} examples are shown for each setting. They can happen, though no "
        "call here gave them; `loopbench replay` forces one."
    )
    found = by_block(experiment.blocks, rows)
    return Table(("setting", "order"), found, "Allowed but unseen orders", note)


def _claims_table(experiment: ExperimentResult) -> Table:
    """Blocks that differ only in threads share a model, and so their claims."""
    sharing: dict[str, list[BlockResult]] = {}
    for block in experiment.blocks:
        sharing.setdefault(block.planned.survey, []).append(block)
    rows: list[Row | Heading] = []
    for blocks in sharing.values():
        settings = {s.parallel_iterations or 0: p for b in blocks for s, p in b.printed}
        settings_with: dict[tuple[str, str], list[str]] = {}
        for p, printing in sorted(settings.items()):
            for claim in printing.allowed.claims() if printing.allowed else ():
                settings_with.setdefault((claim.name, claim.sentence), []).append(str(p))
        kinds = [name for name, _ in settings_with]
        if settings_with:
            rows.append(Heading("; ".join(block.label for block in blocks)))
        for key in sorted(settings_with, key=lambda key: kinds.index(key[0])):
            rows.append((", ".join(settings_with[key]), key[1]))
    note = (
        "These follow from the executed graph, so they hold for every call, seen or not. label@k "
        "is the print with that label in iteration k."
    )
    return Table(
        ("settings", "claim"), rows, "What the graph proves about the loop's counter", note
    )


def _text(order: Order) -> str:
    if len(order) <= _MOST_EVENTS:
        return Verbatim(order_text(order))
    start = " ".join(map(str, order[: _MOST_EVENTS // 4]))
    return Verbatim(f"{start} … ({count_text(len(order))} in all)")


def torn_lines(experiment: ExperimentResult) -> Iterator[Fold]:
    """A raw excerpt with a torn line, beside the records that were read from it."""
    found = [
        (choosing.place(block, setting), printing.numbered, *torn)
        for block in experiment.blocks
        for setting, printing in block.printed
        if (torn := printing.most_torn())
    ]
    if not found:
        return
    place, numbered, output, order = max(found, key=lambda call: call[2].torn_lines)
    first, raw = _excerpt(output)
    pairs = zip(output.records[first : first + _MOST_TORN_RECORDS], order[first:], strict=False)
    rows = [
        (
            Verbatim(record.label),
            ".".join(map(str, event.iteration)) if numbered else None,
            Verbatim(clipped(record.text, _LONGEST_VALUES)),
        )
        for record, event in pairs
    ]
    about = (
        "Print writes its text and its newline separately, so another thread's print can land "
        "between them and tear the line. This is from the call with the most torn lines "
        f"({place})."
    )
    parsed = Table(("label", "iteration", "values"), rows, "As parsed")
    printed = Preformatted(raw.split("\n"), "As printed")
    yield Fold([Text(about), Beside([printed, parsed])], "Torn lines", rank=Rank.DETAIL)


def _excerpt(output: Output) -> tuple[int, str]:
    """The number of the record that starts the first torn line, and the text from there on."""
    raw, spans = output.raw, list(record_spans(output))
    if len(spans) == len(output.records):
        for number, ((start, end), (following, _)) in enumerate(
            zip(spans, spans[1:], strict=False)
        ):
            if "\n" not in raw[end:following]:
                last = spans[number : number + _MOST_TORN_RECORDS][-1][1]
                return number, raw[raw.rfind("\n", 0, start) + 1 : last]
    return 0, "\n".join(raw.split("\n")[:_MOST_TORN_RECORDS])
