"""The answer for one setting of an input pipeline."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

from loopbench.protocol.loop_graph import Source

# The gravest comes first. "differs" is for batches that vary in a way that cannot be told.
Symptom = Literal["mismatched", "duplicated", "changed", "reordered", "lost", "differs"]
CauseName = Literal[
    "separate_fetches",
    "two_producers",
    "shared_producer",
    "shuffle_before_zip",
    "producer_per_thread",
    "shared_random",
    "shared_state",
    "enqueue_threads",
    "parallel_map",
    "parallel_interleave",
    "parallel_batch",
    "shuffle_queue",
    "snapshot",
    "unknown",
    "dropped_batch",
    "python_random",
    "unseeded_random",
    "unseeded_shuffle",
    "shuffle",
]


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

    @property
    def line(self) -> int | None:
        return (self.source and self.source.line) or None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"line": self.line}


@dataclass(frozen=True)
class PipelineResult:
    """One setting's drains. A count is that of the worst drain; None means unknown."""

    delivered: int
    max_displacement: int | None
    late: int | None  # samples that missed the batch that they were due in
    changed: int | None  # samples whose values differed between drains
    duplicated: int | None
    lost: int | None
    lost_reason: str | None
    distinct_orders: int | None
    repeatable: bool | None
    paired: bool | None
    samples_per_s: float | None
    stopped_at: int | None  # batches, if the pipeline had not ended
    drains: int
    arrivals: tuple[tuple[int, ...], ...] | None  # for each drain, each arrival's source position
    notes: tuple[str, ...] = ()
    causes: tuple[Cause, ...] = ()  # the one to mend first leads

    def to_json(self) -> dict[str, Any]:
        """Every field but `arrivals`."""
        kept = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "arrivals"}
        lists = {"notes": list(self.notes), "causes": [cause.to_json() for cause in self.causes]}
        return kept | lists | first_cause_json(self.causes)


def first_cause_json(causes: tuple[Cause, ...]) -> dict[str, Any]:
    if not causes:
        return dict.fromkeys(("cause", "line", "fix", "confirmed"))
    first = causes[0]
    return {"cause": first.name, "line": first.line, "fix": first.fix, "confirmed": first.confirmed}
