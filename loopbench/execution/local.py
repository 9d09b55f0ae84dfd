"""Runs jobs on this machine, one at a time, each in a process of its own."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from loopbench.execution import endings, machine
from loopbench.execution.server import Server, end_process
from loopbench.execution.tasks import Result, Task
from loopbench.protocol import jobs

_LOOK_EVERY_S = 0.1
WAITING = "Another loopbench is timing on this machine; taking turns with it."
_POLL_S = 0.02


class LocalWorkers:
    """Use it in a `with` block: leaving the block ends every process that it started."""

    def __init__(self, say: Callable[[str], None] = lambda text: None) -> None:
        self._server: Server | None = None
        self._say = say

    def __enter__(self) -> Self:
        self._server = Server()
        return self

    def __exit__(self, *error: object) -> None:
        if self._server:
            self._server.close()
        self._server = None

    def environment(self) -> machine.Environment:
        return machine.environment()

    def run_all(self, tasks: Sequence[Task]) -> Iterator[Task]:
        for task in tasks:
            self.run(task)
            yield task

    def run(self, task: Task) -> Result:
        task.prepare()
        with timing_turn(self._say) if task.job.kind == "timing" else nullcontext():
            result = self._watch(task) | {"host": machine.host()}
        jobs.write_json(task.folder / jobs.RESULT_FILE, result)
        return result

    def _watch(self, task: Task) -> Result:
        if self._server is None or not self._server.alive:
            self.__exit__()
            self._server = Server()
        server = self._server
        pid = server.start_job(folder=str(task.folder.resolve()), root=str(task.root.resolve()))
        start, stopped = time.monotonic(), None
        while (exit_code := server.exit_code(_LOOK_EVERY_S)) is None:
            if stopped:
                continue
            if endings.is_flooded(task.folder):
                stopped = endings.FLOODED
            elif time.monotonic() - start > task.job.timeout:
                stopped = endings.timed_out(task.job.timeout)
            if stopped:
                end_process(pid)
        seconds = time.monotonic() - start
        return endings.result_of(task.folder, exit_code, stopped) | {
            "job_s": seconds,
            "timeout": task.job.timeout,
        }


def _lock(name: str) -> FileLock:
    return FileLock(Path(tempfile.gettempdir()) / f"loopbench-{name}.lock", mode=0o666)


@contextlib.contextmanager
def timing_turn(say: Callable[[str], None]) -> Iterator[None]:
    # Whoever waits holds the queue, so a run cannot take a second turn ahead of them.
    queue, turn = _lock("timing-queue"), _lock("timing")
    try:
        with queue.acquire(poll_interval=_POLL_S):
            try:
                turn.acquire(blocking=False)
            except Timeout:
                say(WAITING)
                turn.acquire(poll_interval=_POLL_S)
    except PermissionError:  # another user's lock; the load meter still notices their work
        pass
    try:
        yield
    finally:
        turn.release()
