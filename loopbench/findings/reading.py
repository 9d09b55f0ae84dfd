"""Derives a run's findings from its raw evidence, so that a better reader repairs old runs."""

import functools
from collections.abc import Sequence
from typing import Any

from loopbench.comparing import same_result
from loopbench.findings import expectations
from loopbench.findings.overview import overview
from loopbench.findings.printing import examine
from loopbench.findings.results import (
    BlockResult,
    ExperimentResult,
    Findings,
    SettingResult,
)
from loopbench.findings.timeline import Timeline
from loopbench.findings.words import cautions, sentences
from loopbench.findings.words.labels import label_blocks
from loopbench.logs.prints import read_calls
from loopbench.measure.blocks import intra_op_speedups
from loopbench.measure.candidates import Measurements, ProcessLevers, timed_processes
from loopbench.orders.model import OrderModel
from loopbench.pipelines.causes import diagnose
from loopbench.protocol.evidence import (
    Drained,
    Ended,
    Failed,
    Finished,
    Observed,
    PipelineRun,
    Survey,
    Trace,
)
from loopbench.stats.timings import Timings
from loopbench.store.directory import Run
from loopbench.store.manifest import PlannedExperiment
from loopbench.targets.grid import Block


def derive(run: Run) -> Findings:
    run.require_all_jobs()
    times = Measurements(timed_processes(run))
    readers = (_ExperimentReader(run, planned, times) for planned in run.manifest.experiments)
    return Findings(run, [reader.experiment() for reader in readers])


