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
    """The kind of state that is shared. `Python state` is all that the graph cannot see, files
    included."""
    places: tuple[Source, ...]
    """The lines of the ops that race."""
    swapped: tuple[str, str]
    """The two ops whose order matters, as an order spells them."""
    witness: tuple[str, str]
    """The two orders that show the race, for `replay --order`."""
    results: tuple[Any, Any]
    """What the call returned in each order."""
    variables: tuple[dict[str, Any], dict[str, Any]]
    """For each order, the variables that end differently."""
    errors: tuple[str | None, str | None]
    """What the call raised in each order."""
    overlapping: bool
    """True if no order shows the race, because the two ops must run at the same time."""
    rounding_only: bool
    """True if only floats differ, and either the ops only add to one variable or the values agree
    to 16 times the type's epsilon. A lost update never counts as rounding."""
    also_at_one: bool
    """True if parallel_iterations=1 is no cure."""
    culprits: Annotated[Culprits, Field(exclude=True)]
    loops: Annotated[tuple[str, ...], Field(exclude=True)] = ()  # around either step

    @computed_field
    @property
    def fix(self) -> str:
        """What to change."""
        return words.fix(self)


@dataclass(frozen=True)
class Unforced:
    """How two calls from one state differed, with nothing forced."""

    op: Unvouched
    """The op that is the likeliest cause."""
    gap: NamedGap
    """How the two outcomes differed."""
    is_sure: bool
    """Whether the call has no Python and no unknown op, which could also be the cause."""


@dataclass(frozen=True)
class PipelineCheck(AsJson):
    """The answer for one of a program's input pipelines."""

    flattened = ("result", "first_cause")

    name: str | None
    """Its name, for `--call`; null unless it was recorded."""
    source: Source | None
    """The line of its last stage."""
    result: PipelineResult | None
    """Absent if the pipeline could not be read."""
    error: str | None = None
    """Why the pipeline could not be read."""

    @property
    def causes(self) -> tuple[Cause, ...]:
        return self.result.causes if self.result else ()

    @computed_field
    @property
    def verdict(self) -> RaceVerdict:
        """`varies` if it was seen to depend on which thread is first. `mismatched` if parts of
        samples came apart, or a split leaks. Else `not_seen`, since a pipeline's threads cannot be
        forced into an order and so nothing is proved."""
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
    """`varies`: two runs, two forced orders or two calls from one state gave different outcomes.
    `mismatched`: a pipeline's samples come apart, or a split leaks. `cannot_vary`: the graph fixes
    the order wherever it could matter. `not_seen`: none of these was shown."""
    grounds: Annotated[tuple[Ground, ...], Field(exclude=True)]
    assumed: Annotated[tuple[Ground, ...], Field(exclude=True)] = ()
    races: tuple[RaceFinding, ...] = ()
    """Each race in one call: of several calls, that with the gravest answer."""
    orders_tried: int = 0
    """How many orders were forced on that call."""
    program: str = ""
    """What was checked."""
    parallel_iterations: int | None = None
    """The value that was checked; null for the program's own."""
    replay_arguments: tuple[str, ...] = ()
    """The target and flags to give `replay`, with an order of `witness`. In a stored run, the file
    is named without its folder."""
    unvouched: tuple[Unvouched, ...] = ()
    """The ops of that call that rule out a proof."""
    iterations: int | None = None
    """The length of the loops, if orders were forced on a shortened copy."""
    unforced: Unforced | None = None
    """How two calls from one state differed with nothing forced; null if none did."""
    has_untaken: Annotated[bool, Field(exclude=True)] = False  # more ops may race than `races` has
    contested: Annotated[tuple[Source, ...], Field(exclude=True)] = ()  # lines that share state
    pipelines: tuple[PipelineCheck, ...] = ()
    """The answer for each input pipeline."""
    of_loops: RaceVerdict | None = None
    """The verdict on the call that `races` is about, where `verdict` is for more than that call."""
    other_calls: tuple["Check", ...] = ()
    """The answer for each other call."""
    runs: ScriptRuns | None = None
    """What the runs of a script showed; null unless it was checked as a whole."""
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
        """What the verdict covers, in words."""
        return words.covered(self)

    @computed_field
    @property
    def diff(self) -> str | None:
        """The edit to a script that cures its causes, for `patch -p0`."""
        return self.runs.diff if self.runs else None

    @computed_field
    @property
    def first_difference(self) -> FirstDifference | None:
        """What differs first between two runs of a script."""
        return self.runs.first_difference if self.runs else None

    @computed_field
    @property
    def reason(self) -> str:
        """The grounds of the verdict: what was shown or tried, or why nothing was."""
        return words.reason(self)

    @computed_field
    @property
    def assumptions(self) -> tuple[str, ...]:
        """What a proof assumes."""
        others = self.other_calls if self.verdict == "cannot_vary" else ()
        assumed = (ground for check in (self, *others) for ground in check.assumed)
        return tuple(dict.fromkeys(words.ground(ground, self) for ground in assumed))

    @computed_field
    @property
    def lines(self) -> list[int]:
        """The numbers of the source lines of every cause."""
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
        """The two orders that show the first race; null if there is none."""
        return list(self.races[0].witness) if self.races else None

    @computed_field
    @property
    def results(self) -> list[Any] | None:
        """What the call returned in each of those orders."""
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
