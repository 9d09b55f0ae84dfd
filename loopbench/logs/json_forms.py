"""The JSON and the CSV of `parse`. These are plain dicts, since a log has millions of records."""

from typing import NotRequired

from typing_extensions import TypedDict

from loopbench.logs.record import Shows, Value


class RecordJson(TypedDict):
    label: str
    """The print's message, without a final `:` or `=`."""
    values: list[Value]
    """The values of all its tensors, in one flat list. nan, inf and -inf are strings."""
    truncated: bool
    """Whether TensorFlow left values out."""
    line: int
    """The number of its line in the log."""


class SkippedJson(TypedDict):
    line: int
    """The number of the line in the log."""
    text: str
    """Its text, without colours or a log collector's prefix."""


class LogJson(TypedDict):
    summary: str
    """The opening sentence of the answer."""
    shows: Shows
    """What the log shows. `overlap`: one print ran ahead of another. `overlap_if_one_loop`: two
    prints ran in separate blocks. `no_overlap`: the prints took turns, or there is only one.
    `out_of_order`: a counter's values are shuffled. `restart`: a counter starts again. `no_loop`:
    no label is printed twice. `unclear`: the summary says why."""
    records: list[RecordJson]
    """What each print wrote each time that it ran, in the order of the log."""
    torn_lines: int
    """The number of lines that several prints share."""
    skipped_lines: int
    """The number of lines that gave no record."""
    in_flight: int
    """At least this many iterations were in flight at once. It is 1 unless `shows` starts with
    `overlap`."""
    warnings: list[str]
    """Reasons for doubt."""
    other_labels: list[str]
    """The labels in the log that `--label` left out."""
    skipped: NotRequired[list[SkippedJson]]
    """The lines that gave no record; only with `--show-skipped`."""


class LogRow(TypedDict):
    line: int
    """The number of its line in the log."""
    label: str
    """The print's message, without a final `:` or `=`."""
    iteration: int
    """Its place among the prints with that label, from 0."""
    value: Value
    """Its value, if it has only one; else empty."""
    values: str
    """All its values, as a JSON list."""
    truncated: bool
    """Whether TensorFlow left values out."""
