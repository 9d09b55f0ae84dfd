"""The columns of a run's tables, in their order."""

from typing_extensions import TypedDict


class OfSetting(TypedDict):
    setting: int
    """The number of the setting, from 0, by which the tables are joined."""


class CallRow(OfSetting):
    call: int
    """The number of the call, from 0 in each setting."""
    session: int
    """The number of the fresh session that made it."""
    index_in_session: int
    """Its place in that session, which tells a cold call (0) from warm ones."""
    order: str
    """The order of its prints."""
    torn_lines: int
    """The lines on which several of its prints ran together."""


class RecordRow(OfSetting):
    call: int
    """The number of the call, as in the table `calls`."""
    position: int
    """Its place among the prints of that call, from 0."""
    label: str
    """The print's message."""
    iteration: int | None
    """The iteration of the outermost loop; null if that cannot be told."""
    value: float | None
    """The first value that it printed, if that is a number."""
    text: str
    """What it printed."""


class OpRow(OfSetting):
    op: str
    """The op's name in the program's graph."""
    type: str
    """Its type, such as MatMul."""
    loop: str
    """The innermost loop around it; empty outside any loop."""
    source: str
    """Your line that made it, as file:line; empty if there is none."""
    iteration: int
    """The iteration of that loop."""
    thread: int
    """The number of the thread that ran it."""
    start_s: float
    """When it started, in seconds along the call."""
    duration_s: float
    """How long it took, in seconds."""


class TimingRow(OfSetting):
    control: bool
    """Whether it is of the baseline's second copy."""
    process: int
    """The number of the process that timed it."""
    round: int
    """The number of the round in that process. In each, the settings take turns."""
    seconds: float
    """The time of the call."""


class ArrivalRow(OfSetting):
    drain: int
    """Which reading of the pipeline it was, from 0."""
    arrival: int
    """The place at which the sample arrived."""
    source: int
    """Its place in the source."""


def own_columns(row: type) -> list[str]:
    """All but `setting`, by which the tables are joined."""
    return [name for name in row.__annotations__ if name != "setting"]
