"""For commands that ask about one program and keep no run: its jobs, in a scratch folder."""

import contextlib
import itertools
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from loopbench.answers import Answer, of_call
from loopbench.errors import InputError
from loopbench.execution import machine
from loopbench.execution.leftovers import scratch_folder
from loopbench.execution.local import LocalWorkers
from loopbench.execution.tasks import Task, patient, require_ok
from loopbench.graph.lengths import MOST_TRACED_OPS, can_trace
from loopbench.protocol.evidence import Failed, Survey
from loopbench.protocol.extent import Extent
from loopbench.protocol.jobs import Job, R, SizeJob, SurveyJob
from loopbench.protocol.pipeline import KeptPipelines
from loopbench.protocol.recording import own_threads
from loopbench.store.writing import new_folder
from loopbench.targets.grid import Block, blocks
from loopbench.targets.recording import Chosen, Recorder
from loopbench.targets.recording_folder import has_calls
from loopbench.targets.resolving import Target, TargetName, resolve
from loopbench.targets.validation import require_seed

A = TypeVar("A", bound=Answer)


def one_target(name: TargetName, **overrides: Any) -> Target:
    """Takes the same keywords as `one_program`, so that a caller can hand them to both."""
    overrides.pop("say", None)
    targets = resolve([name], **overrides)
    if len(targets) > 1:
        names = ", ".join(target.experiment.name for target in targets)
        raise InputError(f"{name} holds several experiments ({names}). Name one of them.")
    return targets[0]


class OneProgram:
    """The first mode and params of a target's grid; flags pick others."""

    def __init__(
        self,
        target: Target,
        seed: int,
        workers: LocalWorkers,
        scratch: Path,
        chosen: Chosen | None = None,
    ) -> None:
        self.target = target
        self.block: Block = blocks(target.experiment, machine.cores())[0]
        self.call = chosen.call if chosen else None
        self._root = chosen.folder if chosen else target.root
        if self.call:
            threads = self.block.threads if target.experiment.threads else self.call.threads
            self.block = replace(
                self.block, call=self.call.number, threads=threads or self.block.threads
            )
        self._extent = chosen.extent if chosen else None
        self._sized = bool(self._extent)
        self.seed = seed
        self.scratch = scratch
        self._workers = workers
        self._numbers = itertools.count()

    def attempt(self, job: Job[R], threads: int | None = None) -> tuple[R | Failed, Path]:
        """Runs a job in a fresh process. Gives its result and the folder with its evidence."""
        folder = self.scratch / f"job-{next(self._numbers)}"
        setup = patient(self.block.setup(self.seed, threads), self._extent)
        return self._workers.run(Task(setup, job, folder, self._root)), folder

    def run(self, job: Job[R], threads: int | None = None) -> tuple[R, Path]:
        """As `attempt`, but a job that does not succeed raises."""
        result, folder = self.attempt(job, threads)
        return require_ok(result, self.target.experiment.program), folder

    def know(self, extent: Extent | None) -> None:
        """Takes what the program's first call showed elsewhere."""
        self._extent, self._sized = extent, True

    @property
    def extent(self) -> Extent | None:
        """Makes the program's first call, if that has yet to be made."""
        if not self._sized:
            sized = self.attempt(SizeJob(), own_threads(self.call, machine.cores()))[0]
            if sized.status == "timed_out":
                require_ok(sized, self.target.experiment.program)
            self.know(None if isinstance(sized, Failed) else sized.extent)
        return self._extent

    def survey(self, job: SurveyJob, iterations: int | None) -> tuple[Survey, Path]:
        if self.extent and iterations and not can_trace(self.extent, iterations):
            raise InputError(
                f"{iterations:,} iterations are too many to trace: they run over "
                f"{MOST_TRACED_OPS:,} ops. Use a lower --iterations."
            )
        return self.run(job.of(self.extent, iterations), threads=1)

    def signed(self, answer: A) -> A:
        """Adds which recorded call the answer is for."""
        return replace(answer, **of_call(self.call))

    def other_calls(self) -> Iterator["OneProgram"]:
        """The same recording, at each of its other calls with loops."""
        return map(self.at_call, self.call.others if self.call else ())

    def at_call(self, name: str) -> "OneProgram":
        """The same recording, at the call or the input pipeline with this name."""
        (target,) = resolve([self._root], call=name)
        block = replace(self.block, experiment=target.experiment)
        recorder = Recorder(target, block, self.seed, self._workers, pipelines="all")
        scratch = self.scratch / f"call-{next(self._numbers)}"
        return OneProgram(
            self.target, self.seed, self._workers, scratch, recorder.chosen(self._root)
        )


def require_one_setting(target: Target, overrides: dict[str, Any]) -> None:
    """An answer for the first of several values would pass for an answer for all."""
    experiment = target.experiment
    given = {
        key: getattr(experiment, key)
        for key in ("mode", "threads", "intra_threads")
        if overrides.get(key)
    }
    given |= {f"params.{key}": experiment.params[key] for key in overrides.get("params") or ()}
    for key, values in given.items():
        if len(values) > 1:
            raise InputError(
                f"{key} has {len(values)} values, and this command answers for one setting. Run "
                "it once for each value."
            )


@contextlib.contextmanager
def one_program(
    name: TargetName,
    seed: int = 0,
    *,
    eager: bool = False,
    pipelines: KeptPipelines = "none",
    say: Callable[[str], None] = lambda text: None,
    **overrides: Any,
) -> Iterator[OneProgram]:
    """Records the program first, where it has to be. `eager` accepts a recorded eager loop,
    and `say` is told before a script is run."""
    require_seed(seed)
    target = one_target(name, **overrides)
    require_one_setting(target, overrides)
    with scratch_folder() as scratch, LocalWorkers(say) as workers:
        block = blocks(target.experiment, machine.cores())[0]
        recorder = Recorder(target, block, seed, workers, say, pipelines=pipelines)
        folder = Path(scratch, "recording")
        try:
            chosen = recorder.chosen(folder, eager and target.kind != "function")
        except KeyboardInterrupt as error:
            if has_calls(folder) and target.kind in ("script", "module"):
                kept = shutil.copytree(folder, new_folder("recording"), dirs_exist_ok=True)
                error.add_note(f"What was recorded is kept in {kept}; give that as the target.")
            raise
        yield OneProgram(target, seed, workers, scratch, chosen)
