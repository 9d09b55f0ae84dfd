"""The answer of `check`. It holds types, from which `words` makes its sentences."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, computed_field

from loopbench.answers import Answer, AsJson
from loopbench.graph.effects import StateKind
from loopbench.graph.touches import Unvouched
from loopbench.pipelines.result import Cause, CauseName, FirstCause, PipelineResult
from loopbench.protocol.evidence import NamedGap
from loopbench.protocol.loop_graph import Source
from loopbench.races import words
from loopbench.races.script.answer import Finding, ScriptRuns, WhyItVaries, finding_at
from loopbench.races.script.parting import FirstDifference

RaceVerdict = Literal["cannot_vary", "varies", "not_seen", "mismatched"]  # the last is a pipeline's
GroundKind = Literal[
    # Why the result varies
    "schedule",
    "rounding",
    "random_stream",
    "unforced",
    # Why it cannot vary
    "compiled",
    "eager",
    "no_conflicts",
    "all_ordered",
    "only_callbacks",
    # What a proof assumes
    "steady_kernels",
    "whole_ops",  # only in a stored answer, whose release looked at no kernel
    "same_dependencies",
    "marked_pure",
    "tame_callbacks",
    "steady_feed",
    "no_threads",
    "nothing_outside",
    "one_call",
    # Why nothing was tried
    "pipeline",
    "eager_caller",
    "eager_unrecorded",
    "too_long",
    "needs_all_iterations",
    "unmodelled",
    "unvouched",
    "nothing_to_swap",
    # What was tried, and what it leaves in doubt
    "swapped",  # numbers: the pairs of steps that were swapped, and those that can be
    "unrepeatable",
    "stalled",  # numbers: the orders that stalled
    "serial_raised",
    "no_proof",
    "later_branches",
    "other_branches",
    "unlocked",
    "agreed_unforced",
    "shortened",  # numbers: the iterations of the whole call's longest loop
    # What leaves a whole program in doubt
    "left_out",  # the message says why
    "further_traces",  # numbers: how many the function has
    "further_calls",  # numbers: how many were recorded
    "stopped",
    "unfinished",
    "not_rerun",
    "refused",
    "stray_difference",
    "unseeded_draw",
    "changing_seed",
    "hidden_prints",
    "read_ahead",
    "ordered_set",
    "threaded_op",
    "python_threads",
    "unproved_pipeline",
    # The others
    "symptoms",  # of the pipeline that decided the verdict
    "message",  # nothing is known but a message, such as an exception's
]


@dataclass(frozen=True)
class Ground:
    """One fact that a verdict rests on."""

    kind: GroundKind
    places: str = ""  # the lines that it is about, as in `shop.py:20, 21`
    numbers: tuple[int, ...] = ()
    message: str = ""  # of the exception, if one was raised


@dataclass(frozen=True)
class Culprits:
    """What the fix of a race has to know of its ops."""

    stateless: tuple[str, ...] = ()  # the functions that can replace its random ops
    callback: bool = False  # one of them runs Python
    wrongly_pure: bool = False  # stateful=False is all that lets such a callback race


@dataclass(frozen=True)
class RaceFinding:
    """Two steps whose order decides the outcome. Each pair has an entry for each witness."""

    state: StateKind
    places: tuple[Source, ...]
    swapped: tuple[str, str]  # the two steps, as an order spells them
    witness: tuple[str, str]
    results: tuple[Any, Any]
    variables: tuple[dict[str, Any], dict[str, Any]]  # those that end differently
    errors: tuple[str | None, str | None]
    overlapping: bool  # no order shows it: the two steps have to run at the same time
    rounding_only: bool
    also_at_one: bool  # parallel_iterations=1 would leave the two unordered
    culprits: Annotated[Culprits, Field(exclude=True)]
    loops: Annotated[tuple[str, ...], Field(exclude=True)] = ()  # around either step

    @computed_field
    @property
    def fix(self) -> str:
        return words.fix(self)


@dataclass(frozen=True)
class Unforced:
    """How two calls from one state differed, with nothing forced."""

    op: Unvouched  # the likeliest cause
    gap: NamedGap
    is_sure: bool  # the call has no Python and no unknown op, which could also be the cause


@dataclass(frozen=True)
class PipelineCheck(AsJson):
    """The answer for one of a program's input pipelines."""

    flattened = ("result", "first_cause")

    name: str | None  # None unless it was recorded
    source: Source | None  # the line of its last stage
    result: PipelineResult | None
    error: str | None = None  # why there is no result

    @property
    def causes(self) -> tuple[Cause, ...]:
        return self.result.causes if self.result else ()

    @computed_field
    @property
    def verdict(self) -> RaceVerdict:
        """A pipeline's threads cannot be forced into an order, so nothing is ever proved."""
        if any(cause.race and cause.seen for cause in self.causes):
            return "varies"
        came_apart = self.result and self.result.paired is False
        return "mismatched" if came_apart or self.leaks else "not_seen"

    @property
    def leaks(self) -> bool:
        return bool(self.result and self.result.leaked)

    @computed_field
    @property
    def first_cause(self) -> FirstCause[CauseName]:
        return FirstCause.among(self.causes)


