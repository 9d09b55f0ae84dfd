"""Runs a user's script once, in a new interpreter, with its output left where it can be seen."""

import codecs
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, Any, NamedTuple

from loopbench.execution.endings import is_full
from loopbench.execution.leftovers import KeptProcess, scratch_folder
from loopbench.execution.server import Server
from loopbench.protocol.containment import Effects
from loopbench.protocol.files import STDERR_FILE, STDOUT_FILE
from loopbench.protocol.recording import ScriptLaunch, ScriptRequest, is_recording

_TO_CLEAN_UP_S = 20.0  # after Ctrl-C or a timeout; a script inside one long call cannot notice
_TO_SPEAK_S = 3.0


class ScriptEnding(NamedTuple):
    exit_code: int | None  # None if it ran out of time
    effects: Effects
    filled_disk: bool  # the one that holds its private files


def own_hash_seed() -> str | None:
    """The one that the user has fixed for their scripts."""
    seed = os.environ.get("PYTHONHASHSEED", "")
    return seed if seed.isdecimal() else None


def run_script(
    request: ScriptRequest, folder: Path, timeout: float | None, server: Server | None = None
) -> ScriptEnding:
    """Ctrl-C is passed on, and then raised. With a `server`, the script starts in a fork of it."""
    with scratch_folder() as scratch:
        Effects.make_room(scratch)
        request = request.model_copy(update={"scratch": str(scratch)})
        exit_code = (
            _run_forked(server, request, folder) if server else _run(request, folder, timeout)
        )
        return ScriptEnding(exit_code, Effects.read(scratch), is_full(scratch))


def _run_forked(server: Server, request: ScriptRequest, folder: Path) -> int | None:
    with scratch_folder() as output:
        server.start_job(
            ScriptLaunch(request=request, root=str(folder.resolve()), folder=str(output))
        )
        exit_code = server.exit_code(None)
        if not request.is_rerun:
            echo_output(output)
    return exit_code


def echo_output(folder: Path) -> None:
    """Shows what a program printed into a job's folder."""
    for name, stream in ((STDOUT_FILE, sys.stdout), (STDERR_FILE, sys.stderr)):
        stream.write((folder / name).read_text("utf-8", "replace"))


def _run(request: ScriptRequest, folder: Path, timeout: float | None) -> int | None:
    streams = (sys.stdout, sys.stderr)
    for stream in streams:
        stream.flush()
    out, err = map(_descriptor, streams)
    environment = {"PYTHONUNBUFFERED": "1"}  # so that nothing is lost if it is killed
    if request.is_rerun:  # the user has seen its output, and the order of its sets is chosen
        out = err = subprocess.DEVNULL
        environment = {"PYTHONHASHSEED": str(own_hash_seed() or request.hash_seed)}
    process = KeptProcess(
        "loopbench.worker.recorder",
        [json.dumps(request.model_dump())],
        cwd=folder,
        stdin=subprocess.DEVNULL if request.is_rerun else None,
        stdout=out,
        stderr=err,
        env=os.environ | environment,
    )
    pumps = [
        threading.Thread(target=_pump, args=(pipe, stream), daemon=True)
        for pipe, stream in zip((process.stdout, process.stderr), streams, strict=True)
        if pipe
    ]
    for pump in pumps:
        pump.start()
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        _interrupt(process, request, _TO_CLEAN_UP_S)
        return None
    except KeyboardInterrupt:
        _interrupt(process, request, None if request.terms.real_files else _TO_CLEAN_UP_S)
        raise
    finally:
        process.end()
        for pump in pumps:
            pump.join(1)


def _descriptor(stream: Any) -> int:
    """A notebook's stream, or a test's, is no file that another process could write to."""
    return stream.fileno() if stream in (sys.__stdout__, sys.__stderr__) else subprocess.PIPE


def _pump(pipe: IO[bytes], stream: Any) -> None:
    with pipe:
        chunks = iter(lambda: os.read(pipe.fileno(), 1 << 16), b"")
        for text in codecs.iterdecode(chunks, "utf-8", "replace"):
            stream.write(text)
            stream.flush()


def _interrupt(process: KeptProcess, request: ScriptRequest, patience: float | None) -> None:
    # A script has not begun until it has a recording, and a contained rerun has nothing to lose.
    if not (request.terms.real_files if request.is_rerun else is_recording(Path(request.out))):
        return
    process.send_signal(signal.SIGINT)
    try:
        process.wait(patience or _TO_SPEAK_S)
    except subprocess.TimeoutExpired:
        if not patience:
            print("Waiting for the script to end. Ctrl-C again kills it.", file=sys.stderr)
            process.wait()
        elif request.terms.real_files:
            print(
                "The script was killed. A file that it was writing may be cut short.",
                file=sys.stderr,
            )
