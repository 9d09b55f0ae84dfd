"""The JSON of `run` and `compare`, as types. A run's CSV has its columns in the same order."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from loopbench.answers import AsJson
from loopbench.findings.printing import Printing
from loopbench.findings.words.changes import of_result
from loopbench.journal.account import Account
from loopbench.journal.changed_results import Likeness, is_same
from loopbench.journal.changed_times import TimedRun
from loopbench.pipelines.result import PipelineResult
from loopbench.protocol.evidence import Fault, Mode
from loopbench.protocol.recording import DescribedCall
from loopbench.stats.speedup import Verdict

if TYPE_CHECKING:
    from loopbench.findings.comparison import ComparedScript, ComparedSetting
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
    result: Likeness | None
    """How the results compare. `close` is within the tolerance, and `unknown` means that the
    baseline does not agree with itself. Null where the script's own results stand for them."""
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
            result=pair.likeness,
            baseline=ComparedSideJson.of(pair.before),
        )


@dataclass(frozen=True)
class ScriptSideJson(AsJson):
    account: Account
    """Where its time went."""
    traces: int
    """How often it traced a function, or gave a Session new ops."""
    compilations: int
    """How often XLA compiled."""
    failure: str | None
    """The class of the error with which it ended."""

    @staticmethod
    def of(run: TimedRun) -> "ScriptSideJson":
        return ScriptSideJson(run.account, run.traces, run.compilations, run.journal.failure)


@dataclass(frozen=True)
class ComparedScriptJson(AsJson):
    name: str
    """The script's name in the other run."""
    speedup: float | None
    """The first run's time over the other's. Null if there is no time to compare."""
    low: float | None
    """The lower end of its interval, which allows for the machine's drift and load."""
    high: float | None
    """The upper end of that interval."""
    verdict: Verdict
    """`unclear` means that any change is within noise."""
    speedup_of: Literal["step", "run"] | None
    """Whether those are of a step, or of the run after its set-up."""
    result: Likeness
    """How the results compare. `close` is within the tolerance."""
    same_result: bool | None
    """Whether that is `identical` or `close`. Null if it is `unknown`."""
    result_says: str
    """What was compared and where it differs, or why nothing could be compared."""
    before: ScriptSideJson
    """The first run."""
    after: ScriptSideJson
    """The other run."""

    @staticmethod
    def of(script: "ComparedScript") -> "ComparedScriptJson":
        times, gain = script.times, script.times.deciding
        return ComparedScriptJson(
            name=script.name,
            speedup=gain.value if gain else None,
            low=gain.low if gain else None,
            high=gain.high if gain else None,
            verdict=gain.verdict if gain else "unclear",
            speedup_of=("step" if gain is times.of_step else "run") if gain else None,
            result=script.results.likeness,
            same_result=is_same(script.results.likeness),
            result_says=of_result(script.results),
            before=ScriptSideJson.of(times.before),
            after=ScriptSideJson.of(times.after),
        )


@dataclass(frozen=True)
class ComparisonJson(AsJson):
    scripts: list[ComparedScriptJson]
    """Each script that two runs have in common, as it ran when it was recorded."""
    report: Path | None
    """The page that --out wrote."""
    comparisons: list[ComparedJson]
    controls: list[ComparedJson]
    differences: dict[str, list[Any]] | None
    warnings: list[str]
