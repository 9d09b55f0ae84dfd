"""Runs one job in this process, writes its reply and ends the process."""

import faulthandler
import json
import logging
import os
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import tensorflow as tf

from loopbench.errors import InputError, LoopbenchError
from loopbench.protocol import jobs
from loopbench.protocol.jobs import Job
from loopbench.worker.passes import force, observe, survey, timing
from loopbench.worker.pipelines import draining
from loopbench.worker.program.loading import load
from loopbench.worker.program.programs import Program
from loopbench.worker.program.sources import is_installed

_PASSES: dict[str, Callable[[Program, Job, Path], dict[str, Any]]] = {
    "survey": survey.run,
    "observe": observe.run,
    "timing": timing.run,
    "drain": draining.run,
    "force": force.run,
}
_EXCEPTION_LINE = re.compile(r"\b[\w.]*(?:Error|Exception|Exit)\b: .*")


def run_job(folder: Path, root: Path) -> NoReturn:
    exit_code = 1
    try:
        _capture_output(folder)
        job = Job(**json.loads((folder / jobs.JOB_FILE).read_bytes()))
        reply = _attempt(job, folder, root)
        sys.stdout.flush()
        sys.stderr.flush()
        jobs.write_json(folder / jobs.REPLY_FILE, reply)
        exit_code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(exit_code)


def _capture_output(folder: Path) -> None:
    # Files opened for append keep each write whole; on a pipe, long records tear inside.
    for descriptor, name in ((1, jobs.STDOUT_FILE), (2, jobs.STDERR_FILE)):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), descriptor)
    faulthandler.enable(os.dup(2), all_threads=False)
    tf.get_logger().setLevel(logging.ERROR)


def _attempt(job: Job, folder: Path, root: Path) -> dict[str, Any]:
    known = {"stage": "load", "tensorflow": tf.__version__}
    try:
        if job.kind == "observe":
            observe.count_memory()
        program = load(job, root)
        known |= {"stage": "run", "mode": program.mode}
        jobs.write_json(folder / jobs.REPLY_FILE, known)  # all that is left if the program crashes
        return {"status": "ok", **known, **_PASSES[job.kind](program, job, folder)}
    except BaseException as error:
        if not isinstance(error, LoopbenchError):
            traceback.print_exc()
        return {
            "status": "failed",
            "error": _describe(error),
            "bad_input": isinstance(error, InputError),
            **known,
        }


def _describe(error: BaseException) -> str:
    """One line that names the cause, and the user's line where the error has one."""
    if isinstance(error, LoopbenchError):
        return str(error)
    if isinstance(error, SystemExit):
        cause = f"the program called sys.exit({error.code!r})"
    else:
        text = error.message if isinstance(error, tf.errors.OpError) else str(error)
        # TensorFlow wraps an error from traced code or a callback in a long report.
        if inner := _EXCEPTION_LINE.findall(text):
            cause = inner[-1]
        else:
            lines = [line for line in text.splitlines() if line.strip() and "[[" not in line[:6]]
            cause = f"{type(error).__name__}: {lines[-1].strip() if lines else ''}"
    places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
    places += re.findall(r'File "(.+?)", line (\d+)', str(error))
    own = [f"{Path(file).name}:{line}: " for file, line in places if not is_installed(file)]
    return "".join(own[-1:]) + cause[:600]
