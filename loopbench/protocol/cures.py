"""The edits that make a script give the same result in every run."""

from dataclasses import dataclass
from typing import Literal

from loopbench.protocol.evidence import BuiltLoop, Mode
from loopbench.protocol.free_runs import Generator
from loopbench.protocol.loop_graph import Source


@dataclass(frozen=True)
class GlobalSeed:
    generator: Generator
    in_graph_at: Source | None = None  # the line that draws, if it builds a TF1 graph
    library: str = "keras"  # or tf_keras


@dataclass(frozen=True)
class OwnSeed:
    """Gives a fixed seed to the call on this line that makes or seeds a generator."""

    source: Source
    was_none: bool = True  # as against a seed that changes


@dataclass(frozen=True)
class SerialLoops:
    """Sets parallel_iterations=1. The other fields are for a loop that a library builds."""

    loops: tuple[BuiltLoop, ...]
    beside: tuple[BuiltLoop, ...] = ()  # all the loops of their call
    mode: Mode | None = None
    called_at: Source | None = None


@dataclass(frozen=True)
class KeptOrder:
    """Has a stage of a dataset deliver its elements in order."""

    source: Source


@dataclass(frozen=True)
class SortedSet:
    source: Source
    column: int


@dataclass(frozen=True)
class SeededStream:
    """Has a random op draw from a tf.random.Generator, which XLA does respect."""

    source: Source


@dataclass(frozen=True)
class StackedSum:
    """Replaces tf.add_n with a reduction, whose order is fixed."""

    source: Source


@dataclass(frozen=True)
class Switch:
    """A setting of the whole process."""

    name: Literal["op_determinism", "one_intra_thread", "sums_as_written"]


Cure = (
    GlobalSeed | OwnSeed | SerialLoops | KeptOrder | SortedSet | SeededStream | StackedSum | Switch
)
