"""Reads a job's own stderr, where the calls are marked and the prints' messages are known."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from loopbench.logs.parser import parse_text
from loopbench.logs.record import Value, clean_label
from loopbench.logs.values import parse_values
from loopbench.protocol.files import CALL_END, CALL_START


class Printed(NamedTuple):
    label: str
    text: str  # the values, as printed

    def values(self) -> list[Value]:
        return parse_values(self.text)[0]


@dataclass(frozen=True, eq=False)
class Output:
    """All that one call wrote. Calls that wrote the same bytes share one."""

    raw: str
    records: tuple[Printed, ...]
    torn_lines: int


@dataclass
class PrintedCalls:
    outputs: list[Output]  # the distinct ones
    output_of: list[int]  # for each call in turn, its place in `outputs`


def label_of(message: str) -> str:
    """A Print's message is given with the bracket that follows it."""
    return clean_label(message.removesuffix("["))


def read_calls(stderr: bytes, messages: Sequence[str] | None) -> PrintedCalls:
    """With no messages, as for an eager program, the records are found as in any saved log."""
    places: dict[bytes, int] = {}
    output_of = [
        places.setdefault(chunk[:end], len(places))
        for chunk in stderr.split(CALL_START)[1:]
        if (end := chunk.find(CALL_END)) >= 0
    ]
    read = _guess if messages is None else _Known(messages).read
    return PrintedCalls([read(chunk.decode(errors="replace")) for chunk in places], output_of)


def _guess(raw: str) -> Output:
    parsed = parse_text(raw)
    records = (Printed(r.label, f"[{' '.join(map(str, r.values))}]") for r in parsed.records)
    return Output(raw, tuple(records), parsed.torn_lines)


class _Known:
    def __init__(self, messages: Sequence[str]) -> None:
        self._labels = {message: label_of(message) for message in messages}
        self._records: dict[tuple[str, str], Printed] = {}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        start = "|".join(map(re.escape, sorted(self._labels, key=len, reverse=True))) or "(?!)"
        # A Print ends at the bracket that a line end or the next record follows. A tf.print
        # ends with its line, unless an indented one carries on a matrix.
        more = rf"\n+(?= )(?!{start})"
        bracketed = rf"(?<=\[)(?:(?:.|{more})*?\](?=\n(?! )|\n*(?:{start})|\Z)|.*\])"
        return re.compile(rf"(?<![^\n\r\]])({start})({bracketed}|.*(?:{more}.*)*)(\n?)")

    def read(self, raw: str) -> Output:
        records, torn_lines, on_line = [], 0, 0
        for message, rest, line_end in self._pattern.findall(raw):
            if (record := self._records.get((message, rest))) is None:
                text = ("[" if message.endswith("[") else "") + rest.strip()
                record = self._records[message, rest] = Printed(self._labels[message], text)
            records.append(record)
            on_line += 1
            if on_line == 2:
                torn_lines += 1
            if line_end:
                on_line = 0
        return Output(raw, tuple(records), torn_lines)
