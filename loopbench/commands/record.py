"""`record`: keeps a recording, of a target or of a `with` block."""

import contextlib
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from loopbench.errors import InputError
from loopbench.execution.leftovers import new_scratch_folder, scratch_folder
from loopbench.execution.local import LocalWorkers
from loopbench.execution.results_folder import new_folder, require_writable
from loopbench.findings.calls import Calls
from loopbench.protocol.recording import is_recording
from loopbench.store.writing import LOCK_FILE, claiming
from loopbench.targets.opening import first_block, one_setting
from loopbench.targets.recording import ProgramRecorder, Wanted
from loopbench.targets.recording_folder import has_calls, hearing_recorder
from loopbench.targets.resolving import TargetName


def record(
    target: TargetName | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    say: Callable[[str], None] = lambda text: None,
    **overrides: Any,
) -> Any:
    """Runs a target once and gives its calls with loops, which are a target in their turn.

    With no target, it is a context manager that records what its block does. Without `out`, the
    recording is removed once nothing refers to it.
    """
    new_calls = _temporary_calls() if out is None else kept_calls(out)
    if target is not None:
        return record_target(target, new_calls, seed=seed, say=say, **overrides)
    if overrides:
        raise InputError(f"{', '.join(overrides)} applies only to a target, and none was given.")
    return _recording_block(new_calls)


def record_target(
    target: TargetName,
    new_calls: AbstractContextManager[Calls],
    say: Callable[[str], None],
    seed: int = 0,
    **overrides: Any,
) -> Calls:
    """`new_calls` makes the recording's folder, once the target is known to be sound."""
    found = one_setting(target, seed, **overrides)
    if found.kind == "recording":
        raise InputError(f"{target} is a recording already. `loopbench explain` takes it as it is.")
    with new_calls as calls, LocalWorkers(say) as workers, scratch_folder() as scratch:
        program = first_block(found, seed, workers, scratch)
        recorder = ProgramRecorder(program, workers, Wanted(pipelines="all", account=True))
        try:
            recorder.record(calls.path, always=True)
        except KeyboardInterrupt as error:
            if has_calls(calls.path):
                error.add_note(f"What was recorded is kept in {calls.path}.")
            raise
    return calls


@contextlib.contextmanager
def _temporary_calls() -> Iterator[Calls]:
    scratch = new_scratch_folder()
    calls = Calls(Path(scratch, "recording"))
    weakref.finalize(calls, shutil.rmtree, scratch, ignore_errors=True)
    yield calls


@contextlib.contextmanager
def kept_calls(out: str | os.PathLike[str] | None) -> Iterator[Calls]:
    """An empty recording in `out`, or else in a new folder in results/."""
    path = new_folder("recording") if out is None else Path(out)
    require_writable(path)
    with claiming(path, is_own=out is None):
        if is_recording(path) and not has_calls(path):
            raise InputError(
                f"{path} holds a recording that was cut short. Delete the folder, or give --out a "
                "new one."
            )
        if any(file.name != LOCK_FILE for file in path.iterdir()):
            raise InputError(f"{path} is not empty. Give --out a new or empty folder.")
        yield Calls(path)


@contextlib.contextmanager
def _recording_block(new_calls: AbstractContextManager[Calls]) -> Iterator[Calls]:
    from loopbench.worker.recorder.in_process import recording

    with (
        new_calls as calls,
        hearing_recorder(folder := calls.path.resolve()) as private,
        recording(folder, private, "the recorded block", pipelines="all", for_account=True),
    ):
        yield calls
