"""Turns the text of a log into records, with what could not be read from it."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from loopbench.logs import words
from loopbench.logs.ambiguities import Doubt
from loopbench.logs.capture import powershell
from loopbench.logs.capture.prefixes import bare_lines
from loopbench.logs.iterations import interpret
from loopbench.logs.reader import LineReader, read_lines
from loopbench.logs.record import ParsedLog, clean_label
from loopbench.logs.unlabelled import Layouts


def parse_text(text: str, labels: Sequence[str] = ()) -> ParsedLog:
    """The records in a log's text; with `labels`, only theirs, however they are spelt.

    A log with no records is no error here. One past a limit raises InputError.
    """
    labels = [labels] if isinstance(labels, str) else labels
    with collector_paused():
        # Separating a Print with no message takes the whole log's evidence, so it is read twice.
        learnt = None if all(map(clean_label, labels)) else _read(text, labels)[0].layouts
        reader, containers = _read(text, labels, learnt)
        found = interpret(reader.records, containers, reader.doubts, bool(labels))
    read = [label for label in reader.seen if not labels or label in reader.names]
    return ParsedLog(
        records=reader.records,
        torn_lines=reader.torn_lines,
        skipped=reader.skipped,
        in_flight=found.in_flight,
        warnings=[*words.doubts(reader.doubts, read), *found.warnings],
        other_labels=[label for label in reader.seen if labels and label not in reader.names],
        shows=found.shows,
        summary=found.summary,
    )


def _read(
    text: str, labels: Sequence[str], learnt: Layouts | None = None
) -> tuple[LineReader, int]:
    """The reader once it has read every line, and the number of containers that wrote them."""
    lines, containers = bare_lines(text)
    last_line = lines[-1]
    reader = LineReader(lines, labels, learnt)
    _check_bytes(reader, text)
    shells = powershell.unwrap(lines, reader.doubts) if powershell.MARK in text else []
    read_lines(lines, reader)
    _check_end(reader, len(lines), last_line)
    if shells:
        reader.skipped = sorted(reader.skipped + shells)
    del lines[:]
    return reader, containers


def _check_bytes(reader: LineReader, text: str) -> None:
    if places := [place for mark in "\ufffd\x00" if (place := text.find(mark)) >= 0]:
        bad = min(places)
        example = text[bad : bad + 10].partition("\n")[0]
        reader.doubts.add(Doubt.NOT_TEXT, text.count("\n", 0, bad) + 1, example)


def _check_end(reader: LineReader, number: int, last_line: str) -> None:
    """`i: 12` may be the start of `i: 123`; a closing bracket shows that a value is whole."""
    if last_line[-1:].isdigit() and reader.records and reader.records[-1].line == number:
        reader.doubts.add(Doubt.MAYBE_CUT, number, last_line)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Records hold no cycles, and searching millions of them for one doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
