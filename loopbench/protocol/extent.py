"""How long a call is, as its first run showed. All later jobs are planned from this."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

OWN_OPS = "loopbench_length"  # in the name of each op that counts iterations or ends a loop early


def op_key(path: str) -> str:
    """The same for an op in every copy of a program. Inlining numbers its parts anew in each."""
    return re.sub(r"/_\d+", "", path)


@dataclass(frozen=True)
class Trips:
    """One loop in one call. A loop inside another is entered many times."""

    iterations: float  # of all entries together
    entries: float
    ops: int  # in an iteration, roughly, without those of inner loops
    parent: str | None = None

    @property
    def mean(self) -> float:
        return self.iterations / self.entries if self.entries else 0.0


class Passed(NamedTuple):
    """How many iterations of a loop had begun when a slice began, and when it ended."""

    before: float
    after: float


@dataclass(frozen=True)
class Slice:
    """A short stretch of the call, as the profiler saw it."""

    wall_s: float
    cpu_s: float
    loops: dict[str, Passed]
    seconds: dict[str, float]  # of each loop's ops that were ever costly, by its `op_key`
    runs: dict[str, int]  # of the same ops


@dataclass(frozen=True)
class Extent:
    """One call of the program with its own settings."""

    seconds: float  # with the time that TensorFlow takes to prepare a first call
    looping_s: float  # from the first iteration of any loop to the last
    threads: int
    loops: dict[str, Trips] = field(default_factory=dict)
    slices: list[Slice] = field(default_factory=list)


@dataclass(frozen=True)
class Cut:
    """Says that a copy's loops were made to stop early."""

    iterations: int  # the most that any entry to any loop runs
    error: str | None = None  # if what follows the loops then raised
