"""Takes a run through its passes. A finished job is never repeated: that is all of resuming."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from loopbench.commands.pipelines import drain_job
from loopbench.execution.leftovers import scratch_folder
from loopbench.execution.local import LocalWorkers
from loopbench.execution.tasks import Executor, Task, patient
from loopbench.graph.lengths import cut_for, ops_run, whole_s
from loopbench.protocol.evidence import (
    Failed,
    Observed,
    PipelineRun,
    Shortened,
    Sized,
    Survey,
    Times,
)
from loopbench.protocol.extent import Cut, Extent
from loopbench.protocol.files import RESULT_FILE, write_json
from loopbench.protocol.jobs import (
    CONTROL,
    Arm,
    Job,
    ObserveJob,
    R,
    SizeJob,
    SurveyJob,
    TimingJob,
)
from loopbench.protocol.levers import Retracing
from loopbench.protocol.pipeline import KeptPipelines
from loopbench.protocol.recording import own_threads
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.speed.tuning.planning import shortest_copy
from loopbench.stats.timings import FEWEST_PROCESSES, Timings
from loopbench.store.directory import Run
from loopbench.store.manifest import PlannedBlock, PlannedExperiment
from loopbench.store.writing import RECORDINGS, store_manifest
from loopbench.targets.program import OneProgram
from loopbench.targets.recording import Chosen, Recorder
from loopbench.targets.recording_folder import has_calls
from loopbench.targets.resolving import Target

Progress = Callable[[str, int, int], None]  # what is being done, jobs done, jobs expected

DEFAULT_BUDGET_S = 30.0
_LEAST_ROUNDS = 2 * FEWEST_PROCESSES  # of calls; each process loses its first
_OVERRUN = 2
_SLOW_CALL_S = 2.0
_WORTH_AN_ESTIMATE_S = 8.0
_SURVEY = SurveyJob(control=True)
_SESSIONS = 3
_USUAL_CALLS = 120  # 40 a session: TensorFlow's schedule changes after about 20
_USUAL_PRINTING_S = 0.5
_MOST_CALLS_A_JOB = 100_000
_MOST_BYTES_A_JOB = 64 << 20
_USUAL_PROCESSES = 5  # for a block's timing
_LEAST_S_AN_ARM = 0.015  # of a timing process; building the arm's copy costs about as much
_USUAL_S_AN_ARM = 0.05  # a longer process would only measure its own luck more exactly
_MOST_S_TO_MATCH = 1.0  # of a set-up; past it, longer processes would leave room for too few
_USUAL_ROUNDS = 5  # of long calls, so that the first call of each copy, which is lost, is a sixth


class Measurer:
    def __init__(
        self, run: Run, executor: Executor, roots: Mapping[str, Path], progress: Progress | None
    ) -> None:
        self.run = run
        self._executor = executor
        self._roots = roots
        self.recordings: dict[str, Path] = {}  # by block, for those whose program was recorded
        self._extents: dict[str, Extent] = {}  # by survey, where choosing a call has shown it
        self._shortened: dict[str, Shortened | None] = {}  # by block
        self._progress = progress or (lambda *_: None)
        self._done = 0
        blocks = [block for one in run.manifest.experiments for block in one.blocks]
        self._expected = sum(_usual_jobs(block) + 1 for block in blocks)

    def task(
        self,
        one: PlannedExperiment,
        block: PlannedBlock,
        name: str,
        job: Job[R],
        threads: int | None = None,
    ) -> Task[R]:
        setup = patient(one.block(block).setup(self.run.manifest.seed, threads), self.extent(block))
        root = self.recordings[block.name] if block.call else self._roots[one.name]
        return Task(setup, job, self.run.folder(name), root)

    def extent(self, block: PlannedBlock) -> Extent | None:
        """None until the block's first call has been made, or if that showed nothing."""
        known = self.run.succeeded(block.size_job(), Sized) or self.run.succeeded(
            block.survey, Survey
        )
        return known.extent if known else self._extents.get(block.survey)

    def record(
        self,
        one: PlannedExperiment,
        target: Target,
        workers: LocalWorkers,
        say: Callable[[str], None],
        eager: bool = False,
        retracing: Retracing | None = None,
        pipelines: KeptPipelines = "none",
    ) -> None:
        """Gives each block its recorded call, if the program is one that has to be recorded."""
        stored = next(e for e in self.run.manifest.experiments if e.name == one.name)
        found: dict[str, Chosen | None] = {}
        for block, kept in zip(one.blocks, stored.blocks, strict=True):
            if not kept.call and self.run.has_finished(block.survey):
                continue
            key = json.dumps([block.mode, block.params])
            if key not in found and not (found and not any(found.values())):
                folder = self.run.path / RECORDINGS / block.name
                if kept.call and target.kind != "recording" and not has_calls(folder):
                    raise self.run.damaged(f"{RECORDINGS}/{block.name} is missing")
                self.run.own.claim(folder)
                seed = self.run.manifest.seed
                recorder = Recorder(
                    target, one.block(block), seed, workers, say, retracing, pipelines
                )
                found[key] = recorder.chosen(folder, eager, kept.call)
            if chosen := found.get(key):
                self.recordings[block.name] = chosen.folder
                block.call = kept.call = chosen.call
                if chosen.extent and not block.intra_threads:
                    self._extents[block.survey] = chosen.extent
                if chosen.call.threads and not one.experiment.threads:
                    block.threads = kept.threads = chosen.call.threads
        store_manifest(self.run)

    @contextlib.contextmanager
    def for_checking(
        self, block: PlannedBlock, target: Target, workers: LocalWorkers
    ) -> Iterator[OneProgram]:
        """The block's program, for jobs that the run does not keep."""
        chosen = Chosen(self.recordings[block.name], block.call) if block.call else None
        with scratch_folder() as scratch:
            program = OneProgram(target, self.run.manifest.seed, workers, scratch, chosen)
            program.know(self.extent(block))
            yield program

    def do(self, what: str, tasks: Sequence[Task[R]]) -> list[R | Failed]:
        waiting = [task for task in tasks if not self.run.has_finished(task.name)]
        self._advance(what, len(tasks) - len(waiting))
        for task in tasks:
            self.run.own.claim(task.folder)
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
        self._expected -= _USUAL_PROCESSES * (len(one.blocks) - len(self._timed(one)))
        self.time([one])

    def survey(
        self,
        one: PlannedExperiment,
        blocks: Sequence[PlannedBlock],
        job: SurveyJob = _SURVEY,
        exact: bool = True,
    ) -> list[Survey | Failed]:
        """Unless it need be `exact`, no more of a call is traced than shows what its loops do."""
        surveyed = {block.survey: block for block in blocks}
        self.size(one, list(surveyed.values()))
        tasks = []
        for name, block in surveyed.items():
            sized = job.of(extent := self.extent(block), cut_for(extent, exact))
            tasks.append(task := self.task(one, block, name, sized, threads=1))
            first = self.run.result(block.size_job(), Sized)
            if first and first.status == "timed_out" and not self.run.has_finished(name):
                task.prepare()  # waiting for the same call again would only double the wait
                write_json(task.folder / RESULT_FILE, first.model_dump())
        return self.do(f"{one.experiment.name}: reading the graph", tasks)

    def size(self, one: PlannedExperiment, blocks: Sequence[PlannedBlock]) -> None:
        cores = self.run.manifest.hardware["cores"]
        tasks = [
            self.task(one, block, block.size_job(), SizeJob(), own_threads(block.call, cores))
            for block in blocks
            if not (
                self.extent(block) or self.run.has_finished(block.survey) or block.mode == "eager"
            )
        ]
        self._expected += sum(not self.run.has_finished(task.name) for task in tasks)
        self.do(f"{one.experiment.name}: reading the graph", tasks)

    def _drain(self, one: PlannedExperiment) -> None:
        job = drain_job(one.experiment, brief=bool(one.blocks[0].call))
        self._expected -= sum(map(_usual_jobs, one.blocks))
        tasks = [self.task(one, block, block.drain_job(), job) for block in one.blocks]
        self.do(f"{one.experiment.name}: reading the pipeline", tasks)

    def observe(self, one: PlannedExperiment, blocks: Sequence[PlannedBlock]) -> None:
        """The printing calls and the traced call. A setting that fails is given no more jobs."""
        queues = [
            self._observe_tasks(one, block, p)
            for block in blocks
            for p in block.parallel_iterations
        ]
        self._expected += sum(len(queue) - 1 for queue in queues)
        left = sum(self._least_s(one, block) for block in blocks)
        what = with_time_left(f"{one.experiment.name}: printing and tracing", left)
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
        call_s, printed, cut = _USUAL_PRINTING_S, 1.0, None
        if isinstance(survey, Survey):
            call_s, printed, cut = (
                whole_s(survey) or call_s,
                max(1, survey.printed_bytes),
                survey.cut,
            )
            if cut and survey.extent:
                printed *= ops_run(survey.extent) / ops_run(survey.extent, cut.iterations)
        fewest = _SESSIONS if call_s < _SLOW_CALL_S else 1
        calls = one.experiment.calls or max(
            fewest, min(_USUAL_CALLS, int(_USUAL_PRINTING_S / call_s))
        )
        # The survey's own timeout, so that a resumed run cuts the calls in the same places.
        seconds = survey.timeout / 2
        most = max(1, int(min(_MOST_CALLS_A_JOB, _MOST_BYTES_A_JOB / printed, seconds / call_s)))
        parts = _shares(calls, math.ceil(calls / most))
        jobs = (
            ObserveJob(
                parallel_iterations=p,
                sessions=_shares(share, _SESSIONS),
                trace=not part and not cut,
                parts=len(parts),
            )
            for part, share in enumerate(parts)
        )
        tasks = [self.task(one, block, block.observe_job(p, n), job) for n, job in enumerate(jobs)]
        return tasks + ([self.trace_task(one, block, p, cut)] if cut and not cut.error else [])

    def trace_task(
        self, one: PlannedExperiment, block: PlannedBlock, p: int, cut: Cut
    ) -> Task[Observed]:
        job = ObserveJob(parallel_iterations=p, sessions=[1], trace=True, iterations=cut.iterations)
        return self.task(one, block, block.trace_job(p), job)

    def time(self, experiments: Sequence[PlannedExperiment]) -> None:
        """Adds a process to each block that is still open, until the experiments' joint budget
        is spent."""
        timed = [(one, block) for one in experiments for block in self._timed(one)]
        budget = sum(_budget(one) for one in experiments if self._timed(one))
        while True:
            so_far = {b.name: list(self.run.series(b.timing_job, Times).values()) for _, b in timed}
            left = budget - sum(job.job_s for jobs in so_far.values() for job in jobs)
            still_open = self._open(experiments, {k: Timings(jobs) for k, jobs in so_far.items()})
            tasks = []
            for one, block in timed:
                arms, jobs = self._arms(block), so_far[block.name]
                if block.name not in still_open:
                    continue
                if len(jobs) >= FEWEST_PROCESSES:
                    if left < jobs[-1].job_s / 2:
                        continue
                    left -= jobs[-1].job_s
                share = _budget(one) / len(one.blocks)
                name, copy = block.timing_job(len(jobs)), self._shortened_copy(one, block)
                tasks.append(self.timing_task(one, block, name, arms, share, shortened=copy))
                self._expected += len(jobs) >= _USUAL_PROCESSES
            if not tasks:
                return
            lead = f"{experiments[0].experiment.name}: " * (len(experiments) == 1)
            self.do(f"{lead}timing", tasks)

    def _open(
        self, experiments: Sequence[PlannedExperiment], timings: Mapping[str, Timings]
    ) -> set[str]:
        """The blocks that hold a comparison which is not yet settled, by name."""
        found = set()
        for one in experiments:
            for block in self._timed(one):
                own, base = timings[block.name], one.intra_baselines.get(block.name, "")
                if not own.is_finished(str(self._arms(block)[CONTROL])):
                    found.add(block.name)
                if base in timings and own.can_go_on and timings[base].can_go_on:
                    gains = own.speedups_over(timings[base], len(one.intra_baselines))
                    if not all(gain.is_settled for gain in gains.values()):
                        found.add(block.name)
            # Blocks are compared process by process, so those of a kind go on together.
            pairs = one.intra_baselines.items()
            kinds = {base for name, base in pairs if found & {name, base}}
            found |= {each for pair in pairs if pair[1] in kinds for each in pair}
        return {name for name in found if name in timings and timings[name].can_go_on}

    def _whole_s(self, block: PlannedBlock) -> float:
        survey = self.run.succeeded(block.survey, Survey)
        return whole_s(survey) if survey else 0.0

    def _least_s(self, one: PlannedExperiment, block: PlannedBlock) -> float:
        """What the calls of a slow program take, with the fewest timing processes."""
        if (call_s := self._whole_s(block)) < _SLOW_CALL_S or not (extent := self.extent(block)):
            return 0.0
        settings, copy = len(block.parallel_iterations), self._shortened_copy(one, block)
        build_s = extent.seconds - extent.looping_s
        timed_s = call_s * (copy.share if copy else 1) + build_s / 2
        observing_s = settings * ((one.experiment.calls or 1) * call_s + build_s)
        return observing_s + bool(_budget(one)) * _least_timing_s(settings + 1, timed_s)

    def _shortened_copy(self, one: PlannedExperiment, block: PlannedBlock) -> Shortened | None:
        """Where the fewest timing processes would take several times the budget."""
        if earlier := self.run.succeeded(block.timing_job(0), Times):
            return earlier.shortened
        if block.name not in self._shortened:
            windows, survey = block.parallel_iterations, self.run.succeeded(block.survey, Survey)
            least = _least_timing_s(len(windows) + 1, self._whole_s(block))
            too_slow = least > _OVERRUN * max(_budget(one), DEFAULT_BUDGET_S)
            cores = self.run.manifest.hardware["cores"]
            model = model_of(survey, cores) if survey and too_slow else None
            self._shortened[block.name] = (
                shortest_copy(model, windows, block.threads) if isinstance(model, Model) else None
            )
        return self._shortened[block.name]

    def _timed(self, one: PlannedExperiment) -> list[PlannedBlock]:
        return [block for block in one.blocks if _budget(one) and self._arms(block)]

    def timing_task(
        self,
        one: PlannedExperiment,
        block: PlannedBlock,
        name: str,
        arms: Mapping[str, Arm],
        budget: float,
        threads: int | None = None,
        shortened: Shortened | None = None,
    ) -> Task[Times]:
        """One of several like processes, which have `budget` seconds between them."""
        survey = self.run.succeeded(block.survey, Survey)
        call_s = self._whole_s(block) * (shortened.share if shortened else 1)
        wanted = len(arms) * max(_USUAL_S_AN_ARM, _USUAL_ROUNDS * call_s)
        # The survey shows what a process costs here. One that times for less is mostly waste.
        wanted = max(wanted, min(survey.job_s if survey else 0, _MOST_S_TO_MATCH))
        seconds = max(len(arms) * _LEAST_S_AN_ARM, min(wanted, budget / 2 / _USUAL_PROCESSES))
        job = TimingJob(
            arms=dict(arms),
            keep_prints=one.experiment.time_prints,
            seconds=seconds,
            call_s=call_s,
            shortened=shortened,
        )
        task = self.task(one, block, name, job, threads)
        # The job calls every arm at least twice, and each is known to end.
        timeout = task.setup.timeout + seconds + 3 * len(arms) * call_s
        hosts = [result.host for result in self.run.series(block.timing_job, Times).values()]
        setup = task.setup.model_copy(update={"timeout": timeout})
        return dataclasses.replace(task, setup=setup, host=hosts[-1] if hosts else None)

    def _arms(self, block: PlannedBlock) -> dict[str, int]:
        windows = block.parallel_iterations
        sound = [p for p in windows if self.run.succeeded(block.observe_job(p, 0), Observed)]
        return {str(p): p for p in sound} | ({CONTROL: sound[0]} if sound else {})


def _least_timing_s(arms: int, call_s: float) -> float:
    return _LEAST_ROUNDS * arms * call_s


def with_time_left(what: str, seconds: float) -> str:
    if seconds < _WORTH_AN_ESTIMATE_S:
        return what
    left = f"{5 * round(seconds / 5)} s" if seconds < 100 else f"{round(seconds / 60)} min"
    return f"{what} (about {left} left)"


def _budget(one: PlannedExperiment) -> float:
    return DEFAULT_BUDGET_S if one.experiment.budget is None else one.experiment.budget


def _usual_jobs(block: PlannedBlock) -> int:
    return len(block.parallel_iterations) + _USUAL_PROCESSES


def _shares(total: int, parts: int) -> list[int]:
    return [share for part in range(parts) if (share := (total + parts - 1 - part) // parts)]
