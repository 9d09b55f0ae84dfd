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
    """Which cause it is."""
    symptom: Symptom
    """What it does to the samples. `differs` is for batches that vary in a way that cannot be
    told."""
    source: Source | None
    """The line to change."""
    seen: bool
    """False if the graph allows the symptom, and no reading showed it."""
    confirmed: bool
    """Whether reading a changed copy of the pipeline confirmed it."""
    race: bool
    """Whether it depends on which thread is first."""
    why: str
    """How it comes about."""
    evidence: str
    """What was seen."""
    fix: str
    """What to change."""
    stage: Source | None = None
    """The stage's own line, where `source` is that of something else."""
    loops: tuple[Source, ...] = ()
    """For `loop_in_map`: the loops around the ops that race, the outermost first."""

    @computed_field
    @property
    def line(self) -> int | None:
        """The number of the line of `source`."""
        return (self.source and self.source.line) or None


@dataclass(frozen=True)
class FirstCause(Generic[Name]):
    """The cause to mend first, as the JSON leads with it."""

    cause: Name | None = None
    """The cause to mend first; null if there is none."""
    line: int | None = None
    """The number of the line of that cause."""
    fix: str | None = None
    """What to change for that cause."""
    confirmed: bool | None = None
    """For a script: whether `diff` cures every cause, so that two runs with it agree. For a
    pipeline by itself: whether a changed copy confirmed the cause. Otherwise null."""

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
    """The samples that arrived; an element of an unbatched pipeline is one sample. This count and
    the others are those of the worst reading."""
    max_displacement: int | None
    """The furthest that a sample arrived from its place in the source; 0 is source order."""
    late: int | None
    """The samples that missed their own batch, including those still on their way at a stop."""
    changed: int | None
    """The samples whose value differed from one reading to another."""
    duplicated: int | None
    """The arrivals beyond what the source holds. A second epoch is not a duplicate."""
    lost: int | None
    """The samples of the source that never arrived."""
    loss: Annotated[Loss | None, Field(serialization_alias="lost_reason")]
    """How they were lost, as by a dropped last batch."""
    distinct_orders: int | None
    """How many different orders there were among the readings."""
    repeatable: bool | None
    """False if two readings differed; true if all agreed and the graph shows no race; else null."""
    paired: bool | None
    """Whether the tensors of each sample stayed together; null for a single tensor, or where values
    change."""
    samples_per_s: float | None
    """The median over the readings, start-up included."""
    stopped_at: int | None
    """The batches that were read, if the pipeline had not ended."""
    drains: int
    """How many readings were kept."""
    # For each drain, the source position of each sample that arrived.
    arrivals: Annotated[tuple[tuple[int, ...], ...] | None, Field(exclude=True)]
    # The numbers of threads and of parallel calls that its racing stages have.
    widths: Annotated[frozenset[int], Field(exclude=True)]
    remarks: Annotated[tuple[Remark, ...], Field(serialization_alias="notes")] = ()
    """What to bear in mind, such as why a count is null."""
    causes: tuple[Cause, ...] = ()
    """Every cause that was found, with the one to mend first in the lead."""
    next_pass: NextPass | None = None
    """How a second pass over one dataset compares with the first, races and random ops aside; null
    unless a Dataset shuffles or runs Python."""
    held_out: int | None = None
    """The samples in the smaller part of a split; null without a split."""
    leaked: int | None = None
    """How many of `held_out` the other part delivered too; null if that is not known."""
    leaked_is_estimate: bool = False
    """Whether the script may have used more or fewer of them than `leaked`: a graph read only
    some of a pass, or a stage such as `repeat` or `interleave` follows the split."""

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
