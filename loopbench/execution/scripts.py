"""Runs a user's script once, in a new interpreter, with its output left where it can be seen."""

import codecs
import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, Any

from loopbench.execution.leftovers import KeptProcess, scratch_folder
from loopbench.protocol.recording import ScriptRequest, is_recording

_TO_CLEAN_UP_S = 20.0  # after Ctrl-C or a timeout; a script inside one long call cannot notice


def run_script(request: ScriptRequest, folder: Path, timeout: float | None) -> int | None:
    """Gives its exit code, or None if it ran out of time. Ctrl-C is passed on, and then raised."""
    with scratch_folder() as temp:
        return _run(request.model_copy(update={"temp": str(temp)}), folder, timeout)


def _run(request: ScriptRequest, folder: Path, timeout: float | None) -> int | None:
    streams = (sys.stdout, sys.stderr)
    for stream in streams:
        stream.flush()
    out, err = map(_descriptor, streams)
    process = KeptProcess(
        "loopbench.worker.recorder",
        [request.model_dump_json()],
        cwd=folder,
        stdout=out,
        stderr=err,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},  # so that nothing is lost if it is killed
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
        _interrupt(process, request)
        return None
    except KeyboardInterrupt:
        _interrupt(process, request)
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


def _interrupt(process: KeptProcess, request: ScriptRequest) -> None:
    if is_recording(Path(request.out)):  # until then, the script has not begun
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_TO_CLEAN_UP_S)
