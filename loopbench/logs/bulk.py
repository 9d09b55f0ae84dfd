"""Reads many lines at once, if they hold plain numbers behind messages that are already known.

Most of a large log is such lines. Each step here is one call over a whole column, so no Python runs
for each record. `reader.py` decides what a record is, and gets every line that is not read here.
"""

import re
from collections.abc import Iterable, Mapping
from itertools import accumulate, compress, count, repeat, starmap
from operator import add, contains, is_
from typing import Any, NamedTuple

from loopbench.logs.noise import PRINT_PREFIX
from loopbench.logs.record import MAX_LABEL_CHARS, Record
from loopbench.logs.unlabelled import tensors
from loopbench.logs.values import IN_NUMBERS, plain_numbers, plain_rows

# A message as printed, with the bracket that follows it if one does. With several tensors, it
# comes with their number.
Form = str | tuple[str, int]

_WORDS = rf"[{IN_NUMBERS} ]*+"
_VECTOR = rf"\[{_WORDS}\]"
_MATRIX = rf"(?:{_VECTOR}|\[(?>(?:{_VECTOR})+)(?:\.\.\.)?\])"
_CUBE_END = rf"(?:{_WORDS}|(?>{_MATRIX}+)(?:\.\.\.)?)\]"
_MESSAGE = rf"[^\[\]\n]{{1,{MAX_LABEL_CHARS}}}"
_RECORD = (
    rf"({_MESSAGE}+\[|{_MESSAGE}(?<=[ :=]))"
    rf"((?<=\[)(?:{_WORDS}\](?!\[)|{_CUBE_END}(?>(?:\[{_CUBE_END})*))"  # up to rank 3
    rf"|(?<!\[)[{IN_NUMBERS}]++(?![^\n]))"  # one bare number, which ends its line
    r"(\n*+)"
)
_PLAIN = re.compile(rf"(?<![^\n\]]){_RECORD}")
_LOGGED = re.compile(rf"(?<![^\n\]])(?:{PRINT_PREFIX})?{_RECORD}")


class Block(NamedTuple):
    records: list[Record]  # Those on the `unread` lines are not to be trusted.
    lines: list[int]  # the line of each record
    unread: list[int]


def form_of(head: str, payload: str, tensor_count: int) -> Form:
    opening = f"{head}[" if payload.startswith("[") else head
    return opening if tensor_count == 1 else (opening, tensor_count)


def read_block(text: str, first_line: int, known: Mapping[Form, str]) -> Block:
    """`known` has the label of each form that is a record whatever its numbers are."""
    columns = (_LOGGED if "logging_ops" in text else _PLAIN).split(text)
    gaps, openings, payloads, line_ends = (columns[place::4] for place in range(4))
    lines, unread = _line_numbers(first_line, gaps, line_ends)
    if not payloads:
        return Block([], [], sorted(unread))

    joined = "\n".join(payloads)
    forms = map(_form, openings, payloads) if "[" in joined else openings
    labels = list(map(known.get, forms))
    values = _values(joined)
    for column in (labels, values):
        if not all(column):
            unread.update(compress(lines, map(is_, column, repeat(None))))
    truncated = map(contains, payloads, repeat("..."))
    fields = zip(labels, values, truncated, lines, strict=True)
    # Record's own constructor is written in Python, and would double the time.
    records: list[Any] = list(starmap(tuple.__new__, zip(repeat(Record), fields)))
    return Block(records, lines, sorted(unread))


def _line_numbers(first: int, gaps: list[str], line_ends: list[str]) -> tuple[list[int], set[int]]:
    """The line of each record, and the lines that have other text. A gap precedes each record."""
    steps: Iterable[int] = map(len, line_ends)
    if other_text := any(gaps):
        steps = map(add, steps, map(str.count, gaps[1:], repeat("\n")))
    lines = list(accumulate(steps, initial=first + gaps[0].count("\n")))
    others: set[int] = set()
    if other_text:
        for gap, last in compress(zip(gaps, lines, strict=True), gaps):
            others.update(compress(count(last - gap.count("\n")), gap.split("\n")))
    lines.pop()  # No record follows the last gap.
    return lines, others


def _form(opening: str, payload: str) -> Form:
    if "][" not in payload:
        return opening
    whole = f"[{payload}"
    number = len(tensors(whole)) if "[[" in whole else whole.count("[")
    return form_of(opening[:-1], whole, number)


def _values(payloads: str) -> list[Any]:
    """The numbers on each line of `payloads`, or None where they are not plain."""
    if "..." in payloads:
        payloads = payloads.replace("...]", "]").replace(" ... ", " ")
    if "[" in payloads:
        payloads = payloads.replace("][", " ").replace("[", "")
    rows = payloads.replace("]", "")
    return plain_rows(rows) or list(map(plain_numbers, rows.split("\n")))
