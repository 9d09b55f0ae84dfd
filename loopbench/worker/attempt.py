"""Runs one job in this process, writes its reply and ends the process."""

import contextlib
import faulthandler
import logging
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import tensorflow as tf

from loopbench.errors import InputError, InternalError, LoopbenchError
from loopbench.protocol.evidence import Failed, Fault, Finished
from loopbench.protocol.files import (
    REPLY_FILE,
    SCRATCH,
    STDERR_FILE,
    STDOUT_FILE,
    write_json,
)
from loopbench.protocol.jobs import (
    CallJob,
    DrainJob,
    ForceJob,
    Job,
    Launch,
    ListJob,
    ObserveJob,
    RecordJob,
    Setup,
    SurveyJob,
    TimingJob,
    TrialJob,
)
from loopbench.worker.containment.inside import note_converted_lines, uncontained
from loopbench.worker.failures import cause_of, describe
from loopbench.worker.graphdef import large_constants
from loopbench.worker.passes import (
    calling,
    drain,
    force,
    observe,
    record,
    survey,
    timing,
    trial,
)
from loopbench.worker.passes.probes.meters import count_memory
from loopbench.worker.program.loading import load_imported
from loopbench.worker.program.programs import LoadedProgram
from loopbench.worker.saved.programs import load_recorded
from loopbench.worker.sources import is_installed
from loopbench.worker.tf_private.patch_autograph_lines import keeping_lines_apart
from loopbench.worker.tf_private.python_callbacks import converted_lines

_PASSES: dict[type, Callable[[LoadedProgram, Any, Path], Finished]] = {
    ListJob: survey.listing,
    SurveyJob: survey.run,
    ObserveJob: observe.run,
    TimingJob: timing.run,
    TrialJob: trial.run,
    DrainJob: drain.run,
    ForceJob: force.run,
    CallJob: calling.run,
}


def run_job(launch: Launch) -> NoReturn:
    exit_code, process = 1, os.getpid()
    request, folder = launch.request, uncontained(Path(launch.folder))
    root = Path(launch.root) if request.setup.call is None else uncontained(Path(launch.root))
    try:
        _capture_output(folder)
        _set_environment(launch.environment)
        reply = _attempt(request.setup, request.job, folder, root)
        if os.getpid() == process:
            write_json(folder / REPLY_FILE, reply.model_dump())
        exit_code = 0
    except SystemExit as error:  # in a process that the program forked
        exit_code = error.code if isinstance(error.code, int) else int(error.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(exit_code)


def _set_environment(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _capture_output(folder: Path) -> None:
    # Files opened for append keep each write whole; on a pipe, long records tear inside.
    for descriptor, name in ((1, STDOUT_FILE), (2, STDERR_FILE)):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), descriptor)
    faulthandler.enable(os.dup(2), all_threads=False)
    tf.get_logger().setLevel(logging.ERROR)


def _attempt(setup: Setup, job: Job[Any], folder: Path, root: Path) -> Finished | Failed:
    mode, process = None, os.getpid()
    try:
        if isinstance(job, TrialJob) or (isinstance(job, ObserveJob) and job.counts_memory):
            count_memory()
        with large_constants.set_aside(folder / SCRATCH), keeping_lines_apart():
            if isinstance(job, RecordJob):
                return record.run(setup, job, root)
            if setup.call is None:
                program = load_imported(setup, job, root)
            else:
                program = load_recorded(setup, job, root, folder)
        mode = program.mode
        note_converted_lines(converted_lines())
        write_json(folder / REPLY_FILE, {"mode": mode})  # all that is left if the process crashes
        with keeping_lines_apart():
            return _PASSES[type(job)](program, job, folder).model_copy(update={"mode": mode})
    except BaseException as error:
        if os.getpid() != process:
            raise
        if not isinstance(error, LoopbenchError):
            traceback.print_exc()
        fault = _suspect(error, loaded=bool(mode))
        return Failed(mode=mode, error=describe(error), fault=fault, cause=cause_of(error))


def _suspect(error: BaseException, loaded: bool) -> Fault:
    """Whose fault the error seems to be. The parent process checks this with a plain call."""
    if isinstance(error, InputError):
        return "input"
    if isinstance(error, LoopbenchError):
        return "loopbench" if isinstance(error, InternalError) else "program"
    frames = traceback.extract_tb(error.__traceback__)
    in_user_code = not all(is_installed(frame.filename) for frame in frames)
    in_a_call = in_user_code or isinstance(error, tf.errors.OpError | SystemExit | MemoryError)
    return "program" if in_a_call or not loaded else "loopbench"
