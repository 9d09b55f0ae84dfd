"""What runs inside a Dask worker: it takes a job with its source files and returns the evidence."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopbench.execution import machine, surroundings
from loopbench.execution.leftovers import scratch_folder
from loopbench.execution.local import LocalWorkers
from loopbench.execution.server import close_idle
from loopbench.execution.tasks import Task
from loopbench.protocol.evidence import Failed
from loopbench.protocol.files import RESULT_FILE
from loopbench.protocol.jobs import Request

_IDLE_S = 60.0  # a client that was killed cannot say that it is done
_one_job = threading.Lock()
_clients: dict[str, LocalWorkers] = {}
_timers: dict[str, threading.Timer] = {}


@dataclass(frozen=True)
class ProgramFiles:
    contents: dict[str, bytes]  # by relative path
    root: str  # the folder among them that the program is run from


def describe() -> tuple[str, machine.Environment]:
    return machine.host(), machine.environment()


def run_job(
    client: str,
    name: str,
    request: dict[str, Any],
    environments: surroundings.Environments,
    files: ProgramFiles,
) -> dict[str, bytes]:
    if timer := _timers.pop(client, None):
        timer.cancel()
    with _one_job, scratch_folder() as scratch:
        asked = Request.model_validate(request)
        home = Path(scratch, "program")
        task: Task[Any] = Task(
            asked.setup, asked.job, Path(scratch, "jobs", name), home / files.root
        )
        task.root.mkdir(parents=True)
        for path, content in files.contents.items():
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_bytes(content)
        surroundings.remember(task.root, environments)
        try:
            result = _clients.setdefault(client, LocalWorkers()).run(task)
        finally:
            surroundings.remember(task.root, {})
            _timers[client] = timer = threading.Timer(_IDLE_S, close, [client])
            timer.daemon = True
            timer.start()
        evidence = {file.name: file.read_bytes() for file in task.folder.iterdir()}
        if isinstance(result, Failed):  # the user knows a file by its place beside the program
            error = result.error.replace(f"{task.root.resolve()}/", "")
            shown = result.model_copy(update={"error": error})
            evidence[RESULT_FILE] = shown.model_dump_json().encode()
        return evidence


def close(client: str) -> None:
    if workers := _clients.pop(client, None):
        workers.__exit__()
        close_idle()
