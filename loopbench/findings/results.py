"""What a run found, as data. Reports show these and compute no verdict of their own."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from loopbench.findings.json_forms import RunJson
from loopbench.findings.printing import Printing
from loopbench.findings.timeline import Timeline
from loopbench.findings.updates import Updates, may_share_updates, read_updates
from loopbench.orders.model import OrderModel
from loopbench.pipelines.result import PipelineResult
from loopbench.protocol.evidence import ArraySummary, Excerpt, Failed, Fault, Mode, Status, Survey
from loopbench.protocol.recording import ChosenCall, DescribedCall
from loopbench.stats.speedup import Estimate
from loopbench.stats.timings import Timings
from loopbench.store.directory import Run
from loopbench.targets.grid import Block
from loopbench.targets.schema import Experiment
from loopbench.targets.words import described
from loopbench.wording import listed

_DIGEST_MARK = "sha256:"


@dataclass
class SettingResult:
    experiment: str
    mode: Mode | None  # None if the program never loaded
    params: dict[str, Any]
    parallel_iterations: int | None  # None for an input pipeline
    threads: int
    # One that did not run is pending in a partial run, and skipped in a finished one.
    status: Status | Literal["pending", "skipped"] = "pending"
    error: str | None = None
    fault: Fault | None = None
    stderr_tail: str | None = None
    hosts: list[str] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)  # the distinct values
    summaries: list[list[ArraySummary]] = field(default_factory=list)  # of the results' arrays
    same_result: bool | None = None  # as the block's baseline; None if that cannot be told
    printing: Printing | None = None
    timeline: Timeline | None = None
    peak_bytes: int | None = None
    time: Estimate | None = None  # seconds a call
    speedup: Estimate | None = None  # over the block's baseline
    pipeline: PipelineResult | None = None
    held: int = 0  # expectations checked and met
    broken: list[str] = field(default_factory=list)
    statements: dict[str, bool] = field(default_factory=dict)  # whether each `says` proved true
    intra_threads: int | None = None  # None if it was left to the program
    intra_speedup: Estimate | None = None  # over the experiment's first count of intra-op threads
    call: ChosenCall | None = None  # if its program was recorded
    iterations: int | None = None  # if its prints, results and memory are a shortened copy's
    timed_iterations: int | None = None  # if its time is scaled up from a shortened copy's

    @property
    def shown_results(self) -> list[Any]:
        """A recorded call may hand back the user's data or weights, which no report shows."""
        if not self.call:
            return self.results
        digests = (hashlib.sha256(repr(result).encode()).hexdigest() for result in self.results)
        return [_DIGEST_MARK + digest[:8] for digest in digests]

    @property
    def has_digest(self) -> bool:
        """Whether a digest stands for its shown result, or for a large array in it."""
        return bool(self.call) or _DIGEST_MARK in json.dumps(self.results[:1])

    @property
    def in_flight(self) -> int | None:
        """The most iterations seen at once, read from the prints or else from the trace."""
        printed = self.printing.in_flight if self.printing else None
        return printed or (self.timeline.in_flight if self.timeline else None)

    @property
    def distinct_orders(self) -> int | None:
        if self.pipeline:
            return self.pipeline.distinct_orders
        return len(self.printing.counts) if self.printing else None

    def keys(self) -> dict[str, Any]:
        """What tells this setting from all others."""
        names = ("experiment", "mode", "params", "parallel_iterations", "threads", "intra_threads")
        return {name: getattr(self, name) for name in names}


@dataclass
class BlockResult:
    """Settings that differ only in parallel_iterations, ascending."""

    planned: Block
    settings: list[SettingResult]
    survey: Survey | None  # None if it failed, or has yet to run
    timings: Timings
    label: str = ""  # what tells it from the experiment's other blocks: "session, 4 threads"
    model: OrderModel | None = None
    survey_failure: Failed | None = None
    intra_baseline: "BlockResult | None" = None  # the same, at the first count of intra-op threads

    @property
    def sound(self) -> list[SettingResult]:
        return [setting for setting in self.settings if setting.status == "ok"]

    @property
    def baseline(self) -> SettingResult | None:
        """The lowest setting that ran."""
        return next(iter(self.sound), None)

    @property
    def gains(self) -> dict[int, Estimate]:
        """The speed-up of each timed setting but the baseline."""
        others = (setting for setting in self.settings if setting is not self.baseline)
        return {s.parallel_iterations or 1: s.speedup for s in others if s.speedup}

    @property
    def printed(self) -> list[tuple[SettingResult, Printing]]:
        """The settings that ran soundly and printed something."""
        return [(s, s.printing) for s in self.sound if s.printing and s.printing.lanes]

    @cached_property
    def updates(self) -> list[Updates]:
        """Of the lowest traced setting. Empty unless its graph has several ops that update."""
        timeline = next((setting.timeline for setting in self.sound if setting.timeline), None)
        return read_updates(timeline) if timeline and may_share_updates(timeline.graph) else []

    @property
    def control(self) -> Estimate | None:
        base = self.baseline
        return self.timings.control(str(base.parallel_iterations)) if base and base.time else None


