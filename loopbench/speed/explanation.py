"""What `explain` answers, as data. Reports show it and decide nothing."""

import dataclasses
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from loopbench.answers import Answer
from loopbench.protocol.loop_graph import Source
from loopbench.speed.predict.prediction import Cap
from loopbench.stats.speedup import Estimate, speedup_json
from loopbench.thresholds import WORTH_A_LEVER

Cause = Literal[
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
# "seen" is a call that was made for another purpose, such as the script's own.
TimeBasis = Literal["timed", "shortened", "seen", "predicted", "nothing"]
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
    predicted: float | None = None  # the speed-up once it is made, over the program as it is at 1
    parallel_iterations: int | None = None
    threads: int | None = None
    caveat: str | None = None  # what to bear in mind about `predicted`
    over_written: float | None = None  # the same speed-up, over the program as written
    conditional: bool = False  # the graph cannot show that it is possible; the gains are ceilings
    alone: float | None = None  # over the program as written, if it keeps its setting and its pool

    @property
    def is_sure(self) -> bool:
        """Whether the graph shows both that it is possible and what it gains."""
        return bool(self.over_written) and not self.conditional

    @property
    def needs_settings(self) -> bool:
        """Whether the setting and the pool of `over_written` are worth an edit of their own."""
        return (self.over_written or 0) > WORTH_A_LEVER * (self.alone or math.inf)

    @property
    def gain(self) -> float | None:
        """Over the program as written, with those settings only if it needs them."""
        return self.over_written if self.needs_settings else self.alone


@dataclass(frozen=True)
class LoopAnswer:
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

    @property
    def line(self) -> int | None:
        return (self.blamed.line or None) if self.blamed else None

    def to_json(self) -> dict[str, Any]:
        data = dataclasses.asdict(self)
        recommended = {"parallel_iterations": self.recommended}
        lists = {name: list(data[name]) for name in ("chain", "vague", "gradients")}
        return data | lists | {"line": self.line, "recommended": recommended}


@dataclass(frozen=True)
class Diagnosis:
    """The program's cause, which is that of the loop that decides, if one does."""

    cause: Cause
    reason: str
    blamed: Source | None = None
    fix: Fix | None = None
    loops: tuple[LoopAnswer, ...] = ()
    deciding: LoopAnswer | None = None
    merged: tuple[LoopAnswer, ...] = ()  # `loops`, each forward loop with its gradients as one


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
class Basis:
    """How much of the call the figures rest on."""

    timed: Literal["whole", "shortened", "nothing"]
    timed_iterations: int | None = None  # of the shortened copy
    traced_iterations: int | None = None  # if only each loop's first ones were traced
    says: str = ""  # empty for a call that was taken whole


@dataclass(frozen=True)
class Explanation(Answer):
    program: str
    run: Path
    cause: Cause
    line: int | None  # the one to change
    blamed: Source | None  # that line, with its file and text
    reason: str
    fix: Fix | None
    cap: Cap | None  # of a parallel loop at the widest setting of `measured`
    threads: int  # at which `predicted` and `measured` hold
    predicted: Speedups
    measured: Speedups
    estimates: dict[str, Estimate]  # `measured`, with its intervals
    recommended: Recommendation
    loops: tuple[LoopAnswer, ...]
    settings: tuple[Setting, ...]  # all that were timed, at any thread count
    peak_bytes: dict[str, int]
    bytes_per_iteration: float | None  # for each iteration in flight
    check: dict[str, Any] | None  # the answer of `check`, as JSON
    race: str | None  # a warning, if the setting changes the result
    summary: str  # the time as written, and what to do
    headline: str  # what the setting gains over 1
    advice: tuple[str, ...]  # what to set, in sentences: `next_steps`, and then remarks
    next_steps: tuple[str, ...]
    warnings: tuple[str, ...]
    problems: tuple[str, ...]  # jobs that failed
    own_fault: bool = False  # one of those was loopbench's doing
    as_written: AsWritten | None = None
    basis: Basis | None = None
    findings: tuple[LoopAnswer, ...] = ()  # `loops`, each forward loop with its gradients as one

    def to_json(self) -> dict[str, Any]:
        sentences = ("advice", "next_steps", "warnings", "problems")
        lists = {name: list(getattr(self, name)) for name in sentences}
        return dataclasses.asdict(self) | {
            "run": str(self.run),
            "estimates": {p: speedup_json(estimate) for p, estimate in self.estimates.items()},
            "loops": [loop.to_json() for loop in self.loops],
            "findings": [loop.to_json() for loop in self.findings],
            "settings": [dataclasses.asdict(setting) for setting in self.settings],
            **lists,
        }