@dataclass(frozen=True)
class Check(Answer):
    """The fields up to `contested` are for one call: of several, that with the gravest answer."""

    flattened = ("first_cause",)

    verdict: RaceVerdict
    grounds: Annotated[tuple[Ground, ...], Field(exclude=True)]
    assumed: Annotated[tuple[Ground, ...], Field(exclude=True)] = ()
    races: tuple[RaceFinding, ...] = ()
    orders_tried: int = 0
    program: str = ""
    parallel_iterations: int | None = None  # None for the program's own
    replay_arguments: tuple[str, ...] = ()  # for `loopbench replay`, less --order
    unvouched: tuple[Unvouched, ...] = ()  # the ops that rule out a proof
    iterations: int | None = None  # if orders were forced on a copy whose loops stop after these
    unforced: Unforced | None = None
    contested: Annotated[tuple[Source, ...], Field(exclude=True)] = ()  # lines that share state
    pipelines: tuple[PipelineCheck, ...] = ()
    of_loops: RaceVerdict | None = None  # of that call, where `verdict` is for more than it
    other_calls: tuple["Check", ...] = ()
    runs: ScriptRuns | None = None  # of a script that was checked as a whole
    doubts: Annotated[tuple[Ground, ...], Field(exclude=True)] = ()  # beyond those of its calls

    @property
    def calls(self) -> tuple["Check", ...]:
        """The answer for each call by itself."""
        if not self.of_loops:
            return () if self.runs or self.pipelines else (self,)
        alone = dataclasses.replace(
            self,
            verdict=self.of_loops,
            of_loops=None,
            pipelines=(),
            other_calls=(),
            runs=None,
            doubts=(),
        )
        return alone, *self.other_calls

    @computed_field
    @property
    def covered(self) -> str:
        return words.covered(self)

    @computed_field
    @property
    def diff(self) -> str | None:
        return self.runs.diff if self.runs else None

    @computed_field
    @property
    def first_difference(self) -> FirstDifference | None:
        return self.runs.first_difference if self.runs else None

    @computed_field
    @property
    def reason(self) -> str:
        return words.reason(self)

    @computed_field
    @property
    def assumptions(self) -> tuple[str, ...]:
        others = self.other_calls if self.verdict == "cannot_vary" else ()
        assumed = (ground for check in (self, *others) for ground in check.assumed)
        return tuple(dict.fromkeys(words.ground(ground, self) for ground in assumed))

    @computed_field
    @property
    def lines(self) -> list[int]:
        races = (race for check in (self, *self.other_calls) for race in check.races)
        racing = {place.line for race in races for place in race.places}
        racing |= {found.line or 0 for found in self.findings}
        faulty = {
            cause.line or 0
            for cause in self._causes
            if cause.seen and (cause.race or cause.symptom == "mismatched")
        }
        return sorted((racing | faulty) - {0})

    @computed_field
    @property
    def witness(self) -> list[str] | None:
        return list(self.races[0].witness) if self.races else None

    @computed_field
    @property
    def results(self) -> list[Any] | None:
        return list(self.races[0].results) if self.races else None

    @computed_field
    @property
    def first_cause(self) -> FirstCause[WhyItVaries]:
        if findings := self.findings:
            first = findings[0]
            confirmed = first.of_pipeline.confirmed if first.of_pipeline else None
            if self.runs:
                confirmed = self.runs.confirmed if self.diff else bool(confirmed)
            return FirstCause(first.cause, first.line, first.fix, confirmed)
        if self.races:
            places = self.races[0].places
            return FirstCause("race", places[0].line if places else None, self.races[0].fix)
        return FirstCause.among(self._causes)

    @property
    def cause(self) -> WhyItVaries | None:
        return self.first_cause.cause

    @property
    def line(self) -> int | None:
        return self.first_cause.line

    @property
    def confirmed(self) -> bool | None:
        return self.first_cause.confirmed

    @property
    def findings(self) -> tuple[Finding, ...]:
        if self.runs:
            return self.runs.causes
        found = self.unforced
        return (finding_at(found.op, is_likely=not found.is_sure),) if found else ()

    @property
    def _causes(self) -> tuple[Cause, ...]:
        """Those of the pipelines that decided the verdict come first."""
        ranked = sorted(self.pipelines, key=lambda pipeline: pipeline.verdict != self.verdict)
        return tuple(cause for pipeline in ranked for cause in pipeline.causes)


def as_stored(check: Check) -> dict[str, Any]:
    """What a run keeps: the fields, without the sentences that are made from them."""
    return dataclasses.asdict(check)


def read_check(data: dict[str, Any]) -> Check:
    return TypeAdapter(Check).validate_python(data)
