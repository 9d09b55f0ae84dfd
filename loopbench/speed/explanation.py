"""What `explain` answers, as data. Reports show it and decide nothing."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, computed_field, field_serializer
from typing_extensions import TypedDict

from loopbench.answers import Answer, AsJson
from loopbench.journal.account import Account
from loopbench.protocol.loop_graph import Source
from loopbench.races.answer import Check
from loopbench.speed.predict.played import Edit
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
TimeBasis = Literal["timed", "shortened", "seen", "predicted", "nothing"]
RaceCure = Literal["cured_by_one", "also_at_one"]  # whether parallel_iterations=1 ends a race
PRICED_AT = 16  # the parallel_iterations, and the least threads, at which a fix is priced
Speedups = dict[str, float]  # by parallel_iterations, over 1
CriticalPaths = tuple[tuple[int, ...], ...]  # the model's steps, for each entry to a loop


@dataclass(frozen=True)
class Link:
    """One line of the chain that holds a loop back."""

    source: Source | None
    """The line."""
    op: str
    """Its slowest op."""
    share: float
    """Its part of the loop's time at parallel_iterations=1, from 0 to 1; without a loop, of the
    time in ops."""
    says: str
    """What it does there, in words."""


@dataclass(frozen=True)
class Fix:
    advice: str
    """The edit to make."""
    over_written: float | None = None
    """The predicted speed-up over the program as written."""
    parallel_iterations: int | None = None
    """The value that this speed-up needs; null if the program's own does nearly as well."""
    threads: int | None = None
    """The inter-op threads that it needs; null if the program's own do nearly as well."""
    caveat: str | None = None
    """What to bear in mind about the speed-up."""
    conditional: bool = False
    """True if the gain is only a ceiling, as where the graph cannot show that the edit is
    possible."""
    # For the plot: its speed-up at PRICED_AT, over the program without it at 1.
    plotted: Annotated[float | None, Field(exclude=True)] = field(default=None, repr=False)
    # For the timeline: the change that `over_written` was predicted from.
    edit: Annotated[Edit | None, Field(exclude=True)] = field(
        default=None, repr=False, compare=False
    )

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


class LoopSetting(TypedDict):
    parallel_iterations: int
    """The value for this loop."""


@dataclass(frozen=True)
class LoopAnswer(AsJson):
    """Its speed-ups are those of the whole call, when only this loop's setting changes."""

    name: str
    """Its name in the graph, for `--scope`."""
    parent: str | None
    """The loop around it."""
    source: Source | None
    """The line that made it."""
    parallel_iterations: int
    """The program's own value."""
    cause: Cause
    """What holds this loop back, or `parallel` if its iterations overlap."""
    reason: str
    """A sentence on the cause."""
    blamed: Source | None = None
    """The line to change."""
    share: float | None = None
    """Its part of a call's time at parallel_iterations=1, with its inner loops, from 0 to 1."""
    iterations: int | None = None
    """Its length. For a long loop inside another, it is the mean over the times that it is
    entered."""
    chain_share: float | None = None
    """How much of its work waits for the iteration before: 0 if iterations can overlap fully, 1 if
    not at all."""
    chain: tuple[Link, ...] = ()
    """The work that waits from one iteration to the next."""
    cap: Cap | None = None
    """What limits its gain. `window` is the value of parallel_iterations."""
    fix: Fix | None = None
    """The edit and its predicted gain; null if none is possible and worth making."""
    predicted: Speedups = field(default_factory=dict)
    """The predicted speed-up of the whole call over 1, by parallel_iterations, when only this loop
    is changed."""
    measured: Speedups = field(default_factory=dict)
    """The same, as measured."""
    vague: tuple[str, ...] = ()
    """The keys of `measured` that are too noisy to quote."""
    recommended: int = 1
    """The setting for this loop."""
    gradients: tuple[str, ...] = ()
    """The loops that compute its gradient, which this answer stands for too."""
    computes: bool = False
    """Whether most of its time is in TensorFlow's ops, and not in Python or in waiting."""
    # For the pictures: the chain that the cause names, and the busy cores that its reason gives.
    paths: Annotated[CriticalPaths, Field(exclude=True)] = field(default=(), repr=False)
    busy_cores: Annotated[float | None, Field(exclude=True)] = field(default=None, repr=False)

    @computed_field
    @property
    def line(self) -> int | None:
        """The number of the line of `blamed`."""
        return (self.blamed.line or None) if self.blamed else None

    @field_serializer("recommended")
    def _as_setting(self, value: int) -> LoopSetting:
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
    """The value that the loops in scope are given."""
    threads: int
    """The inter-op threads."""
    seconds: float | None = None
    """The time of a call, as measured."""
    speedup: float | None = None
    """The speed-up over parallel_iterations=1."""
    vague: bool = field(default=False, kw_only=True)
    """Whether the speed-up is too noisy to quote."""

    @property
    def quotable(self) -> float | None:
        return None if self.vague else self.speedup


