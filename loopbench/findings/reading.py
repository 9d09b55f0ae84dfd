"""Derives a run's findings from its raw evidence, so that a better reader repairs old runs."""

import functools
from typing import Any

from loopbench.execution.tasks import Result, stops_the_block
from loopbench.findings import expectations
from loopbench.findings.printing import examine
from loopbench.findings.results import BlockResult, ExperimentResult, Findings, SettingResult
from loopbench.findings.sentences import cautions, on_loops
from loopbench.findings.sentences.labels import label_blocks
from loopbench.findings.timeline import Timeline
from loopbench.orders.model import OrderModel
from loopbench.pipelines.disorder import summarise
from loopbench.protocol.loop_graph import LoopGraph
from loopbench.runs.directory import Run
from loopbench.runs.manifest import PlannedBlock, PlannedExperiment
from loopbench.runs.prints import read_calls
from loopbench.stats.timings import Timings


def derive(run: Run) -> Findings:
    run.require_all_jobs()
    return Findings(
        run, [_ExperimentReader(run, one).experiment() for one in run.manifest.experiments]
    )


def same_result(setting: SettingResult, baseline: SettingResult, survey: Result) -> bool | None:
    """None where the baseline does not even agree with itself."""
    repeats = len(baseline.results) == 1
    if baseline.parallel_iterations == 1 and "result" in survey:  # the same, in another process
        repeats = baseline.results == [survey["result"]]
    return setting.results == baseline.results if repeats and setting.results else None


class _ExperimentReader:
    def __init__(self, run: Run, planned: PlannedExperiment) -> None:
        self.run = run
        self.planned = planned
        self.scope = planned.experiment.scope or ""
        self._model = functools.cache(self._build_model)
        self._graph = functools.cache(self._build_graph)

    def experiment(self) -> ExperimentResult:
        first = self.run.result(self.planned.blocks[0].survey) or {}
        read = self._pipeline_block if first.get("pipeline") else self._loop_block
        blocks = [read(block) for block in self.planned.blocks]
        label_blocks(blocks)
        result = ExperimentResult(self.planned.name, self.planned.experiment, blocks)
        for setting in result.settings:
            expectations.check(setting, result.experiment.expect)
        result.problems = cautions.problems(result)
        result.sentences = on_loops.of(result)
        result.headlines = on_loops.headlines(result)
        result.warnings = cautions.warnings(result)
        return result

    def _setting(
        self, block: PlannedBlock, p: int | None, jobs: list[Result], survey: Result
    ) -> SettingResult:
        mode = next((job["mode"] for job in (*jobs, survey) if "mode" in job), block.mode)
        setting = SettingResult(self.planned.experiment.name, mode, block.params, p, block.threads)
        setting.hosts = sorted({job["host"] for job in jobs})
        if failed := next((job for job in jobs if job["status"] != "ok"), None):
            setting.status, setting.error = failed["status"], failed["error"]
            setting.stderr_tail = failed["stderr_tail"]
        elif jobs and len(jobs) == jobs[0].get("parts", 1):
            setting.status = "ok"
        return setting

    def _pipeline_block(self, block: PlannedBlock) -> BlockResult:
        job = self.run.result(block.drain_job())
        setting = self._setting(block, None, [job] if job else [], {})
        if job and setting.status == "ok":
            setting.pipeline = summarise(job["evidence"])
        return BlockResult(block, [setting], {}, Timings([]))

    def _loop_block(self, block: PlannedBlock) -> BlockResult:
        survey = self.run.result(block.survey) or {}
        timed = list(self.run.series(block.timing_job).values())
        settings = [self._loop_setting(block, p, survey) for p in block.parallel_iterations]
        result = BlockResult(
            block, settings, survey, Timings(timed), model=self._model(block.survey)
        )
        result.timing_error = next((job["error"] for job in timed if job["status"] != "ok"), None)
        if base := result.baseline:
            for setting in settings:
                setting.same_result = same_result(setting, base, survey)
                arm, base_arm = str(setting.parallel_iterations), str(base.parallel_iterations)
                if {arm, base_arm} <= set(result.timings.arms):
                    setting.time = result.timings.duration(arm)
                    setting.speedup = result.timings.speedup(arm, base_arm)
        return result

    def _loop_setting(self, block: PlannedBlock, p: int, survey: Result) -> SettingResult:
        jobs = self.run.series(functools.partial(block.observe_job, p))
        if not jobs and survey and stops_the_block(survey):
            return self._setting(block, p, [survey], survey)
        setting = self._setting(block, p, list(jobs.values()), survey)
        sound = {name: job for name, job in jobs.items() if job["status"] == "ok"}
        if not sound:
            return setting
        first = next(iter(sound.values()))
        sessions = [calls for job in sound.values() for calls in job["sessions"]]
        calls = read_calls(b"".join(map(self.run.stderr, sound)), first["messages"])
        if len(calls.output_of) != sum(sessions):
            setting.status = "failed"
            setting.error = (
                f"its stderr holds {len(calls.output_of)} of the {sum(sessions)} calls made. The "
                "file is damaged, or the program closed or redirected its stderr."
            )
            return setting
        trace = first.get("trace", {})
        setting.printing = examine(calls, sessions, self._model(block.survey), p, trace)
        if setting.printing.miscount and setting.status == "ok":
            setting.status, setting.error = "failed", setting.printing.miscount
        setting.results = _distinct([value for job in sound.values() for value in job["results"]])
        setting.peak_bytes = first["peak_bytes"]
        if "names" in trace and (graph := self._graph(block.survey)):
            setting.timeline = Timeline.read(trace, graph, self.scope)
        return setting

    def _build_model(self, job: str) -> OrderModel | None:
        survey = self.run.result(job)
        if not survey or survey["status"] != "ok":
            return None
        return OrderModel(survey, self.run.stderr(job), self.scope)

    def _build_graph(self, job: str) -> LoopGraph | None:
        graph = (self.run.result(job) or {}).get("graph")
        return LoopGraph.from_json(graph) if graph else None


def _distinct(values: list[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())
