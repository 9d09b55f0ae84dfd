"""What is learnt of an input pipeline: its stages, and what it and its copies delivered."""

from dataclasses import dataclass, field
from typing import Literal

from loopbench.protocol.loop_graph import Source

StageKind = Literal[
    "threads",  # several threads fill one queue
    "map",  # these three make several calls at once
    "interleave",
    "batch",
    "loop",  # in a dataset's function; its iterations overlap, and share state
    "shuffle",
    "shuffle_queue",
    "snapshot",
    "random",  # all the random ops that have no seed
    "last_batch",  # drops a batch that is not full
    "fetches",  # the parts of a sample are fetched in separate calls
    "takes",  # they come from separate dequeue or get_next ops
    "shared_producer",  # the threads of several queues take turns at one source
]
KeptPipelines = Literal["none", "if_no_loop", "all"]  # which of them a recording holds
SharedKind = Literal["random", "variable", "python"]
# How a second pass over one dataset compares with the first
NextPass = Literal["same", "reordered", "different"]
DrainNoteKind = Literal[
    "unbatched",
    "other_batch_size",  # numbers: the rows of the first batch, and the stated batch size
    "tensors_left_out",  # numbers: how many have no row for each sample, and how many there are
    "digests_timed",  # the rate includes the time taken to digest batches
    "new_data",  # each build of the pipeline makes different data
    "given_seed",  # they agree only with loopbench's seed for Python and NumPy; numbers: how many
    "missing_seed",  # they agree, but share what the script drew without a seed; numbers: how many
    "stages_untried",  # the time ran out before every suspect had its trial
    "delayed",  # a race in a loop showed once its ops were held up
]
UnreferencedKind = Literal[
    "irregular",  # two sequential copies differed, though all TensorFlow's ops had seeds
    "no_time",
    "shared_producer",
    "copy_failed",
]


@dataclass(frozen=True)
class Shared:
    """State that the calls or threads of a stage all use."""

    kind: SharedKind
    source: Source | None


@dataclass(frozen=True)
class Stage:
    """A part of a pipeline that can keep it from delivering its source as it stands."""

    kind: StageKind
    source: Source | None
    width: int | None = None  # its threads, calls or fetches; None if TensorFlow decides
    overtakes: bool = False  # one of its calls or threads can pass another
    seeded: bool = True
    shares: Shared | None = None
    others: tuple[Source | None, ...] = ()  # a thread's producers, each fetch, or each loop
    before_join: bool = False  # what it delivers is later put beside the samples of another source
    reshuffles: bool = False  # a shuffle gives each pass another order, and no cache follows it

    @property
    def reorders(self) -> bool:
        return (
            self.overtakes or self.divides or self.kind in ("shuffle", "shuffle_queue", "snapshot")
        )

    @property
    def can_mismatch(self) -> bool:
        return self.divides or (self.reorders and (self.before_join or len(self.others) > 1))

    @property
    def divides(self) -> bool:
        """Whether it takes each part of what should be one sample from another sample."""
        return self.kind in ("fetches", "takes")


@dataclass(frozen=True)
class Hazard:
    """A way in which the schedule could change what a pipeline delivers."""

    kind: Literal["threads", "shared_producer", "overtakes", "shares", "loop", "unread_graph"]
    stage: StageKind | None = None  # of a parallel tf.data stage, if it is known
    threads: int | None = None  # that fill one queue


@dataclass
class Traits:
    """What a pipeline's graph says of it."""

    batched: bool = False
    batch_size: int | None = None
    drops_remainder: bool = False
    shuffles: bool = False
    selects: bool = False  # takes or skips by position, so another order selects other samples
    random: bool = False  # draws random numbers for something other than a shuffle
    producers: int = 1  # the most different enqueue ops that fill one queue
    least_held_back: int | None = None  # the smallest min_after_dequeue of a shuffle queue
    hazards: list[Hazard] = field(default_factory=list)
    stages: list[Stage] | None = None  # None if they could not be read
    python: Shared | None = None  # the first of its Python callbacks and generators
    state: Shared | None = None  # the first of its random ops, or else of its changing variables
    stateful: bool = False  # a sample's value can depend on which samples went before it
    chooses_at_random: bool = False  # a filter or a loop depends on random ops or variables

    @property
    def can_mismatch(self) -> bool:
        return self.stages is None or any(stage.can_mismatch for stage in self.stages)

    @property
    def keeps_order(self) -> bool:
        """Whether the graph alone shows that the k-th sample out is the k-th of the source."""
        return not (
            self.stages is None
            or self.chooses_at_random
            or any(stage.reorders for stage in self.stages)
        )


@dataclass
class PipelineReading:
    """One pass over a pipeline."""

    columns: list[list[int]] = field(default_factory=list)  # a tensor's value in each sample
    batches: list[int] = field(default_factory=list)  # their sizes
    ended: bool = False  # with the data, not at a limit
    seconds: float = 0.0

    def agrees_with(self, other: "PipelineReading") -> bool:
        """Whether both gave the same samples for as long as both lasted."""
        shared = min(sum(self.batches), sum(other.batches))
        if not shared:
            return self.batches == other.batches
        return [c[:shared] for c in self.columns] == [c[:shared] for c in other.columns]


@dataclass
class Reference:
    """What a copy of the pipeline delivered once it was made sequential."""

    readings: list[PipelineReading]  # one for each producer that has data of its own
    complete: bool  # no last batch was dropped from it

    def agrees_with(self, other: "Reference") -> bool:
        return len(self.readings) == len(other.readings) and all(
            map(PipelineReading.agrees_with, self.readings, other.readings)
        )


@dataclass(frozen=True)
class Unreferenced:
    """Why no sequential copy shows the source's order."""

    kind: UnreferencedKind
    error: str | None = None  # the name of the exception that the copy raised


@dataclass(frozen=True)
class DrainNote:
    """Something that came up while the pipeline was read."""

    kind: DrainNoteKind
    numbers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Prediction:
    """Keras's `predict` read the pipeline."""

    source: Source | None
    cured: bool = False  # two passes agreed in a copy without the shuffles


@dataclass
class Frozen:
    """Readings of a copy whose random ops give the same numbers at every call.

    Its samples can be recognised wherever they arrive, which randomly augmented ones cannot.
    """

    drains: list[PipelineReading]
    reference: Reference


@dataclass
class Trial:
    """Readings of a copy with one stage made sequential or, if `alone`, all the others."""

    stage: int  # its place in the traits
    alone: bool
    drains: list[PipelineReading] = field(default_factory=list)
    frozen: list[PipelineReading] = field(default_factory=list)
