"""The JSON of `run`, `report` and `compare`. A run's CSV has its columns in the same order."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from loopbench.answers import AsJson
from loopbench.findings.printing import Printing
from loopbench.findings.words.changes import of_result
from loopbench.journal.account import Account
from loopbench.journal.changed_results import Likeness, is_same
from loopbench.journal.changed_times import Span, TimedRun
from loopbench.pipelines.result import PipelineResult
from loopbench.protocol.evidence import Fault, Mode, Status
from loopbench.protocol.recording import DescribedCall
from loopbench.stats.speedup import Verdict

if TYPE_CHECKING:
    from loopbench.findings.comparison import ComparedScript, ComparedSetting
    from loopbench.findings.results import Findings, SettingResult


@dataclass(frozen=True)
class WhichSetting(AsJson):
    experiment: str
    """The name of the experiment."""
    mode: Mode | None
    """How the program is run; null until it has been loaded, if that is what decides."""
    params: dict[str, Any]
    """The keyword arguments of the program's function."""
    parallel_iterations: int | None
    """The value that the loops in scope are given; null if there is no loop to set."""
    threads: int
    """The inter-op threads, which run separate ops at once."""
    intra_threads: int | None
    """The intra-op threads, which share the work of one op; null if they are left to the
    program."""


@dataclass(frozen=True)
class SettingJson(WhichSetting):
    flattened = ("pipeline",)

    call: str | None
    """The name of the recorded call that was measured; null for a program that was not recorded."""
    status: Status | Literal["pending", "skipped"]
    """How its jobs ended. `failed`: the program raised or exited. `crashed`: a job segfaulted or
    was killed. `pending`: it has yet to run, in a partial run. `skipped`: it was not needed."""
    error: str | None
    """Why the status is not `ok`."""
    fault: Fault | None
    """Whose fault the error is."""
    stderr_tail: str | None
    """The end of what the failed job wrote to stderr."""
    hosts: list[str]
    """The machines that ran its jobs."""
    results: list[Any]
    """Up to 20 distinct results. An array of over 100 elements is given as a digest."""
    same_result: bool | None
    """Whether the results equal the baseline's; null if the baseline itself varies."""
    calls: int
    """How many calls had their prints captured."""
    orders: dict[str, int]
    """How many of those calls gave each order of prints, the commonest first."""
    distinct_orders: int | None
    """How many different orders came up: of the prints, or of a pipeline's samples."""
    torn_lines: int
    """The lines on which several prints ran together."""
    in_flight: int | None
    """The most iterations that were seen under way at once; from the profiler if nothing prints."""
    allowed: int | str | None
    """How many orders can happen. A count of over 4,000 digits is a string of digits."""
    allowed_unknown: str | None
    """Why `allowed` is null."""
    forbidden_seen: int | None
    """How many distinct orders came up that loopbench had ruled out; null if the orders could not
    be checked."""
    median_s: float | None
    """The time of a call, in seconds."""
    iterations: int | None
    """The length of the shortened copy that gave the results and the memory, which only `explain`
    takes from one; null for the whole call."""
    timed_iterations: int | None
    """The length of the shortened copy whose time was scaled up to give `median_s`; null if the
    whole call was timed."""
    speedup: float | None
    """The speed-up over the baseline, which is the same setting with the lowest
    parallel_iterations."""
    low: float | None
    """The lower end of the speed-up's interval; null with a single process."""
    high: float | None
    """The upper end of that interval."""
    verdict: Verdict | None
    """Where the whole interval lies against the margin around 1; `unclear` if it straddles an
    edge."""
    processes: int | None
    """How many processes the speed-up rests on."""
    outliers: int | None
    """How many of those processes were outliers. They are still counted."""
    intra_speedup: float | None
    """The speed-up over the first count of intra-op threads. It is given at the lowest and the
    highest parallel_iterations."""
    intra_low: float | None
    """The lower end of the interval of `intra_speedup`."""
    intra_high: float | None
    """The upper end of that interval."""
    intra_verdict: Verdict | None
    """As `verdict`, for `intra_speedup`."""
    peak_bytes: int | None
    """The most tensor memory that was held, in a fresh process."""
    broken_expectations: list[str]
    """The experiment's expectations that did not hold here, as sentences."""
    pipeline: PipelineResult | None
    """Only for an input pipeline."""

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
    """The run's folder."""
    partial: bool
    """Whether some jobs have yet to run; `--resume` completes them."""
    settings: list[SettingJson]
    """Each combination of parallel_iterations, threads, mode and params."""
    problems: list[str]
    """A sentence on each thing that makes the exit status 1, such as a failed job or a broken
    expectation."""
    findings: dict[str, list[str]]
    """The sentences of the report, by experiment."""
    warnings: list[str]
    """Reasons for doubt, each after the name of its experiment."""
    recordings: list[DescribedCall]
    """The recorded calls that were measured."""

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
class PlanJson(AsJson):
    run: None
    """Always null, since nothing is run."""
    settings: list[WhichSetting]
    """The settings that would be measured."""


@dataclass(frozen=True)
class ReportJson(AsJson):
    run: str
    """The run's folder, as it was given."""
    partial: bool
    """Whether some jobs have yet to run; `--resume` completes them."""
    files: list[Path]
    """The files that were written, the page first."""


@dataclass(frozen=True)
class ComparedSideJson(WhichSetting):
    """The figures of one of the two settings in a comparison."""

    flattened = ("pipeline",)

    status: Status | Literal["pending", "skipped"]
    """How its jobs ended; `pending` if it has yet to run, in a partial run."""
    median_s: float | None
    """The time of a call, in seconds."""
    distinct_orders: int | None
    """How many different orders came up: of the prints, or of a pipeline's samples."""
    in_flight: int | None
    """The most iterations that were seen under way at once."""
    pipeline: PipelineResult | None
    """Only for an input pipeline."""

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
    """The speed-up over `baseline`; null if either was not timed."""
    low: float | None
    """The lower end of the speed-up's interval; null with a single process."""
    high: float | None
    """The upper end of that interval."""
    verdict: Verdict
    """Where the whole interval lies against the margin around 1; `unclear` if it straddles an edge,
    or nothing was timed."""
    processes: int | None
    """How many processes the speed-up rests on."""
    outliers: int | None
    """How many of those processes were outliers. They are still counted."""
    same_result: bool | None
    """Whether the results equal the baseline's; null if that cannot be told."""
    result: Likeness | None
    """How the results compare. `close` is within the tolerance, and `unknown` means that the
    baseline does not agree with itself. Null where the script's own results stand for them."""
    baseline: ComparedSideJson
    """The setting that it is compared with: the baseline of its run, or the matching one in the
    first of two runs."""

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
    speedup_of: Span | None
    """Whether those are of a `step`, of the `run` after its set-up, or of `all` but its imports."""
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
            speedup_of=times.deciding_span,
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
    """Each setting, against its baseline."""
    controls: list[ComparedJson]
    """Each baseline against a second copy of itself, which shows the noise of the measurement."""
    differences: dict[str, list[Any]] | None
    """What differs between two runs, such as versions, hardware, hosts, seed, mode and source, each
    as [the first's, the other's]; null for one run."""
    warnings: list[str]
    """Reasons for doubt."""
