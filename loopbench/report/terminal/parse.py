"""A parsed log for a person: the answer, what is in doubt, then the first records."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from rich.cells import cell_len

from loopbench.logs import ParsedLog, Record
from loopbench.logs.record import NO_MESSAGE, NUMBERED
from loopbench.report.text import printable
from loopbench.wording import counted, first_few

_MOST_RECORDS = 20
_MOST_LABELS = 12
_MOST_VALUES = 10


def summary(log: ParsedLog, show_skipped: bool = False) -> Iterator[str]:
    """Lines of plain text, safe to print whatever the log held."""
    counts = Counter(record.label for record in log.records)
    yield printable(log.summary)
    for warning in log.warnings:
        yield printable(f"Warning: {warning}")
    yield ""
    each = _listed([f"{label or NO_MESSAGE} ({count:,})" for label, count in counts.items()])
    yield f"Read {counted(len(log.records), 'record')}, one for each time a print ran: {each}."
    if log.other_labels:
        yield f"Left out by --label: {_listed(log.other_labels)}."
    if log.torn_lines:
        yield (
            f"On {counted(log.torn_lines, 'line')}, prints ran into each other; "
            "their records were read separately."
        )
    if log.skipped and not show_skipped:
        yield f"Skipped {counted(log.skipped_lines, 'other line')}; see them with --show-skipped."
    yield ""
    yield from _table(log)
    if show_skipped and log.skipped:
        yield "\nSkipped lines:"
        for number, text in log.skipped:
            yield printable(f"{number:>6}  {text}")


def _table(log: ParsedLog) -> Iterator[str]:
    rows = [("line", "label", "iteration" if log.shows in NUMBERED else "repeat", "values")]
    for record, (label, iteration) in islice(
        zip(log.records, log.events(), strict=True), _MOST_RECORDS
    ):
        rows.append(
            (str(record.line), printable(label or NO_MESSAGE), str(iteration), _values(record))
        )
    width = max(cell_len(row[1]) for row in rows)
    for line, label, k, values in rows:
        yield f"{line:>6}  {label}{' ' * (width - cell_len(label))}  {k:>9}  {values}".rstrip()
    if (more := len(log.records) - _MOST_RECORDS) > 0:
        yield f"and {more:,} more; --csv and --json give them all."


def _values(record: Record) -> str:
    shown = first_few((repr(value)[:60] for value in record.values), _MOST_VALUES, " ")
    return printable(f"{shown}{' (truncated)' * record.truncated}".lstrip())


def _listed(items: list[str]) -> str:
    return printable(first_few(items, _MOST_LABELS))
