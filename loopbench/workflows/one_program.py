"""For commands that ask about one program and keep no run: its jobs, in a scratch folder."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loopbench.errors import InputError, ProgramError
from loopbench.execution import machine
from loopbench.execution.local import LocalWorkers
from loopbench.execution.tasks import Result, Task
from loopbench.experiment.grid import Block, blocks
from loopbench.experiment.targets import Target, TargetName, resolve
from loopbench.protocol.jobs import Kind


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

    def attempt(
        self, kind: Kind, threads: int | None = None, **options: Any
    ) -> tuple[Result, Path]:
        """Runs a job in a fresh process. Gives its result and the folder with its evidence."""
        job = self.block.job(f"{kind}-{next(self._numbers)}", kind, self.seed, threads, **options)
        task = Task(job, self.scratch / job.name, self.target.root)
        return self._workers.run(task), task.folder

    def run(self, kind: Kind, threads: int | None = None, **options: Any) -> tuple[Result, Path]:
        """As `attempt`, but a job that does not succeed raises."""
        result, folder = self.attempt(kind, threads, **options)
        require_ok(result, self.target.experiment.program)
        return result, folder


def require_ok(result: Result, program: str) -> None:
    if result.get("bad_input"):
        raise InputError(result["error"])
    if result["status"] != "ok":
        raise ProgramError(f"{program} {result['status'].replace('_', ' ')}: {result['error']}")


def _require_one_setting(target: Target, overrides: dict[str, Any]) -> None:
    """An answer for the first of several values would pass for an answer for all."""
    experiment = target.experiment
    given = {key: getattr(experiment, key) for key in ("mode", "threads") if overrides.get(key)}
    given |= {f"params.{key}": experiment.params[key] for key in overrides.get("params") or ()}
    for key, values in given.items():
        if len(values) > 1:
            raise InputError(
                f"{key} has {len(values)} values, and this command answers for one setting. Run "
                "it once for each value."
            )


@contextlib.contextmanager
def one_program(name: TargetName, seed: int = 0, **overrides: Any) -> Iterator[OneProgram]:
    if type(seed) is not int or not 0 <= seed < 2**31:
        raise InputError(f"seed is {seed!r}; use a whole number from 0 to {2**31 - 1:,}.")
    target = one_target(name, **overrides)
    _require_one_setting(target, overrides)
    with tempfile.TemporaryDirectory(prefix="loopbench-") as scratch, LocalWorkers() as workers:
        yield OneProgram(target, seed, workers, Path(scratch))
