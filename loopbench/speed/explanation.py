"""What `explain` answers, as data. Reports show it and decide nothing."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, computed_field, field_serializer

from loopbench.answers import Answer, AsJson
from loopbench.journal.account import Account
from loopbench.protocol.loop_graph import Source
from loopbench.races.answer import Check
from loopbench.speed.predict.prediction import Cap
from loopbench.stats.speedup import Estimate
from loopbench.thresholds import WORTH_A_LEVER

Cause = Literal[
    "retracing",
    "unrolled",
    "graph_growth",
    "call_overhead",
    "python",
    "growing_tensor",
    "sliced_gradient",
    "parallel",
    "carried_dependency",
    "side_effect",
    "cores_saturated",
    "python_lock",
    "too_cheap",
    "input_wait",
    "xla",
    "eager",
    "no_loop",
    "unclear",
]
COPYING: tuple[Cause, ...] = ("growing_tensor", "sliced_gradient")  # a TensorArray cures these
# "seen" is a call that was made for another purpose, such as the script's own.
TimeBasis = Literal["timed", "shortened", "seen", "predicted", "nothing"]
RaceCure = Literal["cured_by_one", "also_at_one"]  # whether parallel_iterations=1 ends a race
PRICED_AT = 16  # the parallel_iterations, and the least threads, at which a fix is priced
Speedups = dict[str, float]  # by parallel_iterations, over 1


@dataclass(frozen=True)
class Link:
    """One line of the chain that holds a loop back."""

    source: Source | None
    op: str
    share: float  # of the loop's time at 1
    says: str


@dataclass(frozen=True)
class Fix:
    advice: str
    over_written: float | None = None  # the predicted speed-up over the program as written
    parallel_iterations: int | None = None  # that `over_written` needs; None for the program's own
    threads: int | None = None
    caveat: str | None = None  # what to bear in mind about the speed-up
    conditional: bool = False  # the graph cannot show that it is possible; the gain is a ceiling
    # For the plot: its speed-up at PRICED_AT, over the program without it at 1.
    plotted: Annotated[float | None, Field(exclude=True)] = field(default=None, repr=False)

    @property
    def is_sure(self) -> bool:
        """Whether the graph shows both that it is possible and what it gains."""
        return bool(self.over_written) and not self.conditional

    def priced(self, alone: float, raised: float, threads: int, plotted: float) -> "Fix":
        """Takes its gain with the program's own settings, and that at PRICED_AT with these threads.
        The settings become part of the fix only if they are worth an edit of their own."""
        if raised <= WORTH_A_LEVER * alone:
            return replace(self, over_written=alone, plotted=plotted)
        return replace(
            self,
            over_written=raised,
            parallel_iterations=PRICED_AT,
            threads=threads,
            plotted=plotted,
        )


@dataclass(frozen=True)
class LoopAnswer(AsJson):
    """Its speed-ups are those of the whole call, when only this loop's setting changes."""

    name: str
    parent: str | None
    source: Source | None
    parallel_iterations: int  # the program's own
    cause: Cause
    reason: str
    blamed: Source | None = None  # the line to change
    share: float | None = None  # of a call's time at 1, with its inner loops
    iterations: int | None = None
    chain_share: float | None = None  # 0 if iterations can overlap fully, 1 if not at all
    chain: tuple[Link, ...] = ()
    cap: Cap | None = None
    fix: Fix | None = None
    predicted: Speedups = field(default_factory=dict)
    measured: Speedups = field(default_factory=dict)
    vague: tuple[str, ...] = ()  # the keys of `measured` that are too noisy to quote
    recommended: int = 1
    gradients: tuple[str, ...] = ()  # loops that compute its gradient, if it stands for them too
    computes: bool = False  # most of its time is in TensorFlow's ops, not in Python or in waiting

    @computed_field
    @property
    def line(self) -> int | None:
        return (self.blamed.line or None) if self.blamed else None

    @field_serializer("recommended")
    def _as_setting(self, value: int) -> dict[str, int]:
        return {"parallel_iterations": value}


@dataclass(frozen=True)
class Diagnosis:
    """The program's cause, which is that of the loop that decides, if one does."""

    cause: Cause
    reason: str
    blamed: Source | None = None
    fix: Fix | None = None
    loops: tuple[LoopAnswer, ...] = ()  # a forward loop and its gradients count as one
    deciding: LoopAnswer | None = None
    lines: tuple[Link, ...] = ()  # where the time goes, if there is no loop

    @property
    def line(self) -> int | None:
        return (self.blamed.line or None) if self.blamed else None


@dataclass(frozen=True)
class Setting:
    parallel_iterations: int
    threads: int
    seconds: float | None = None  # a call, as measured
    speedup: float | None = None  # over 1
    vague: bool = field(default=False, kw_only=True)  # the speed-up is too noisy to quote

    @property
    def quotable(self) -> float | None:
        return None if self.vague else self.speedup


@dataclass(frozen=True)
class Recommendation(Setting):
    confirmed: bool = False  # on fresh processes, after it was chosen
    peak_bytes: int | None = None
    over_written: float | None = None  # the speed-up over the program as written; else predicted
    as_written: bool = False  # nothing is to be changed; the setting is then the widest of its own


@dataclass(frozen=True)
class AsWritten:
    """The program with its own settings."""

    seconds: float | None  # a call
    parallel_iterations: int | None  # None unless its loops share one
    threads: int
    intra_threads: int
    basis: TimeBasis = "timed"  # of `seconds`


@dataclass(frozen=True)
class KeptForGradient:
    """What a call's loops keep of all their iterations, until the gradient has used it."""

    bytes: int
    source: Source | None  # the line that makes most of it
    source_bytes: int


@dataclass(frozen=True)
class Basis:
    """How much of the call the figures rest on."""

    timed: Literal["whole", "shortened", "nothing"]
    timed_iterations: int | None = None  # of the shortened copy
    traced_iterations: int | None = None  # if only each loop's first ones were traced
    says: str = ""  # empty for a call that was taken whole


@dataclass(frozen=True, kw_only=True)
class Explanation(Answer):
    program: str
    run: Path
    cause: Cause
    line: int | None  # the one to change
    blamed: Source | None  # that line, with its file and text
    reason: str
    fix: Fix | None
    cap: Cap | None = None  # of a parallel loop at the widest setting of `measured`
    threads: int  # at which `predicted` and `measured` hold
    predicted: Speedups
    measured: Speedups = field(default_factory=dict)
    estimates: dict[str, Estimate] = field(default_factory=dict)  # `measured`, with its intervals
    recommended: Recommendation
    account: Account | None = None  # None for a program that is a single call
    lines: tuple[Link, ...] = ()  # where the time goes, if there is no loop
    loops: tuple[LoopAnswer, ...] = ()  # a forward loop and its gradients count as one
    settings: tuple[Setting, ...] = ()  # all that were timed, at any thread count
    peak_bytes: dict[str, int] = field(default_factory=dict)
    bytes_per_iteration: float | None = None  # for each iteration in flight
    kept_for_gradient: KeptForGradient | None = None
    check: Check | None = None  # for races, at the widest setting
    race: str | None = None  # a warning, if the setting changes the result
    summary: str  # the time as written, and what to do
    next_steps: tuple[str, ...] = ()  # how to act on it
    remarks: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()  # jobs that failed
    own_fault: bool = False  # one of those was loopbench's doing
    as_written: AsWritten | None = None
    basis: Basis | None = None
