"""Makes a Program of a target. A script, a model or a callable is recorded first."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopbench.errors import InputError
from loopbench.execution import machine
from loopbench.execution.leftovers import scratch_folder
from loopbench.execution.local import LocalWorkers
from loopbench.execution.results_folder import new_folder
from loopbench.execution.runner import JobRunner, ScratchFolders
from loopbench.execution.tasks import Executor
from loopbench.protocol.pipeline import KeptPipelines
from loopbench.protocol.recording import read_recording
from loopbench.targets.choosing import at_chosen_call
from loopbench.targets.grid import blocks
from loopbench.targets.program import Program
from loopbench.targets.recording import ProgramRecorder, Wanted
from loopbench.targets.recording_folder import has_calls
from loopbench.targets.resolving import Target, TargetName, resolve
from loopbench.targets.validation import require_seed


def one_target(name: TargetName, **overrides: Any) -> Target:
    """Takes the same keywords as `open_program`, so that a caller can hand them to both."""
    overrides.pop("say", None)
    targets = resolve([name], **overrides)
    if len(targets) > 1:
        names = ", ".join(target.experiment.name for target in targets)
        raise InputError(f"{name} holds several experiments ({names}). Name one of them.")
    return targets[0]


def require_one_setting(target: Target, overrides: dict[str, Any]) -> None:
    """Refuses a list of values, since an answer for the first could be taken to hold for all."""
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


def first_block(target: Target, seed: int, workers: LocalWorkers, scratch: Path) -> Program:
    """The first mode and params of a target's grid, with its jobs in a scratch folder."""
    block = blocks(target.experiment, machine.cores())[0]
    runner = JobRunner(workers, ScratchFolders(scratch))
    return Program(target, block, seed, runner, target.root, machine.cores())


Chooser = Callable[[Program, Executor, Path, Wanted, str | None], Program]


def ready_for_jobs(
    program: Program,
    workers: LocalWorkers,
    folder: Path,
    wanted: Wanted,
    choose: Chooser = at_chosen_call,
) -> Program:
    """Records the program into `folder` if no worker can import it, and picks its call.

    A resumed run finds its recording there, and keeps to the call that it chose.
    """
    if program.target.kind == "recording":
        folder = program.target.path
    elif not (
        _can_resume(program, folder) or ProgramRecorder(program, workers, wanted).record(folder)
    ):
        return program
    return choose(program, workers, folder, wanted, program.experiment.call)


def _can_resume(program: Program, folder: Path) -> bool:
    """A recording that a kill cut short may lack the very call that matters."""
    return has_calls(folder) and bool(program.call or read_recording(folder).ended != "cut")


@contextlib.contextmanager
def open_program(
    name: TargetName,
    seed: int = 0,
    *,
    eager: bool = False,
    pipelines: KeptPipelines = "none",
    every_graph: bool = False,
    prints: bool = False,
    say: Callable[[str], None] = lambda text: None,
    **overrides: Any,
) -> Iterator[Program]:
    """For commands that ask about one program and keep no run. `eager`, `pipelines`,
    `every_graph` and `prints` are as in Wanted, and `say` is told before a script is run."""
    target = one_setting(name, seed, **overrides)
    wanted = Wanted(
        eager and target.kind != "function", pipelines, every_graph=every_graph, prints=prints
    )
    with opened(target, seed, wanted, say) as (program, _):
        yield program


def one_setting(name: TargetName, seed: int, **overrides: Any) -> Target:
    require_seed(seed)
    target = one_target(name, **overrides)
    require_one_setting(target, overrides)
    return target


@contextlib.contextmanager
def opened(
    target: Target, seed: int, wanted: Wanted, say: Callable[[str], None]
) -> Iterator[tuple[Program, LocalWorkers]]:
    """A script that is wanted `whole` is at none of its calls."""
    with scratch_folder() as scratch, LocalWorkers(say) as workers:
        workers.start_server()
        folder = scratch / "recording"
        try:
            program = ready_for_jobs(
                first_block(target, seed, workers, scratch),
                workers,
                folder,
                wanted,
                (lambda whole, *_: replace(whole, root=folder)) if wanted.whole else at_chosen_call,
            )
        except KeyboardInterrupt as error:
            if has_calls(folder) and target.is_script:
                kept = shutil.copytree(folder, new_folder("recording"), dirs_exist_ok=True)
                error.add_note(f"What was recorded is kept in {kept}; give that as the target.")
            raise
        yield program, workers


def at_call(program: Program, name: str) -> Program:
    """The same recording, at the call or the input pipeline with this name."""
    runner = program.runner
    block = blocks(program.experiment, program.cores, runner.new_name())[0]
    unchosen = replace(program, block=block, first_call=None)
    return at_chosen_call(unchosen, runner.executor, program.root, Wanted(pipelines="all"), name)
