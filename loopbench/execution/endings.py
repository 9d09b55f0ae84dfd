"""Turns the way in which a worker ended into its job's result."""

import errno
import json
import os
import re
import shutil
import signal
from pathlib import Path

from loopbench.execution.tasks import Task
from loopbench.protocol.evidence import Failed
from loopbench.protocol.files import (
    CALL_END,
    CALL_START,
    REPLY_FILE,
    SCRATCH,
    STDERR_FILE,
    STDOUT_FILE,
)
from loopbench.protocol.jobs import R, read_result

MOST_CAPTURED = 256 << 20  # bytes of stdout or stderr, a job
_KEPT_OF_FLOOD = 1 << 20
_TAIL_BYTES = 2000
_LEAST_FREE = 4096
_OUTPUTS = (STDERR_FILE, STDOUT_FILE)
_FOLDERS = re.compile(r'(?<=File ")[^"\n]*[/\\]')
FLOODED = Failed(
    error=f"the program printed more than {MOST_CAPTURED >> 20} MiB in one job, which is the "
    "limit. Check that its loop ends, or print less.",
    cause="flooded",
)


def timed_out(seconds: float) -> Failed:
    error = (
        f"the job did not end within {seconds:g} s. Check that the loop ends, or raise --timeout."
    )
    return Failed(status="timed_out", error=error)


def is_flooded(folder: Path) -> bool:
    return any(_size(folder / name) > MOST_CAPTURED for name in _OUTPUTS)


def result_of(task: Task[R], exit_code: int, stopped: Failed | None) -> R | Failed:
    """`stopped` is why the watcher ended the worker, if it did."""
    folder, reply_file = task.folder, task.folder / REPLY_FILE
    reply = json.loads(reply_file.read_bytes()) if reply_file.exists() else {}
    # After one failed write, tf.Print drops all later lines. So a full disk spoils the whole job.
    if not stopped and is_full(folder):
        raise full_disk(folder)
    reply_file.unlink(missing_ok=True)
    shutil.rmtree(folder / SCRATCH, ignore_errors=True)
    if "status" not in reply:
        reply = (stopped or Failed(status="crashed", error=crash(exit_code))).model_dump() | reply
    if reply["status"] != "ok":
        reply["stderr_tail"] = _tail(folder / STDERR_FILE)
        for name in _OUTPUTS:
            if _size(folder / name) > _KEPT_OF_FLOOD:
                (folder / name).write_bytes(_last_bytes(folder / name, _KEPT_OF_FLOOD))
    return read_result(task.job.gives, reply)


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < _LEAST_FREE


def full_disk(folder: Path | str, number: int = errno.ENOSPC) -> OSError:
    return OSError(number, os.strerror(number), str(folder))


def crash(exit_code: int) -> str:
    if exit_code >= 0:
        return f"the program's process ended early, with exit code {exit_code}."
    if exit_code == -signal.SIGKILL:
        return "the program's process was killed (SIGKILL), most often for lack of memory."
    return f"the program's process died of signal {-exit_code} ({signal.strsignal(-exit_code)})."


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _last_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, _size(path) - count))
        return file.read()


def _tail(path: Path) -> str:
    end = _last_bytes(path, 4 * _TAIL_BYTES) if path.exists() else b""
    end = end.replace(CALL_START, b"").replace(CALL_END, b"")
    text = end.decode(errors="replace").partition("\nExtension modules:")[0]
    return _FOLDERS.sub("", text).strip()[-_TAIL_BYTES:]
