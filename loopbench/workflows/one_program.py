"""For commands that ask about one program and keep no run: its jobs, in a scratch folder."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loopbench.errors import InputError
from loopbench.execution import machine
from loopbench.execution.local import LocalWorkers
from loopbench.execution.tasks import Task, require_ok
from loopbench.experiment.grid import Block, blocks
from loopbench.experiment.targets import Target, TargetName, resolve
from loopbench.experiment.validation import require_seed
from loopbench.protocol.evidence import Failed
from loopbench.protocol.jobs import Job, R


def one_target(name: TargetName, **overrides: Any) -> Target:
    targets = resolve([name], **overrides)
    if len(targets) > 1:
        names = ", ".join(target.experiment.name for target in targets)
        raise InputError(f"{name} holds several experiments ({names}). Name one of them.")
    return targets[0]


class OneProgram:
    """The first mode and params of a target's grid; flags pick others."""

    def __init__(self, target: Target, seed: int, workers: LocalWorkers, scratch: Path) -> None:
        self.target = target
        self.block: Block = blocks(target.experiment, machine.cores())[0]
        self.seed = seed
        self.scratch = scratch
        self._workers = workers
        self._numbers = itertools.count()

    def attempt(self, job: Job[R], threads: int | None = None) -> tuple[R | Failed, Path]:
        """Runs a job in a fresh process. Gives its result and the folder with its evidence."""
        folder = self.scratch / f"job-{next(self._numbers)}"
        task = Task(self.block.setup(self.seed, threads), job, folder, self.target.root)
        return self._workers.run(task), folder

    def run(self, job: Job[R], threads: int | None = None) -> tuple[R, Path]:
        """As `attempt`, but a job that does not succeed raises."""
        result, folder = self.attempt(job, threads)
        return require_ok(result, self.target.experiment.program), folder


def _require_one_setting(target: Target, overrides: dict[str, Any]) -> None:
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
def one_program(name: TargetName, seed: int = 0, **overrides: Any) -> Iterator[OneProgram]:
    require_seed(seed)
    target = one_target(name, **overrides)
    _require_one_setting(target, overrides)
    with tempfile.TemporaryDirectory(prefix="loopbench-") as scratch, LocalWorkers() as workers:
        yield OneProgram(target, seed, workers, Path(scratch))
