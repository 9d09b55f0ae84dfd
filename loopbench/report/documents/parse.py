"""The answer of `parse`: which print ran ahead, what is in doubt, then the first records."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from loopbench.logs.record import NO_MESSAGE, NUMBERED, ParsedLog, Record
from loopbench.report.document import BlankLine, Document, Part, Preformatted, Table, Text
from loopbench.wording import counted, first_few

_MOST_RECORDS = 20
_MOST_LABELS = 12
_MOST_VALUES = 10
_LONGEST_VALUE = 60
_LINE_WIDTH, _ITERATION_WIDTH = 6, 9


def log_document(log: ParsedLog, show_skipped: bool = False) -> Document:
    parts = [
        Text(log.summary, "answer", wraps=False),
        *(Text(text, "warning", "Warning:", wraps=False) for text in log.warnings),
        BlankLine(),
        *(Text(text, wraps=False) for text in _what_was_read(log, show_skipped)),
        BlankLine(),
        *_first_records(log),
    ]
    if show_skipped and log.skipped:
        lines = [f"{number:>{_LINE_WIDTH}}  {text}" for number, text in log.skipped]
        parts += [BlankLine(), Text("Skipped lines:"), Preformatted(lines)]
    return Document(parts)


def _what_was_read(log: ParsedLog, show_skipped: bool) -> Iterator[str]:
    counts = Counter(record.label for record in log.records)
    labels = (f"{label or NO_MESSAGE} ({count:,})" for label, count in counts.items())
    each = first_few(labels, _MOST_LABELS)
    yield f"Read {counted(len(log.records), 'record')}, one for each time a print ran: {each}."
    if log.other_labels:
        yield f"Left out by --label: {first_few(log.other_labels, _MOST_LABELS)}."
    if log.torn_lines:
        yield (
            f"On {counted(log.torn_lines, 'line')}, prints ran into each other; "
            "their records were read separately."
        )
    if log.skipped and not show_skipped:
        yield f"Skipped {counted(log.skipped_lines, 'other line')}; see them with --show-skipped."


def _first_records(log: ParsedLog) -> Iterator[Part]:
    header = ("line", "label", "iteration" if log.shows in NUMBERED else "repeat", "values")
    first = islice(zip(log.records, log.events(), strict=True), _MOST_RECORDS)
    rows = [
        (record.line, label or NO_MESSAGE, iteration, _values(record))
        for record, (label, iteration) in first
    ]
    yield Table(header, rows, right_aligned={0: _LINE_WIDTH, 2: _ITERATION_WIDTH})
    if (more := len(log.records) - _MOST_RECORDS) > 0:
        yield Text(f"and {more:,} more; --csv and --json give them all.")


def _values(record: Record) -> str:
    shown = first_few((repr(value)[:_LONGEST_VALUE] for value in record.values), _MOST_VALUES, " ")
    return f"{shown} (truncated)".lstrip() if record.truncated else shown