# "always" is a no: something is wrong, but alike at every setting.
ImpactKind = Literal["yes", "slightly", "always", "no", "unclear", "uncompared"]
_IMPACT_WORDS = {"always": "no, but", "uncompared": "not compared"}


class Impact(NamedTuple):
    """Whether the setting changes something, and by how much, or else why that was not compared."""

    answer: ImpactKind
    detail: str

    @property
    def word(self) -> str:
        """The answer to "Does the setting change it?"."""
        return _IMPACT_WORDS.get(self.answer, self.answer)


NOTHING_RAN = Impact("uncompared", "no setting ran")


class Overview(NamedTuple):
    """Whether the setting changes each of these."""

    order: Impact = NOTHING_RAN
    time: Impact = NOTHING_RAN
    result: Impact = NOTHING_RAN


@dataclass
class ExperimentResult:
    name: str  # safe in a file's name and an anchor; `experiment.name` is the user's own
    experiment: Experiment
    blocks: list[BlockResult]
    problems: list[str] = field(default_factory=list)  # each makes the exit status 1
    sentences: list[str] = field(default_factory=list)  # the findings, most telling first
    headlines: list[str] = field(default_factory=list)  # the few that a reader meets first
    headline_settings: list[Sequence[SettingResult]] = field(default_factory=list)  # of each
    overview: Overview = Overview()
    excerpts: Sequence[Excerpt] = ()  # of its source; older runs have none
    warnings: list[str] = field(default_factory=list)  # reasons to doubt a figure, with a remedy
    seed: int = 0
    had_args: bool = False  # a script's own, which a run does not hold

    @property
    def settings(self) -> list[SettingResult]:
        return [setting for block in self.blocks for setting in block.settings]

    @property
    def loop_blocks(self) -> list[BlockResult]:
        """The blocks in which some setting of a loop ran."""
        return [block for block in self.blocks if block.baseline and not block.baseline.pipeline]

    @property
    def pipelines(self) -> list[tuple[dict[str, Any], PipelineResult]]:
        """Each setting of an input pipeline that was read, as its params and what it delivered."""
        return [(setting.params, setting.pipeline) for setting in self.settings if setting.pipeline]

    @property
    def calls(self) -> list[DescribedCall]:
        calls = (described(block.planned.call) for block in self.blocks)
        return list(dict.fromkeys(filter(None, calls)))

    @property
    def call_notes(self) -> list[str]:
        return list(dict.fromkeys(note for call in self.calls for note in call.notes))

    @property
    def gist(self) -> str:
        return next(iter(self.headlines), "No setting has given a measurement.")


@dataclass
class Findings:
    run: Run
    experiments: list[ExperimentResult]

    @property
    def partial(self) -> bool:
        return not self.run.complete

    @property
    def blocks(self) -> list[BlockResult]:
        return [block for result in self.experiments for block in result.blocks]

    @property
    def settings(self) -> list[SettingResult]:
        return [setting for block in self.blocks for setting in block.settings]

    @property
    def has_loops(self) -> bool:
        return any(setting.parallel_iterations for setting in self.settings)

    @property
    def own_fault(self) -> bool:
        """Whether some job failed through loopbench's doing, and not the program's."""
        return any(
            outcome and outcome.fault == "loopbench"
            for block in self.blocks
            for outcome in (block.survey_failure, *block.timings.failures, *block.settings)
        )

    @property
    def problems(self) -> list[str]:
        return [
            f"{result.experiment.name}: {text}"
            for result in self.experiments
            for text in result.problems
        ]

    @property
    def warnings(self) -> list[str]:
        return [
            f"{result.experiment.name}: {text}"
            for result in self.experiments
            for text in result.warnings
        ]

    @property
    def distinct_warnings(self) -> list[str]:
        """Each once. If there are several experiments, it follows the names of its own."""
        names: dict[str, list[str]] = {}
        for result in self.experiments:
            for text in result.warnings:
                names.setdefault(text, []).append(result.experiment.name)
        if len(self.experiments) == 1:
            return list(names)
        return [f"{listed(where)}: {text}" for text, where in names.items()]

    def to_json(self) -> dict[str, Any]:
        return RunJson.of(self).to_json()
