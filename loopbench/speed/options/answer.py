"""The answer of `tune`, as data. Reports show it and decide nothing."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from loopbench.answers import Answer, AsJson
from loopbench.protocol.evidence import Status
from loopbench.protocol.levers import Change, Paste
from loopbench.protocol.loop_graph import Source
from loopbench.speed.explanation import AsWritten, Cause
from loopbench.stats.speedup import Estimate, Verdict
from loopbench.thresholds import MARGIN

DIFF_FILE = "best.diff"
RANDOM_DIFF_FILE = "any-random.diff"
Result = Literal["identical", "close", "different", "random_streams", "race", "unsafe", "unknown"]
GainOf = Literal["step", "warm_call", "run", "replayed_call"]


@dataclass(frozen=True)
class Verified(AsJson):
    """What an option did when it was run beside the program as written."""

    calls: int  # whose results were compared
    speedup: float
    pays_off_after: int | None  # so many steps; None if a step is no quicker
    of: GainOf
    # The rest is known only of a script. Each pair is as written, and with the edit.
    steps: int | None = None
    to_end: bool = False
    step_seconds: tuple[float, float] | None = None
    all_seconds: tuple[float, float] | None = None  # of those steps, the first among them

    @property
    def pays_off(self) -> bool:
        """Whether the script, as it stands, makes enough steps."""
        return not (self.to_end and self.steps and (self.pays_off_after or 0) > self.steps)

    @property
    def lost_after(self) -> int | None:
        """So many steps would use up what the edit saves once. None if it slows no step."""
        if not (self.of == "run" and self.steps and self.step_seconds and self.all_seconds):
            return None
        (before, now), (all_before, all_now) = self.step_seconds, self.all_seconds
        is_slower = now > MARGIN * before
        return self.steps + int((all_before - all_now) / (now - before)) if is_slower else None


@dataclass(frozen=True)
class Option(AsJson):
    """One way to run the program, held against the program as written."""

    name: str
    levers: dict[str, Any]
    status: Status | Literal["skipped", "pending"]
    reason: str | None = None  # why it failed or was skipped, or how its result differs
    seconds: float | None = None  # of a step if it is `on_script`, and otherwise of a call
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
    on_script: bool = False  # its diff was run, and its result and figures are from that
    call_speedup: float | None = None  # of the recorded call, replayed
    verified: Verified | None = None
    unchecked_at: Source | None = None  # it leaves out an assertion that a library makes there

    def with_change(self, change: Change | None) -> "Option":
        if not change:
            return self
        return replace(
            self,
            change=str(change),
            diff=change.diff,
            diff_folder=change.folder,
            paste=change.paste,
        )

    def with_gain(self, gain: Estimate, written_s: float | None) -> "Option":
        return replace(
            self,
            status="ok",
            seconds=written_s and written_s / gain.value,
            speedup=gain.value,
            low=gain.low,
            high=gain.high,
            verdict=gain.verdict,
            processes=gain.processes,
        )


@dataclass(frozen=True)
class WrittenOption(AsWritten):
    peak_bytes: int | None = None
    compile_seconds: float | None = None
    per: GainOf = "replayed_call"  # what its `seconds` are of
    call_seconds: float | None = None  # of the recorded call, replayed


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
    with_any_random: Option | None = None  # is faster than the best, with other random numbers
    by_hand: tuple[Paste, ...] = ()  # the rewrite for `suggestion`, which has not been run
    unverifiable: str | None = None  # why the script could not be run again as written
    partial: bool = False
