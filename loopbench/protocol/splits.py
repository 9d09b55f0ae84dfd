"""Datasets that were cut from one upstream by position, and what they were found to share."""

from dataclasses import dataclass, field
from typing import Literal

from loopbench.protocol.loop_graph import Source

StepKind = Literal[
    "take",  # numbers: the count
    "skip",  # the same
    "shard",  # how many there are, and which this is
    "batch",  # the size, and whether a short one is dropped
    "shuffle",  # the buffer's size, whether it reshuffles, and both seeds
    "cache",
]


@dataclass(frozen=True)
class SplitStep:
    """A stage whose effect on an element depends on its position alone."""

    kind: StepKind
    numbers: tuple[int, ...]
    before: int | None = None  # the step that it reads; None for the origin
    source: Source | None = None

    @property
    def reshuffles(self) -> bool:
        return self.kind == "shuffle" and bool(self.numbers[1])


@dataclass(frozen=True)
class Split:
    """A tree of steps on one dataset, its origin. A step is named by its place in `steps`."""

    steps: list[SplitStep]
    reads: list[int]  # the last step of each pass that the program began, in order
    pairs: list[tuple[int, int]]  # steps that cut out parts which should be disjoint
    # The last steps of passes that may have used more or fewer samples than they are made with.
    rough: list[int] = field(default_factory=list)
    # Pairs whose parts go on through unlike stages that can drop samples, and so may part them.
    sifted: list[tuple[int, int]] = field(default_factory=list)


def path_to(step: int | None, steps: list[SplitStep]) -> list[int]:
    """The steps from the origin up to this one."""
    return [] if step is None else [*path_to(steps[step].before, steps), step]


@dataclass(frozen=True)
class Overlap:
    """What two parts of a split share. The smaller one is taken to be held out."""

    held_out: Source | None
    trained: Source | None
    movers: tuple[Source | None, ...]  # the stages that can give them different orders
    by_shuffle: bool  # all of those are shuffles
    samples: int | None = None  # in one pass over the held-out part; None if it was not read
    leaked: int | None = None  # how many of them the other part delivered too
    cured: bool = False  # they shared nothing in a copy whose movers keep to one order
    is_estimate: bool = False  # of `leaked`
    is_sifted: bool = False  # later stages may drop what they share, so `leaked` is None
