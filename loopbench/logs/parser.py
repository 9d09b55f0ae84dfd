"""Turns the text of a log into records, with what could not be read from it."""

import gc
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain

from loopbench.logs import bare_messages, words
from loopbench.logs.ambiguities import Doubt, Doubts
from loopbench.logs.capture import powershell
from loopbench.logs.capture.prefixes import as_written
from loopbench.logs.iterations import interpret
from loopbench.logs.lines import Lines
from loopbench.logs.reader import LineReader
from loopbench.logs.record import ParsedLog, SkippedLine, clean_label
from loopbench.logs.unlabelled import Layouts


def parse_text(text: str, labels: Sequence[str] = ()) -> ParsedLog:
    """The records in a log's text; with `labels`, only theirs, however they are spelt.

    A log with no records is no error here. One past a limit raises InputError.
    """
    labels = [labels] if isinstance(labels, str) else labels
    with collector_paused():
        log = _Log(text)
        reader = _read_named(log, labels) if labels else _read_all(log)
        found = interpret(reader.records, log.containers, reader.doubts, bool(labels))
    read = [label for label in reader.seen if not labels or label in reader.names]
    return ParsedLog(
        records=reader.records,
        torn_lines=len(reader.torn_lines),
        skipped=reader.skipped,
        in_flight=found.in_flight,
        warnings=[*words.doubts(reader.doubts, read, reader.bare), *found.warnings],
        other_labels=[label for label in reader.seen if labels and label not in reader.names],
        shows=found.shows,
        summary=found.summary,
    )


class _Log:
    """A log as the program wrote it, which may be read more than once."""

    def __init__(self, text: str) -> None:
        self.text, self.containers = as_written(text)
        self._doubts = Doubts()
        self._shells: list[SkippedLine] = []
        _check_bytes(self._doubts, self.text)
        if powershell.MARK in self.text:
            rows = self.text.split("\n")[1:]
            self._shells = powershell.unwrap(rows, self._doubts)
            self.text = "\n".join(["", *rows])
        self._lines = Lines(self.text)

    def read(
        self, labels: Sequence[str], learnt: Layouts | None = None, bare: Collection[str] = ()
    ) -> LineReader:
        reader = LineReader(self._lines, labels, learnt, bare)
        reader.doubts = deepcopy(self._doubts)
        reader.read_all()
        _check_end(reader, len(self._lines), self.text[self.text.rfind("\n") + 1 :])
        if self._shells:
            reader.skipped = sorted(reader.skipped + self._shells)
        return reader


def _read_named(log: _Log, labels: Sequence[str]) -> LineReader:
    """Separating a Print with no message takes the whole log's evidence, so it is read twice."""
    learnt = None if all(map(clean_label, labels)) else log.read(labels).layouts
    return log.read(labels, learnt)


def _read_all(log: _Log) -> LineReader:
    """Tries every line like `load 3` that may be a print, and reads again if some do not fit."""
    likely = bare_messages.candidates(log.text)
    while True:
        reader = log.read((), bare=set(chain(*likely)))
        # Beside `step: 3`, `step 4` is from some other source, and would spoil that print's order.
        fitting = [each for each in likely if reader.also_marked.isdisjoint(each)]
        if likely and fitting == likely:
            fitting = bare_messages.in_the_loop(likely, reader.records)
        if fitting == likely:
            return reader
        likely = fitting
        del reader


def _check_bytes(doubts: Doubts, text: str) -> None:
    if places := [place for mark in "\ufffd\x00" if (place := text.find(mark)) >= 0]:
        bad = min(places)
        example = text[bad : bad + 10].partition("\n")[0]
        doubts.add(Doubt.NOT_TEXT, text.count("\n", 0, bad), example)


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
