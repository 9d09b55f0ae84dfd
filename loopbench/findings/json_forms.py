"""The JSON of `run` and `compare`, as types. A run's CSV has its columns in the same order."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopbench.answers import AsJson
from loopbench.findings.printing import Printing
from loopbench.pipelines.result import PipelineResult
from loopbench.protocol.evidence import Fault, Mode
from loopbench.protocol.recording import DescribedCall
from loopbench.stats.speedup import Verdict

if TYPE_CHECKING:
    from loopbench.findings.comparison import ComparedSetting
    from loopbench.findings.results import Findings, SettingResult


@dataclass(frozen=True)
class _WhichSetting(AsJson):
    experiment: str
    mode: Mode | None
    params: dict[str, Any]
    parallel_iterations: int | None
    threads: int
    intra_threads: int | None


@dataclass(frozen=True)
class SettingJson(_WhichSetting):
    flattened = ("pipeline",)

    call: str | None
    status: str
    error: str | None
    fault: Fault | None
    stderr_tail: str | None
    hosts: list[str]
    results: list[Any]
    same_result: bool | None
    calls: int
    orders: dict[str, int]
    distinct_orders: int | None
    torn_lines: int
    in_flight: int | None
    allowed: int | str | None
    allowed_unknown: str | None
    forbidden_seen: int | None
    median_s: float | None
    iterations: int | None
    timed_iterations: int | None
    speedup: float | None
    low: float | None
    high: float | None
    verdict: Verdict | None
    processes: int | None
    outliers: int | None
    intra_speedup: float | None
    intra_low: float | None
    intra_high: float | None
    intra_verdict: Verdict | None
    peak_bytes: int | None
    broken_expectations: list[str]
    pipeline: PipelineResult | None

    @staticmethod
    def of(setting: "SettingResult") -> "SettingJson":
        printing = setting.printing or Printing.none()
        gain, intra_gain = setting.speedup, setting.intra_speedup
        return SettingJson(
            **setting.keys(),
            call=setting.call.name if setting.call else None,
            status=setting.status,
            error=setting.error,
            fault=setting.fault,
            stderr_tail=setting.stderr_tail,
            hosts=setting.hosts,
            results=setting.results,
            same_result=setting.same_result,
            calls=len(printing.calls.output_of),
            orders=dict(printing.order_texts().most_common()),
            distinct_orders=setting.distinct_orders,
            torn_lines=printing.torn_lines,
            in_flight=setting.in_flight,
            allowed=printing.allowed_json,
            allowed_unknown=printing.unknown,
            forbidden_seen=len(printing.forbidden) if printing.checked else None,
            median_s=setting.time.value if setting.time else None,
            iterations=setting.iterations,
            timed_iterations=setting.timed_iterations,
            speedup=gain.value if gain else None,
            low=gain.low if gain else None,
            high=gain.high if gain else None,
            verdict=gain.verdict if gain else None,
            processes=gain.processes if gain else None,
            outliers=gain.outliers if gain else None,
            intra_speedup=intra_gain.value if intra_gain else None,
            intra_low=intra_gain.low if intra_gain else None,
            intra_high=intra_gain.high if intra_gain else None,
            intra_verdict=intra_gain.verdict if intra_gain else None,
            peak_bytes=setting.peak_bytes,
            broken_expectations=setting.broken,
            pipeline=setting.pipeline,
        )


@dataclass(frozen=True)
class RunJson(AsJson):
    run: Path
    partial: bool
    settings: list[SettingJson]
    problems: list[str]
    findings: dict[str, list[str]]  # by experiment
    warnings: list[str]
    recordings: list[DescribedCall]

    @staticmethod
    def of(findings: "Findings") -> "RunJson":
        return RunJson(
            run=findings.run.path,
            partial=findings.partial,
            settings=[SettingJson.of(setting) for setting in findings.settings],
            problems=findings.problems,
            findings={result.experiment.name: result.sentences for result in findings.experiments},
            warnings=findings.warnings,
            recordings=[call for result in findings.experiments for call in result.calls],
        )


@dataclass(frozen=True)
class ComparedSideJson(_WhichSetting):
    """The figures of one of the two settings in a comparison."""

    flattened = ("pipeline",)

    status: str
    median_s: float | None
    distinct_orders: int | None
    in_flight: int | None
    pipeline: PipelineResult | None

    @staticmethod
    def of(setting: "SettingResult") -> "ComparedSideJson":
        return ComparedSideJson(
            **setting.keys(),
            status=setting.status,
            median_s=setting.time.value if setting.time else None,
            distinct_orders=setting.distinct_orders,
            in_flight=setting.in_flight,
            pipeline=setting.pipeline,
        )


@dataclass(frozen=True)
class ComparedJson(AsJson):
    flattened = ("setting",)

    setting: ComparedSideJson
    speedup: float | None
    low: float | None
    high: float | None
    verdict: Verdict
    processes: int | None
    outliers: int | None
    same_result: bool | None
    baseline: ComparedSideJson

    @staticmethod
    def of(pair: "ComparedSetting") -> "ComparedJson":
        gain = pair.speedup
        return ComparedJson(
            setting=ComparedSideJson.of(pair.after),
            speedup=gain.value if gain else None,
            low=gain.low if gain else None,
            high=gain.high if gain else None,
            verdict=gain.verdict if gain else "unclear",
            processes=gain.processes if gain else None,
            outliers=gain.outliers if gain else None,
            same_result=pair.same_result,
            baseline=ComparedSideJson.of(pair.before),
        )


@dataclass(frozen=True)
class ComparisonJson(AsJson):
    comparisons: list[ComparedJson]
    controls: list[ComparedJson]
    differences: dict[str, list[Any]] | None
    warnings: list[str]
