"""What the runs of a script showed. It holds types, from which `words` makes its sentences."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, computed_field

from loopbench.graph.effects import StateKind, order_inside
from loopbench.graph.touches import Gap, Unvouched
from loopbench.pipelines.result import Cause, CauseName
from loopbench.protocol.free_runs import Generator
from loopbench.protocol.loop_graph import Source
from loopbench.races.script import words
from loopbench.races.script.parting import FirstDifference

WhyItVaries = Literal["race", "unseeded", "op_order", "hash_order", "outside", CauseName]
FindingKind = Literal[
    "generator",  # that has no seed
    "xla",  # a random op under it
    "seed",  # that differs between runs
    "race",
    "loop",  # that overlaps its iterations, and has no proof
    "first_ready",
    "dataset",  # the threads of one that a graph reads
    "read_ahead",  # a dataset reads a variable that the script changes
    "pipeline",  # a stage of one, as its own check has named it
    "threads",  # these two are inside one op
    "buffers",
    "set",
    "hash",  # of strings, somewhere else than in a set that was found
    "outside",
]
# The gaps in a proof that can make a result vary, in a way that no forced order shows
UNFORCEABLE: dict[Gap, FindingKind] = {
    "xla_random": "xla",
    "first_ready": "first_ready",
    "sloppy_dataset": "dataset",
    "dataset_threads": "dataset",
    "hidden_race": "race",
    "op_order": "threads",
}
_CAUSES: dict[FindingKind, WhyItVaries] = {
    "generator": "unseeded",
    "xla": "unseeded",
    "seed": "outside",
    "threads": "op_order",
    "buffers": "op_order",
    "set": "hash_order",
    "hash": "hash_order",
    "outside": "outside",
}


@dataclass(frozen=True)
class Finding:
    """One reason why the runs differ."""

    kind: Annotated[FindingKind, Field(exclude=True)]
    source: Source | None
    """The line of the cause."""
    generator: Generator | None = None
    """The random generator that it is about. With `_own`, the script made it, and it is not the
    library's global one."""
    op: str | None = None
    """The type of the op that it is about."""
    state: StateKind | None = None
    """For a race: the kind of state that its ops share."""
    of_pipeline: Annotated[Cause | None, Field(exclude=True)] = None
    is_cured: Annotated[bool, Field(serialization_alias="in_diff")] = False
    """Whether the diff has an edit for it."""
    is_likely: Annotated[bool, Field(exclude=True)] = False  # no experiment has singled it out

    @computed_field
    @property
    def cause(self) -> WhyItVaries:
        """Where the difference comes from. `unseeded`: a generator with no seed. `race`: the order
        of ops. `op_order`: the order of a sum inside one op. `hash_order`: the order of a set of
        strings. `outside`: the clock, a file or anything else. The others are a pipeline's."""
        if self.of_pipeline and not self.of_pipeline.loops:
            return self.of_pipeline.name
        return _CAUSES.get(self.kind, "race")

    @computed_field
    @property
    def line(self) -> int | None:
        """The number of the line of `source`."""
        return (self.source and self.source.line) or None

    @computed_field
    @property
    def why(self) -> str:
        """How it comes about."""
        return words.why(self)

    @computed_field
    @property
    def fix(self) -> str:
        """What to change."""
        return words.fix(self)


def finding_at(op: Unvouched, is_likely: bool = False) -> Finding:
    """Takes one whose gap is among UNFORCEABLE."""
    is_sum = op.gap == "op_order" and order_inside(op.op) == "buffers"
    kind = "buffers" if is_sum else UNFORCEABLE[op.gap]
    return Finding(kind, op.source, op=op.op, is_likely=is_likely)


@dataclass(frozen=True)
class StepCost:
    """The seconds that a step took, in each run."""

    written: tuple[float, ...]
    """The seconds of a step, in each run as written."""
    patched: tuple[float, ...]
    """The same in each run with the diff."""


@dataclass(frozen=True)
class ScriptRuns:
    runs: int
    """How often the script was run as written; 0 if it could not be run again."""
    calls: int = 0
    """How many calls were compared."""
    stopped: bool = False
    """Whether the runs were stopped before the script's end."""
    first_difference: FirstDifference | None = None
    """What differs first between two runs."""
    last_difference: FirstDifference | None = None
    """The last difference among the results that have a size."""
    causes: tuple[Finding, ...] = ()
    """Every reason why the runs differ."""
    diff: str | None = None
    """The edit that cures them, for `patch -p0`."""
    diff_folder: str | None = None
    """The name of the folder in which to apply it, if that is not where `check` ran."""
    confirmed: bool | None = None
    """Whether the runs with the diff agree, and it leaves no known race."""
    open_races: tuple[Finding, ...] = ()
    """The races that the diff leaves possible, and that no run has shown."""
    remaining: FirstDifference | None = None
    """What still differs with the diff."""
    step_s: StepCost | None = None
    """What the diff costs in a step."""
