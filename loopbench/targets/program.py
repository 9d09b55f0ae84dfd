"""The one handle on a program. Every job is built here, whatever the target was."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from loopbench.answers import Answer
from loopbench.errors import InputError
from loopbench.execution.leftovers import scratch_folder
from loopbench.execution.runner import JobRunner, ScratchFolders
from loopbench.execution.tasks import Executor, Task, require_ok
from loopbench.graph.lengths import MOST_TRACED_OPS, can_trace, patience
from loopbench.protocol.containment import Terms
from loopbench.protocol.evidence import Called, Failed, Survey
from loopbench.protocol.extent import Extent
from loopbench.protocol.files import RESULT_FILE, write_json
from loopbench.protocol.jobs import CallJob, Job, R, Setup, SurveyJob
from loopbench.protocol.recording import ChosenCall
from loopbench.targets.grid import Block
from loopbench.targets.resolving import Target
from loopbench.targets.schema import Experiment
from loopbench.targets.words import described

DEFAULT_TIMEOUT_S = 60.0

A = TypeVar("A", bound=Answer)


@dataclass(frozen=True)
class Program:
    """A target with one block of its settings, and the runner that its jobs go to."""

    target: Target
    block: Block
    seed: int
    runner: JobRunner
    root: Path  # the folder that its jobs are run from: the target's, or a recording
    cores: int  # of the machine that runs the jobs
    first_call: Called | None = None  # if a job of another runner has made it

    @property
    def experiment(self) -> Experiment:
        return self.target.experiment

    @property
    def name(self) -> str:
        return self.experiment.program

    @property
    def call(self) -> ChosenCall | None:
        return self.block.call

    @property
    def timeout(self) -> float:
        return self.experiment.timeout or DEFAULT_TIMEOUT_S

    def setup(self, **changes: Any) -> Setup:
        experiment, block = self.experiment, self.block
        setup = Setup(
            program=self.name,
            mode=block.mode,
            params=block.params,
            threads=block.threads,
            intra_threads=block.intra_threads,
            seed=self.seed,
            timeout=patience(self.timeout, self.known_extent),
            scope=experiment.scope or "",
            args=experiment.args,
            terms=Terms(real_files=experiment.in_place, network=experiment.allow_network),
            call=self.call.number if self.call else None,
        )
        return setup.model_copy(update=changes)

    def task(self, name: str, job: Job[R], **changes: Any) -> Task[R]:
        """`changes` are fields of the job's Setup, such as `threads`."""
        return Task(self.setup(**changes), job, self.runner.folders.folder(name), self.root)

    def attempt(self, job: Job[R], **changes: Any) -> tuple[R | Failed, Path]:
        """Runs a job in a fresh process. Gives its result and the folder with its evidence."""
        task = self.task(self.runner.new_name(), job, **changes)
        return self.runner.run([task])[0], task.folder

    def run(self, job: Job[R], **changes: Any) -> tuple[R, Path]:
        """As `attempt`, but a job that does not succeed raises."""
        result, folder = self.attempt(job, **changes)
        return require_ok(result, self.name), folder

    def size_task(self) -> Task[Called] | None:
        """The first call, which shows how long the loops are. None if it is not needed."""
        surveyed = self.runner.folders.has_finished(self.block.survey)
        if self.first_call or surveyed or self.block.mode == "eager":
            return None
        threads = (self.call and self.call.threads) or self.cores
        return self.task(self.block.size_job(), CallJob(counts=True), threads=threads)

    @property
    def known_extent(self) -> Extent | None:
        """None until the first call has been made, or if that showed nothing."""
        folders = self.runner.folders
        sized = folders.result(self.block.size_job(), Called)
        for evidence in (sized, folders.result(self.block.survey, Survey), self.first_call):
            if isinstance(evidence, Called | Survey):
                return evidence.extent
        return None

    @property
    def extent(self) -> Extent | None:
        """Makes the first call, if that has yet to be made."""
        if task := self.size_task():
            self.runner.run([task])
        return self.known_extent

    def survey_task(self, name: str, job: SurveyJob, iterations: int | None) -> Task[Survey]:
        """The survey's loops stop after `iterations`."""
        task = self.task(name, job.of(self.known_extent, iterations), threads=1)
        folders = self.runner.folders
        sized = folders.result(self.block.size_job(), Called)
        if sized and sized.status == "timed_out" and not folders.has_finished(name):
            task.prepare()  # waiting for the same call again would only double the wait
            write_json(task.folder / RESULT_FILE, sized.model_dump())
        return task

    def survey(self, job: SurveyJob, iterations: int | None) -> tuple[Survey, Path]:
        """Runs a survey that no run keeps. One that does not succeed raises."""
        extent = self.extent
        if extent and iterations and not can_trace(extent, iterations):
            raise InputError(
                f"{iterations:,} iterations are too many to trace: they run over "
                f"{MOST_TRACED_OPS:,} ops. Use a lower --iterations."
            )
        task = self.survey_task(self.runner.new_name(), job, iterations)
        return require_ok(self.runner.run([task])[0], self.name), task.folder

    @contextlib.contextmanager
    def in_scratch(self, executor: Executor | None = None) -> Iterator["Program"]:
        """The same program, for jobs that its run does not keep."""
        with scratch_folder() as scratch:
            runner = JobRunner(executor or self.runner.executor, ScratchFolders(scratch))
            yield replace(self, runner=runner, first_call=Called(extent=self.known_extent))

    def signed(self, answer: A) -> A:
        """Adds which recorded call the answer is for."""
        return replace(answer, recording=described(self.call))
