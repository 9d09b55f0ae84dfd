"""Turns the text of a log into records, with what could not be read from it."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from loopbench.runs.logs.ambiguities import Doubt
from loopbench.runs.logs.iterations import in_flight_by_position
from loopbench.runs.logs.prefixes import bare_lines
from loopbench.runs.logs.reader import LineReader
from loopbench.runs.logs.record import ParsedLog
from loopbench.runs.logs.shortcut import read_lines


def parse_text(text: str, labels: Sequence[str] = ()) -> ParsedLog:
    """The records in a log's text; with `labels`, only theirs, however they are spelt.

    A log with no records is no error here. One past a limit raises InputError.
    """
    with _collector_paused():
        lines, containers = bare_lines(text)
        last_line = lines[-1]
        reader = LineReader(lines, [labels] if isinstance(labels, str) else labels)
        read_lines(lines, reader)
        _check_end(reader, len(lines), last_line)
        del lines[:]
        widest, doubts = in_flight_by_position(reader.records)
    if (bad := text.find("\ufffd")) >= 0:
        example = text[bad : bad + 20].partition("\n")[0]
        reader.doubts.add(Doubt.NOT_UTF8, text.count("\n", 0, bad) + 1, example)
    warnings = reader.doubts.sentences() + doubts
    others = [label for label in reader.seen if reader.names and label not in reader.names]
    if containers > 1:
        warnings.append(
            f"The lines come from {containers} containers, and all are read as one call. "
            "Save the log of one container."
        )
    return ParsedLog(reader.records, reader.torn_lines, reader.skipped, widest, warnings, others)


def _check_end(reader: LineReader, number: int, last_line: str) -> None:
    """`i: 12` may be the start of `i: 123`; a closing bracket shows that a value is whole."""
    if last_line[-1:].isdigit() and reader.records and reader.records[-1].line == number:
        reader.doubts.add(Doubt.MAYBE_CUT, number, last_line)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Records hold no cycles, and searching millions of them for one doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
