"""Takes a run through its passes. A finished job is never repeated: that is all of resuming."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from loopbench.execution.tasks import Executor, Task
from loopbench.protocol.evidence import Failed, Observed, PipelineRun, Survey, Times
from loopbench.protocol.jobs import CONTROL, Arm, DrainJob, Job, ObserveJob, R, SurveyJob, TimingJob
from loopbench.runs.directory import Run
from loopbench.runs.manifest import PlannedBlock, PlannedExperiment
from loopbench.stats.speedup import LOOKS
from loopbench.stats.timings import Timings

Progress = Callable[[str, int, int], None]  # what is being done, jobs done, jobs expected

DEFAULT_BUDGET_S = 30.0
DEFAULT_MAX_BATCHES = 1000
FEWEST_PROCESSES = 3
_SURVEY = SurveyJob(control=True)
_DRAINS = 3
_SESSIONS = 3
_USUAL_CALLS = 120  # 40 a session: TensorFlow's schedule changes after about 20
_USUAL_PRINTING_S = 0.5
_MOST_CALLS_A_JOB = 100_000
_MOST_BYTES_A_JOB = 64 << 20
_LEAST_S_AN_ARM = 0.015  # of a timing process; building the arm's copy costs about as much


class Measurer:
    def __init__(
        self, run: Run, executor: Executor, roots: Mapping[str, Path], progress: Progress | None
    ) -> None:
        self.run = run
        self._executor = executor
        self._roots = roots
        self._progress = progress or (lambda *_: None)
        self._done = 0
        blocks = [block for one in run.manifest.experiments for block in one.blocks]
        self._expected = sum(len(block.parallel_iterations) + LOOKS[0] + 1 for block in blocks)

    def task(
        self,
        one: PlannedExperiment,
        block: PlannedBlock,
        name: str,
        job: Job[R],
        threads: int | None = None,
    ) -> Task[R]:
        setup = one.block(block).setup(self.run.manifest.seed, threads)
        return Task(setup, job, self.run.folder(name), self._roots[one.name])

    def do(self, what: str, tasks: Sequence[Task[R]]) -> list[R | Failed]:
        waiting = [task for task in tasks if not self.run.has_finished(task.name)]
        self._advance(what, len(tasks) - len(waiting))
        for _ in self._executor.run_all(waiting):
            self._advance(what, 1)
        return [result for task in tasks if (result := self.run.result(task.name, task.job.gives))]

    def _advance(self, what: str, jobs: int) -> None:
        self._done += jobs
        self._progress(what, self._done, max(self._expected, self._done + 1))

    def measure(self, one: PlannedExperiment) -> None:
        first = self.survey(one, one.blocks[:1])[0]
        if isinstance(first, Survey) and isinstance(first.execution, PipelineRun):
            self._drain(one)
            return
        self.survey(one, one.blocks)
        self.observe(one, one.blocks)
        self.time(one, one.blocks)

    def survey(
        self, one: PlannedExperiment, blocks: Sequence[PlannedBlock], job: SurveyJob = _SURVEY
    ) -> list[Survey | Failed]:
        surveyed = {block.survey: block for block in blocks}
        tasks = [self.task(one, block, name, job, threads=1) for name, block in surveyed.items()]
        return self.do(f"{one.experiment.name}: reading the graph", tasks)

    def _drain(self, one: PlannedExperiment) -> None:
        job = DrainJob(
            drains=_DRAINS, max_batches=one.experiment.max_batches or DEFAULT_MAX_BATCHES
        )
        self._expected -= sum(len(block.parallel_iterations) + LOOKS[0] for block in one.blocks)
        tasks = [self.task(one, block, block.drain_job(), job) for block in one.blocks]
        self.do(f"{one.experiment.name}: draining", tasks)

    def observe(self, one: PlannedExperiment, blocks: Sequence[PlannedBlock]) -> None:
        """The printing calls and the traced call. A setting that fails is given no more jobs."""
        queues = [
            self._observe_tasks(one, block, p)
            for block in blocks
            for p in block.parallel_iterations
        ]
        self._expected += sum(len(queue) - 1 for queue in queues)
        what = f"{one.experiment.name}: printing and tracing"
        queues = [queue for queue in queues if queue]
        firsts = self.do(what, [queue[0] for queue in queues])
        sound = (queue for queue, first in zip(queues, firsts, strict=True) if first.status == "ok")
        self.do(what, [task for queue in sound for task in queue[1:]])

    def _observe_tasks(
        self, one: PlannedExperiment, block: PlannedBlock, p: int
    ) -> list[Task[Observed]]:
        survey = self.run.result(block.survey, Survey)
        if not survey or (isinstance(survey, Failed) and survey.at_every_setting):
            return []
        call_s, printed = _USUAL_PRINTING_S, 1
        if isinstance(survey, Survey):
            call_s, printed = survey.call_s or call_s, max(1, survey.printed_bytes)
        calls = one.experiment.calls or max(
            _SESSIONS, min(_USUAL_CALLS, int(_USUAL_PRINTING_S / call_s))
        )
        # The survey's own timeout, so that a resumed run cuts the calls in the same places.
        seconds = survey.timeout / 2
        most = max(1, int(min(_MOST_CALLS_A_JOB, _MOST_BYTES_A_JOB / printed, seconds / call_s)))
        parts = _shares(calls, math.ceil(calls / most))
        jobs = (
            ObserveJob(
                parallel_iterations=p,
                sessions=_shares(share, _SESSIONS),
                trace=not part,
                parts=len(parts),
            )
            for part, share in enumerate(parts)
        )
        return [self.task(one, block, block.observe_job(p, n), job) for n, job in enumerate(jobs)]

    def time(self, one: PlannedExperiment, blocks: Sequence[PlannedBlock]) -> None:
        """Adds processes to each block, until it has its verdicts or the budget is spent."""
        budget = DEFAULT_BUDGET_S if one.experiment.budget is None else one.experiment.budget
        timed = [block for block in blocks if budget and self._arms(block)]
        self._expected -= LOOKS[0] * (len(blocks) - len(timed))
        arms = max((len(self._arms(block)) for block in timed), default=0)
        seconds = max(_LEAST_S_AN_ARM * arms, min(1.0, budget / LOOKS[-1] / max(len(timed), 1)))
        while True:
            so_far = [list(self.run.series(block.timing_job, Times).values()) for block in timed]
            in_budget = sum(job.job_s for jobs in so_far for job in jobs) < budget
            tasks = [
                self.timing_task(
                    one, block, block.timing_job(len(jobs)), self._arms(block), seconds
                )
                for block, jobs in zip(timed, so_far, strict=True)
                if _wants_more(jobs, str(self._arms(block)[CONTROL]), in_budget)
            ]
            if not tasks:
                return
            self._expected += len(tasks) * (max(map(len, so_far)) >= LOOKS[0])
            self.do(f"{one.experiment.name}: timing", tasks)

    def timing_task(
        self,
        one: PlannedExperiment,
        block: PlannedBlock,
        name: str,
        arms: Mapping[str, Arm],
        seconds: float,
        threads: int | None = None,
    ) -> Task[Times]:
        survey = self.run.succeeded(block.survey, Survey)
        call_s, keep = survey.call_s if survey else 0, one.experiment.time_prints
        job = TimingJob(arms=dict(arms), keep_prints=keep, seconds=seconds, call_s=call_s)
        task = self.task(one, block, name, job, threads)
        # The job calls every arm at least twice, and each is known to end.
        timeout = task.setup.timeout + 3 * len(arms) * call_s
        hosts = [result.host for result in self.run.series(block.timing_job, Times).values()]
        setup = task.setup.model_copy(update={"timeout": timeout})
        return dataclasses.replace(task, setup=setup, host=hosts[-1] if hosts else None)

    def _arms(self, block: PlannedBlock) -> dict[str, int]:
        windows = block.parallel_iterations
        sound = [p for p in windows if self.run.succeeded(block.observe_job(p, 0), Observed)]
        return {str(p): p for p in sound} | ({CONTROL: sound[0]} if sound else {})


def _wants_more(jobs: Sequence[Times | Failed], baseline: str, in_budget: bool) -> bool:
    timings = Timings(jobs)
    processes = len(timings.results)
    if processes >= LOOKS[-1] or timings.failures:
        return False
    if processes in LOOKS and timings.settled(baseline):
        return False
    return in_budget or processes < FEWEST_PROCESSES


def _shares(total: int, parts: int) -> list[int]:
    return [share for part in range(parts) if (share := (total + parts - 1 - part) // parts)]
