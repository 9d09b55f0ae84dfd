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
    generator: Generator | None = None
    op: str | None = None
    state: StateKind | None = None  # that the ops of a race share
    of_pipeline: Annotated[Cause | None, Field(exclude=True)] = None
    is_cured: Annotated[bool, Field(serialization_alias="in_diff")] = False
    is_likely: Annotated[bool, Field(exclude=True)] = False  # no experiment has singled it out

    @computed_field
    @property
    def cause(self) -> WhyItVaries:
        if self.of_pipeline and not self.of_pipeline.loops:
            return self.of_pipeline.name
        return _CAUSES.get(self.kind, "race")

    @computed_field
    @property
    def line(self) -> int | None:
        return (self.source and self.source.line) or None

    @computed_field
    @property
    def why(self) -> str:
        return words.why(self)

    @computed_field
    @property
    def fix(self) -> str:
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
    patched: tuple[float, ...]


@dataclass(frozen=True)
class ScriptRuns:
    runs: int  # of the script as written; 0 if it could not be run again
    calls: int = 0  # that were compared
    stopped: bool = False
    first_difference: FirstDifference | None = None
    last_difference: FirstDifference | None = None  # of the results that have a size
    causes: tuple[Finding, ...] = ()
    diff: str | None = None
    diff_folder: str | None = None  # the name of the one that its paths start in, if not this one
    confirmed: bool | None = (
        None  # the runs agree with the diff, and it leaves no race that was shown
    )
    remaining: FirstDifference | None = None  # with the diff
    step_s: StepCost | None = None
