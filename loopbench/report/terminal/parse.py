"""A parsed log for a person: the answer, the first records, then what is in doubt."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from rich.cells import cell_len

from loopbench.report.text import printable
from loopbench.runs.logs import ParsedLog, Record
from loopbench.wording import counted, first_few

_MOST_RECORDS = 40
_MOST_LABELS = 12
_MOST_VALUES = 10


def summary(log: ParsedLog, show_skipped: bool = False) -> Iterator[str]:
    """Lines of plain text, safe to print whatever the log held."""
    counts = Counter(record.label for record in log.records)
    yield (
        f"{counted(len(log.records), 'record')}, with at least "
        f"{counted(log.in_flight, 'iteration')} in flight. "
        f"{counted(log.torn_lines, 'line')} torn, {log.skipped_lines:,} skipped."
    )
    yield "Labels: " + _listed([f"{label} ({count:,})" for label, count in counts.items()])
    if log.other_labels:
        yield "Left out by --label: " + _listed(log.other_labels)
    yield ""
    yield from _table(log)
    if log.warnings:
        yield ""
    for warning in log.warnings:
        yield printable(f"Warning: {warning}")
    if show_skipped and log.skipped:
        yield "\nSkipped lines:"
        for number, text in log.skipped:
            yield printable(f"{number:>6}  {text}")
    elif log.skipped:
        yield "\n--show-skipped lists the skipped lines."


def _table(log: ParsedLog) -> Iterator[str]:
    rows = [("line", "label", "iteration", "values")]
    for record, (label, iteration) in islice(
        zip(log.records, log.events(), strict=True), _MOST_RECORDS
    ):
        rows.append((str(record.line), printable(label), str(iteration), _values(record)))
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
