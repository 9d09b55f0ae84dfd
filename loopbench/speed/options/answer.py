"""The answer of `tune`, as data. Reports show it and decide nothing."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from loopbench.answers import Answer, AsJson
from loopbench.protocol.evidence import Status
from loopbench.protocol.levers import Paste
from loopbench.speed.explanation import AsWritten, Cause
from loopbench.stats.speedup import Verdict

DIFF_FILE = "best.diff"
Result = Literal["identical", "close", "different", "random_streams", "race", "unknown"]


@dataclass(frozen=True)
class Option(AsJson):
    """One way to run the program, held against the program as written."""

    name: str
    levers: dict[str, Any]
    status: Status | Literal["skipped", "pending"]
    reason: str | None = None  # why it failed or was skipped, or how its result differs
    seconds: float | None = None  # a call
    speedup: float | None = None
    low: float | None = None  # None with a single process
    high: float | None = None
    verdict: Verdict | None = None
    processes: int = 0
    confirmed: bool = False  # its figures are from fresh processes, taken after it was chosen
    result: Result | None = None
    same_result: bool | None = None  # identical, or within the tolerance
    largest_gap: float | None = None
    peak_bytes: int | None = None
    compile_seconds: float | None = None  # what its first call takes beyond a later one
    change: str | None = None  # `diff` and `paste` together
    diff: str = field(default="", repr=False)
    diff_folder: str | None = None  # in which to apply it, if not where `tune` ran
    paste: tuple[Paste, ...] = field(default=(), repr=False)
    caveats: tuple[str, ...] = ()


@dataclass(frozen=True)
class WrittenOption(AsWritten):
    peak_bytes: int | None = None
    compile_seconds: float | None = None


@dataclass(frozen=True)
class Tuning(Answer):
    program: str
    run: Path
    summary: str
    as_written: WrittenOption
    best: Option | None  # None to leave the program as it is
    options: tuple[Option, ...]  # the best, then the others from the fastest down
    cause: Cause  # as `explain` predicts it
    suggestion: str | None  # a change to the code that is predicted to gain, and is no lever
    rtol: float | None  # None for each array's usual tolerance
    atol: float | None
    race: str | None  # a warning, if the result varies as written
    warnings: tuple[str, ...]
    partial: bool = False
