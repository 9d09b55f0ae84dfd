"""An experiment's orders as tables: seen, allowed but unseen, forbidden, and the model's claims."""

import itertools
from collections.abc import Iterator

from loopbench.findings.results import BlockResult, ExperimentResult
from loopbench.orders.events import Order, order_text
from loopbench.report.page.setting_tables import Row, by_block
from loopbench.report.sections import Heading, Table
from loopbench.wording import count_text, counted

_MOST_SEEN = 5
_MOST_UNSEEN = 3
_MOST_FORBIDDEN = 3
_MOST_EVENTS = 200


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
    return Table("Forbidden orders", header, by_block(experiment.blocks, rows), note)


def seen_table(experiment: ExperimentResult) -> Table:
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
        "come in the order of their iterations. tables/calls.parquet has the order of every call."
    )
    header = ("setting", "calls", "order")
    return Table("Orders seen", header, by_block(experiment.blocks, rows), note)


def unseen_table(experiment: ExperimentResult) -> Table:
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
    return Table("Allowed but unseen orders", ("setting", "order"), found, note)


def claims_table(experiment: ExperimentResult) -> Table:
    """Blocks that differ only in threads share a model, and so their claims."""
    sharing: dict[str, list[BlockResult]] = {}
    for block in experiment.blocks:
        sharing.setdefault(block.planned.survey, []).append(block)
    rows: list[Row | Heading] = []
    for blocks in sharing.values():
        settings = {s.parallel_iterations or 0: p for b in blocks for s, p in b.printed}
        windows: dict[tuple[str, str], list[str]] = {}
        for window, printing in sorted(settings.items()):
            for claim in printing.allowed.claims() if printing.allowed else ():
                windows.setdefault((claim.name, claim.sentence), []).append(str(window))
        kinds = [name for name, _ in windows]
        if windows:
            rows.append(Heading("; ".join(block.label for block in blocks)))
        for key in sorted(windows, key=lambda key: kinds.index(key[0])):
            rows.append((", ".join(windows[key]), key[1]))
    note = (
        "These follow from the executed graph, so they hold for every call, seen or not. label@k "
        "is the print with that label in iteration k."
    )
    return Table(
        "What the graph proves about the loop's counter", ("settings", "claim"), rows, note
    )


def _text(order: Order) -> str:
    if len(order) <= _MOST_EVENTS:
        return order_text(order)
    start = " ".join(map(str, order[: _MOST_EVENTS // 4]))
    return f"{start} … ({count_text(len(order))} in all)"
