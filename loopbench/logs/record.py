"""What a log is parsed into, and the limits that docs/reference/logs.md states."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple

Value = int | float | str
Shows = Literal[
    "overlap", "overlap_if_one_loop", "no_overlap", "out_of_order", "restart", "no_loop", "unclear"
]
# Only with these answers is a record's place among those of its label its iteration.
NUMBERED: tuple[Shows, ...] = ("overlap", "overlap_if_one_loop", "no_overlap")
NO_MESSAGE = "(no message)"  # This stands for the empty label in a table or a plot.
MAX_LOG_BYTES = 2**30
MAX_RECORD_CHARS = 2**24  # also of a line; a million float32 values take about 12 million
MAX_DEPTH = 64  # NumPy's highest rank
MAX_LABEL_CHARS = 200  # longer text before a bracket is prose


class Record(NamedTuple):
    """One printed `label:[values]`, with the values of all its tensors in one flat list."""

    label: str
    values: list[Value]
    truncated: bool
    line: int


class SkippedLine(NamedTuple):
    """A line that gave no record, less its colours and any log collector's prefix."""

    line: int
    text: str


@dataclass(frozen=True)
class ParsedLog:
    """The records of a log in the order printed, and what could not be read from it."""

    records: list[Record] = field(repr=False)
    torn_lines: int
    skipped: list[SkippedLine] = field(repr=False)
    in_flight: int  # This is a lower bound, so it is 1 wherever the log supports no figure.
    warnings: list[str]
    other_labels: list[str]  # in the log, but not among those asked for
    shows: Shows
    summary: str

    @property
    def skipped_lines(self) -> int:
        return len(self.skipped)

    def events(self) -> Iterator[tuple[str, int]]:
        """Label and iteration of each record, taking a label's k-th record as iteration k."""
        counters: defaultdict[str, Iterator[int]] = defaultdict(count)
        return ((record.label, next(counters[record.label])) for record in self.records)


def clean_label(message: str) -> str:
    """The label of a print's message: the message stripped, less one trailing `:` or `=`."""
    label = message.strip()
    return label[:-1].rstrip() if label.endswith((":", "=")) else label