class _ExperimentReader:
    def __init__(self, run: Run, planned: PlannedExperiment, times: Measurements) -> None:
        self.run, self.times = run, times
        self.planned = planned
        self.scope = planned.experiment.scope or ""
        self._model = functools.cache(self._build_model)

    def experiment(self) -> ExperimentResult:
        first = self.run.succeeded(self.planned.blocks[0].survey, Survey)
        is_pipeline = first and isinstance(first.execution, PipelineRun)
        read = self._pipeline_block if is_pipeline else self._loop_block
        blocks = [read(block) for block in self.planned.blocks]
        label_blocks(blocks)
        self._compare_intra_threads(blocks)
        result = ExperimentResult(self.planned.name, self.planned.experiment, blocks)
        result.seed, result.had_args = self.run.manifest.seed, bool(self.planned.args_digest)
        surveys = (self.run.succeeded(block.survey, Survey) for block in self.planned.blocks)
        excerpts = {
            (e.file, e.first_line): e for survey in surveys if survey for e in survey.excerpts
        }
        result.excerpts = [excerpts[place] for place in sorted(excerpts)]
        for setting in result.settings:
            expectations.check(setting, result.experiment.expect)
        result.problems = cautions.problems(result)
        result.sentences = sentences.all_findings(result)
        result.headlines = sentences.headlines(result)
        result.headline_settings = sentences.headline_settings(result)
        result.overview = overview(result)
        result.warnings = cautions.warnings(result, self.run.manifest.command == "explain")
        return result

    def _compare_intra_threads(self, blocks: Sequence[BlockResult]) -> None:
        by_name = {block.planned.name: block for block in blocks}
        for name, base in self.planned.intra_baselines.items():
            block = by_name[name]
            block.intra_baseline = by_name[base]
            comparisons = len(self.planned.intra_baselines)
            gains = intra_op_speedups(self.times, block.planned, by_name[base].planned, comparisons)
            for setting in block.settings:
                setting.intra_speedup = gains.get(setting.parallel_iterations or 0)

    def _setting(
        self,
        block: Block,
        p: int | None,
        jobs: Sequence[Finished | Failed],
        survey: Ended | None = None,
    ) -> SettingResult:
        mode = next((job.mode for job in (*jobs, survey) if job and job.mode), block.mode)
        setting = SettingResult(self.planned.experiment.name, mode, block.params, p, block.threads)
        setting.intra_threads, setting.call = block.intra_threads, block.call
        setting.status = "skipped" if self.run.complete else "pending"
        setting.hosts = sorted({job.host for job in jobs})
        if failed := next((job for job in jobs if isinstance(job, Failed)), None):
            setting.status, setting.error = failed.status, failed.error
            setting.fault, setting.stderr_tail = failed.fault, failed.stderr_tail
        elif jobs and len(jobs) == (jobs[0].parts if isinstance(jobs[0], Observed) else 1):
            setting.status = "ok"
        return setting

    def _pipeline_block(self, block: Block) -> BlockResult:
        job = self.run.result(block.drain_job(), Drained)
        setting = self._setting(block, None, [job] if job else [])
        setting.pipeline = diagnose(job) if isinstance(job, Drained) else None
        return BlockResult(block, [setting], None, Timings([]))

    def _loop_block(self, block: Block) -> BlockResult:
        surveyed = self.run.result(block.survey, Survey)
        survey = self.run.succeeded(block.survey, Survey)
        timings = self.times.timings(ProcessLevers.of(block))
        settings = [self._loop_setting(block, p, surveyed) for p in block.parallel_iterations]
        result = BlockResult(block, settings, survey, timings, model=self._model(block.survey))
        result.survey_failure = surveyed if isinstance(surveyed, Failed) else None
        copy = timings.shortened
        if base := result.baseline:
            for setting in settings:
                setting.same_result = same_result(
                    setting.results, base.results, base.parallel_iterations, survey
                )
                arm, base_arm = str(setting.parallel_iterations), str(base.parallel_iterations)
                if {arm, base_arm} <= set(result.timings.arms):
                    setting.time = result.timings.duration(arm)
                    setting.speedup = result.timings.speedup(arm, base_arm)
                    setting.timed_iterations = copy.iterations if copy else None
        return result

    def _loop_setting(self, block: Block, p: int, survey: Survey | Failed | None) -> SettingResult:
        jobs = self.run.series(functools.partial(block.observe_job, p), Observed)
        if not jobs and isinstance(survey, Failed) and survey.at_every_setting:
            return self._setting(block, p, [survey])
        setting = self._setting(block, p, list(jobs.values()), survey)
        sound = {name: job for name, job in jobs.items() if isinstance(job, Observed)}
        if not sound:
            return setting
        first = next(iter(sound.values()))
        sessions = [calls for job in sound.values() for calls in job.sessions]
        calls = read_calls(b"".join(map(self.run.stderr, sound)), first.messages)
        if len(calls.output_of) != sum(sessions):
            setting.status = "failed"
            setting.error = (
                f"its stderr has the prints of {len(calls.output_of)} of the {sum(sessions)} calls "
                "made. The file is damaged, or the program closed or redirected its stderr."
            )
            return setting
        traced = (self.run.succeeded(block.trace_job(p), Observed) or first).trace
        trace = traced if isinstance(traced, Trace) else None
        setting.printing = examine(calls, sessions, self._model(block.survey), p, trace)
        if setting.printing.miscount and setting.status == "ok":
            setting.status, setting.error = "failed", setting.printing.miscount
        setting.results = _distinct([value for job in sound.values() for value in job.results])
        setting.summaries = [arrays for job in sound.values() for arrays in job.summaries]
        setting.peak_bytes, setting.iterations = first.peak_bytes, first.iterations
        if trace and isinstance(survey, Survey) and survey.graph:
            timeline = Timeline.read(trace, survey.graph, survey.swept, self.scope)
            setting.timeline = timeline.of_first(survey.cut.iterations) if survey.cut else timeline
        return setting

    def _build_model(self, job: str) -> OrderModel | None:
        survey = self.run.succeeded(job, Survey)
        return OrderModel(survey, self.run.stderr(job), self.scope) if survey else None


def _distinct(values: list[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())
