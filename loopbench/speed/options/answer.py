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

    calls: int
    """How many calls had their results compared."""
    speedup: float
    """The speed-up over the program as written."""
    pays_off_after: int | None
    """After so many steps, it has saved what its first call costs to trace and compile; null if a
    step is no quicker."""
    of: GainOf
    """What the speed-up is of: a script's `step`, a `warm_call` of one that makes only one or two,
    all the calls of a `run`, or a `replayed_call`."""
    steps: int | None = None
    """For a script: how many steps it made."""
    to_end: bool = False
    """For a script: whether it ran to its end."""
    step_seconds: tuple[float, float] | None = None
    """For a script: the time of a step, as written and with the edit."""
    all_seconds: tuple[float, float] | None = None
    """For a script: the time of all those steps with the first, as written and with the edit."""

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
    """What it changes, in words."""
    levers: dict[str, Any]
    """What it changes, such as {"xla": true, "intra_threads": 1}. `parallel_iterations` is a
    number, or a table by loop. A lever with no value to try is null."""
    status: Status | Literal["skipped", "pending"]
    """How its jobs ended. `skipped`: it was left out. `pending`: it has yet to run, in a partial
    run."""
    reason: str | None = None
    """Why the status is not `ok`, or how its result differs."""
    seconds: float | None = None
    """Its time: on the script if it is `on_script`, and otherwise that of a replayed call."""
    speedup: float | None = None
    """The speed-up over the program as written."""
    low: float | None = None
    """The lower end of the speed-up's interval; null with a single process."""
    high: float | None = None
    """The upper end of that interval."""
    verdict: Verdict | None = None
    """Where the whole interval lies against the margin around 1; `unclear` if it straddles an
    edge."""
    processes: int = 0
    """How many processes the speed-up rests on."""
    confirmed: bool = False
    """Whether it was timed again after it was chosen, and the gain held."""
    result: Result | None = None
    """How its result compares. `identical`: bit for bit. `close`: within the tolerance, or rounding
    that has grown. `different`: beyond it. `random_streams`: it draws other random numbers. `race`:
    its result can vary. `unsafe`: the calls agreed, but a later one might not. `unknown`: they
    differ, but so do two runs as written."""
    same_result: bool | None = None
    """Whether the result is identical, or within the tolerance."""
    largest_gap: float | None = None
    """The largest distance between two elements; among those beyond the tolerance, if there are
    any."""
    peak_bytes: int | None = None
    """The most tensor memory that one call held."""
    compile_seconds: float | None = None
    """How much longer its first call takes than a later one, without the time that Python takes to
    build the graph."""
    change: str | None = None
    """The edit as one text: `diff` and `paste` together."""
    diff: str = field(default="", repr=False)
    """The edit to your files, for `patch -p0`."""
    diff_folder: str | None = None
    """The name of the folder in which to apply it, if that is not where `tune` ran."""
    paste: tuple[Paste, ...] = field(default=(), repr=False)
    """Lines to paste, for what no diff could hold."""
    caveats: tuple[str, ...] = ()
    """What to bear in mind."""
    on_script: bool = False
    """Whether its diff was run, so that its result and figures are the script's."""
    call_speedup: float | None = None
    """The speed-up of the recorded call, replayed."""
    verified: Verified | None = None
    """What it did beside the program as written; null unless its results held."""
    unchecked_at: Source | None = None
    """The line at which a library makes an assertion that XLA drops."""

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
    """The most tensor memory that one call held."""
    compile_seconds: float | None = None
    """How much longer its first call takes than a later one."""
    per: GainOf = "replayed_call"
    """What `seconds` is of: a script's `step`, a `warm_call` of one that makes only one or two, all
    the calls of a `run`, or a `replayed_call`."""
    call_seconds: float | None = None
    """The time of the recorded call, replayed."""


@dataclass(frozen=True)
class Tuning(Answer):
    program: str
    """What was tuned."""
    run: Path
    """The run's folder."""
    summary: str
    """The first line of the answer."""
    as_written: WrittenOption
    """The program with its own settings, and its time."""
    best: Option | None
    """The option to take; null to leave the program as it is."""
    options: tuple[Option, ...]
    """`best` and `with_any_random`, then the others that ran on the script, then the rest."""
    cause: Cause
    """What holds the program back, as `explain` predicts it."""
    suggestion: str | None
    """A change to the code that is predicted to gain, and for which `tune` has no diff."""
    rtol: float | None
    """The relative tolerance that was given; null for each array's usual one."""
    atol: float | None
    """The absolute tolerance that was given; null for each array's usual one."""
    race: str | None
    """A warning, if the result of the program as written varies."""
    warnings: tuple[str, ...]
    """Reasons for doubt."""
    with_any_random: Option | None = None
    """A faster option that draws other random numbers. `--any-random` makes it `best`."""
    by_hand: tuple[Paste, ...] = ()
    """The lines for `suggestion`, which have not been run."""
    unverifiable: str | None = None
    """Why the script could not be run again as written."""
    partial: bool = False
    """Whether some jobs have yet to run; `--resume` completes them."""
