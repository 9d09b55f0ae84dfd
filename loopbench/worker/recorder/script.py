"""Runs a script or a module as `python` would, under a recorder.

TensorFlow is left for the script to import, since what it sets in the environment first counts.
"""

import _thread
import atexit
import contextlib
import functools
import importlib.util
import os
import runpy
import signal
import sys
import time
import traceback
import types
from pathlib import Path

from loopbench.packages import package_of
from loopbench.protocol.recording import ScriptRequest
from loopbench.worker.containment import starting
from loopbench.worker.containment.layer_folder import LayerFolder
from loopbench.worker.keeper import end_as
from loopbench.worker.recorder.rerun.running import Rerunner
from loopbench.worker.recorder.rerun.watched_code import code_for
from loopbench.worker.recorder.rerun.written import note_written_files
from loopbench.worker.recorder.watching import Recorder, Stopped
from loopbench.worker.tf_private.patch_source_loader import importing_instead

_GRACE_S = 10  # for the threads that a stopped script leaves running, and for Python's shutdown


def start(request: ScriptRequest) -> None:
    """Returns only in the process that ran the script. Its supervisor ends as that one does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it is for the script, which asks for it again
    scratch = Path(request.scratch)
    conditions = starting.RunConditions(request.terms, scratch, Path.cwd(), is_recorded=True)
    try:
        if child := starting.fork(conditions):
            exit_code = child.wait()
            if request.is_rerun:
                note_written_files(Path(request.out), LayerFolder(scratch))
            end_as(exit_code)
    except starting.CannotContain:
        sys.exit(1)
    _run(request)


def _run(request: ScriptRequest) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    script = os.path.abspath(request.script) if request.script else ""
    recorder: Recorder | Rerunner
    if request.is_rerun:
        recorder = Rerunner(Path(request.out), script, request.terms.real_files)
        other_code = functools.partial(code_for, rerun=recorder.rerun)
    else:
        recorder = Recorder(
            Path(request.out),
            Path(request.private),
            request.program,
            script,
            not request.to_end,
            request.retracing,
            request.pipelines,
            request.for_account,
            request.every_graph,
        )
        other_code = None
    recorder.start()
    process = os.getpid()
    # These run last of all, after the script's own threads and handlers.
    atexit.register(_limit_shutdown, recorder, process, request.terms.real_files)
    atexit.register(recorder.finish)
    sys.argv = [request.script or "-m", *request.args]
    try:
        with importing_instead(other_code) if other_code else contextlib.nullcontext():
            if request.module:
                _run_module(request.module, recorder)
            else:
                _run_script(script, other_code(script) if other_code else None)
        recorder.end("finished")
    except BaseException as error:
        if os.getpid() != process:  # the script forked it, and it ends as it would under `python`
            raise
        _note_ending(recorder, error)
    if recorder.ended != "finished":
        _thread.start_new_thread(_say_why if request.terms.real_files else _exit_soon, ())


def _note_ending(recorder: Recorder | Rerunner, error: BaseException) -> None:
    if isinstance(error, Stopped):
        recorder.end("stopped")
    elif isinstance(error, KeyboardInterrupt):
        recorder.end("interrupted")
    elif not isinstance(error, SystemExit):
        recorder.end("failed", error)
    elif error.code:
        recorder.end("exited", error, _complaint(error))
    else:
        recorder.end("finished")


def _run_script(file: str, code: types.CodeType | None) -> None:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = file
    sys.path.insert(0, os.path.dirname(os.path.realpath(file)))
    if package := package_of(Path(file)):
        main.__package__ = package.name
        sys.path.append(str(package.home))
    exec(code or compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(main))


def _run_module(name: str, recorder: Recorder | Rerunner) -> None:
    sys.path.insert(0, os.getcwd())
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    recorder.program_file = spec.origin or ""
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _complaint(error: SystemExit) -> str | None:
    """What argparse said, if it was argparse that ended the script."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") == "argparse" and frame.f_code.co_name == "error":
            return str(frame.f_locals.get("message"))
    return None


def _limit_shutdown(recorder: Recorder | Rerunner, process: int, real_files: bool) -> None:
    """TensorFlow can wait for ever for a pipeline's Python callback while Python shuts down.

    No Python thread runs by then, so the kernel keeps the time. A script that ran to its end on
    the real files is left to end as it does under `python`.
    """
    if os.getpid() == process and not (real_files and recorder.ended == "finished"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_GRACE_S)


# These run in no `threading` thread, so a script that joins all its threads does not meet them.
def _say_why() -> None:
    """What a script saves for real must not be cut off halfway."""
    time.sleep(_GRACE_S)
    print("Waiting for the script's threads and exit handlers. Ctrl-C ends them.", file=sys.stderr)


def _exit_soon() -> None:
    time.sleep(_GRACE_S)
    sys.stdout.flush()
    os._exit(0)
