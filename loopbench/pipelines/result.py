"""The answer for one setting of an input pipeline."""

from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field, computed_field, field_serializer

from loopbench.answers import AsJson
from loopbench.pipelines import words
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.pipeline import DrainNoteKind, Hazard, NextPass, UnreferencedKind

# The gravest comes first. "differs" is for batches that vary in a way that cannot be told.
Symptom = Literal["mismatched", "duplicated", "changed", "reordered", "lost", "differs"]
CauseName = Literal[
    "leaky_split",
    "separate_fetches",
    "two_producers",
    "shared_producer",
    "shuffle_before_zip",
    "producer_per_thread",
    "shared_random",
    "shared_state",
    "loop_in_map",
    "enqueue_threads",
    "parallel_map",
    "parallel_interleave",
    "parallel_batch",
    "shuffle_queue",
    "snapshot",
    "unknown",
    "shuffled_predict",
    "dropped_batch",
    "python_random",
    "unseeded_random",
    "unseeded_shuffle",
    "shuffle",
]
Name = TypeVar("Name", bound=str, covariant=True)  # a whole program has more causes than these
RemarkKind = Literal[
    # Why source positions are unknown, although there is a sequential copy
    "unrecognised",
    "separate_fetches",
    "selects",
    "own_data",
    "all_equal",
    "duplicates_alike",
    # What the counts mean
    "frozen",
    "lower_bound",
    "came_apart",  # numbers: the tensor whose positions are given
    "depends_on_place",  # numbers: the same
    "uneven",  # numbers: the fewest and the most samples of a reading
    "stopped",  # numbers: the batches that were read
    "duplicates_unknown",
    "losses_unknown",
    # Why readings that agree do not show that the order repeats. Numbers: how many agreed.
    "one_reading",
    "hazard",
    "shuffle_queue",
    "few_samples",
]


@dataclass(frozen=True)
class Remark:
    """Something to bear in mind about a result."""

    kind: RemarkKind | DrainNoteKind | UnreferencedKind
    numbers: tuple[int, ...] = ()
    error: str | None = None
    hazard: Hazard | None = None


@dataclass(frozen=True)
class Loss:
    """How samples of the source failed to arrive."""

    dropped: tuple[int, ...] = ()  # the sizes of the last batches, if dropping them explains it all
    batch_size: int | None = None


@dataclass(frozen=True)
class Cause:
    name: CauseName
    symptom: Symptom
    source: Source | None
    seen: bool  # False if the graph allows the symptom and no drain had it
    confirmed: bool  # by draining a changed copy
    race: bool  # it depends on which thread is first
    why: str
    evidence: str
    fix: str
    stage: Source | None = None  # the line of the stage, where `source` is that of something else
    loops: tuple[Source, ...] = ()  # those around the ops that race, the outermost first

    @computed_field
    @property
    def line(self) -> int | None:
        return (self.source and self.source.line) or None


@dataclass(frozen=True)
class FirstCause(Generic[Name]):
    """The cause to mend first, as the JSON leads with it."""

    cause: Name | None = None
    line: int | None = None
    fix: str | None = None
    confirmed: bool | None = None

    @staticmethod
    def among(causes: tuple[Cause, ...]) -> "FirstCause[CauseName]":
        if not causes:
            return FirstCause()
        first = causes[0]
        return FirstCause(first.name, first.line, first.fix, first.confirmed)


@dataclass(frozen=True)
class PipelineResult(AsJson):
    """One setting's drains. A count is that of the worst drain; None means unknown."""

    flattened = ("first_cause",)

    delivered: int
    max_displacement: int | None
    late: int | None  # samples that missed the batch that they were due in
    changed: int | None  # samples whose values differed between drains
    duplicated: int | None
    lost: int | None
    loss: Annotated[Loss | None, Field(serialization_alias="lost_reason")]
    distinct_orders: int | None
    repeatable: bool | None
    paired: bool | None
    samples_per_s: float | None
    stopped_at: int | None  # batches, if the pipeline had not ended
    drains: int
    # For each drain, the source position of each sample that arrived.
    arrivals: Annotated[tuple[tuple[int, ...], ...] | None, Field(exclude=True)]
    # The numbers of threads and of parallel calls that its racing stages have.
    widths: Annotated[frozenset[int], Field(exclude=True)]
    remarks: Annotated[tuple[Remark, ...], Field(serialization_alias="notes")] = ()
    causes: tuple[Cause, ...] = ()  # the one to mend first leads
    next_pass: NextPass | None = None
    held_out: int | None = None  # the samples of the smaller part of a split
    leaked: int | None = None  # those of them that its other part delivers too

    @property
    def lost_reason(self) -> str | None:
        return words.loss(self.loss) if self.loss else None

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(map(words.remark, self.remarks))

    @computed_field
    @property
    def first_cause(self) -> FirstCause[CauseName]:
        return FirstCause.among(self.causes)

    @field_serializer("loss")
    def _loss_in_words(self, _: object) -> str | None:
        return self.lost_reason

    @field_serializer("remarks")
    def _remarks_in_words(self, _: object) -> tuple[str, ...]:
        return self.notes
