"""The answer of `check`. It holds types, from which `words` makes its sentences."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, computed_field

from loopbench.answers import Answer, AsJson
from loopbench.graph.effects import StateKind
from loopbench.graph.touches import Unvouched
from loopbench.pipelines.result import Cause, FirstCause, PipelineResult
from loopbench.protocol.loop_graph import Source
from loopbench.races import words

RaceVerdict = Literal["cannot_vary", "varies", "not_seen", "mismatched"]  # the last is a pipeline's
GroundKind = Literal[
    # Why the result varies
    "schedule",
    "rounding",
    "random_stream",
    # Why it cannot vary
    "compiled",
    "eager",
    "no_conflicts",
    "all_ordered",
    "only_callbacks",
    # What a proof assumes
    "whole_ops",
    "same_dependencies",
    "marked_pure",
    "tame_callbacks",
    "steady_feed",
    "no_threads",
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
    "shortened",  # numbers: the iterations of the whole call's longest loop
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

    @computed_field
    @property
    def fix(self) -> str:
        return words.fix(self)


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
        return "mismatched" if self.result and self.result.paired is False else "not_seen"

    @computed_field
    @property
    def first_cause(self) -> FirstCause:
        return FirstCause.among(self.causes)


@dataclass(frozen=True)
class Check(Answer):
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
    pipelines: tuple[PipelineCheck, ...] = ()
    of_loops: RaceVerdict | None = None  # beside `pipelines`; None if the program has no loop

    @computed_field
    @property
    def reason(self) -> str:
        return " ".join(words.ground(ground, self) for ground in self.grounds)

    @computed_field
    @property
    def assumptions(self) -> tuple[str, ...]:
        return tuple(words.ground(ground, self) for ground in self.assumed)

    @computed_field
    @property
    def lines(self) -> list[int]:
        racing = {place.line for race in self.races for place in race.places}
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
    def first_cause(self) -> FirstCause | None:
        return FirstCause.among(self._causes) if self.pipelines else None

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