@dataclass(frozen=True)
class Recommendation(Setting):
    confirmed: bool = False
    """Whether fresh processes confirmed it after it was chosen; false if the times were too noisy
    or too few, or nothing was timed."""
    peak_bytes: int | None = None
    """The most tensor memory that was held, in a fresh process."""
    over_written: float | None = None
    """The speed-up over the program as written; predicted, if it was not measured."""
    as_written: bool = False
    """True if nothing is to change. The setting is then the highest of the program's own."""


@dataclass(frozen=True)
class AsWritten:
    """The program with its own settings."""

    seconds: float | None
    """The time of a call; for `tune`, of what `per` says."""
    parallel_iterations: int | None
    """The program's own value; null unless its loops share one."""
    threads: int
    """Its inter-op threads."""
    intra_threads: int
    """Its intra-op threads."""
    basis: TimeBasis = "timed"
    """Where `seconds` comes from. `timed`: measured like every other setting. `shortened`: measured
    on a shortened copy, and scaled up. `seen`: a call made for another purpose, such as the
    script's own. `predicted`: simulated. `nothing`: it is null."""


@dataclass(frozen=True)
class KeptForGradient:
    """What a call's loops keep of all their iterations, until the gradient has used it."""

    bytes: int
    """How much the loops keep of all their iterations."""
    source: Source | None
    """The line that makes most of it."""
    source_bytes: int
    """How much that line makes."""


@dataclass(frozen=True)
class Basis:
    """How much of the call the figures rest on."""

    timed: Literal["whole", "shortened", "nothing"]
    """Whether the `whole` call was timed, a `shortened` copy whose times were scaled up, or
    `nothing`."""
    timed_iterations: int | None = None
    """The length of that shortened copy."""
    traced_iterations: int | None = None
    """How many of each loop's first iterations were traced; null if all were."""
    says: str = ""
    """The same in words; empty for a call that was taken whole."""


@dataclass(frozen=True)
class Subject:
    """The line that an answer is about, where it blames none."""

    source: Source
    says: str


@dataclass(frozen=True, kw_only=True)
class Explanation(Answer):
    program: str
    """What was explained."""
    run: Path
    """The run's folder."""
    cause: Cause
    """What holds the program back, or `parallel` if the iterations of its loop overlap."""
    line: int | None
    """The number of the line to change; null if there is none, as in an exported model."""
    blamed: Source | None
    """That line, with its file and text."""
    reason: str
    """A sentence on the cause."""
    fix: Fix | None
    """The edit and its predicted gain; null if none is possible and worth making, and `reason` then
    says why."""
    cap: Cap | None = None
    """What limits the gain of a `parallel` loop, at the highest setting of `measured`. `window` is
    the value of parallel_iterations."""
    threads: int
    """The inter-op threads at which `predicted` and `measured` hold."""
    predicted: Speedups
    """The predicted speed-up over 1, by parallel_iterations, as in {"16": 5.7}."""
    measured: Speedups = field(default_factory=dict)
    """The same, as measured."""
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """`measured`, with its intervals."""
    recommended: Recommendation
    """The setting to use."""
    account: Account | None = None
    """Where the time of the real run went; null for a program that is a single call."""
    lines: tuple[Link, ...] = ()
    """For `no_loop`: where the time in ops goes, by line."""
    loops: tuple[LoopAnswer, ...] = ()
    """The answer for each loop. A forward loop and its gradients count as one."""
    settings: tuple[Setting, ...] = ()
    """Every setting that was timed, with any thread count."""
    peak_bytes: dict[str, int] = field(default_factory=dict)
    """The most tensor memory, by parallel_iterations; empty if only a shortened copy was
    measured."""
    bytes_per_iteration: float | None = None
    """How much the memory grows for each further iteration that is under way."""
    kept_for_gradient: KeptForGradient | None = None
    """The tensors that loops keep until their gradient has used them; null if there are none."""
    check: Check | None = None
    """The answer of `check`, at the highest setting."""
    race: str | None = None
    """A warning, if the setting changes the result."""
    summary: str
    """The first line of the answer: the time as written, and what to do."""
    next_steps: tuple[str, ...] = ()
    """The sentences that say how to act on it."""
    remarks: tuple[str, ...] = ()
    """What else is worth knowing."""
    warnings: tuple[str, ...] = ()
    """Reasons for doubt."""
    problems: tuple[str, ...] = ()
    """A sentence on each job that failed."""
    own_fault: bool = False
    """Whether one of `problems` is a failure of loopbench itself."""
    as_written: AsWritten | None = None
    """The program with its own settings, and its time."""
    basis: Basis | None = None
    """How much of a long call the figures rest on."""
    subject: Annotated[Subject | None, Field(exclude=True)] = field(default=None, repr=False)

    @property
    def marked(self) -> Source | None:
        """The one line that a reader is pointed to."""
        return self.blamed or (self.subject.source if self.subject else None)
