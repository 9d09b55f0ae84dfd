"""Runs jobs on this machine, one at a time, each in a process of its own."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from loopbench.execution import endings, machine
from loopbench.execution.faults import blamed
from loopbench.execution.leftovers import scratch_folder
from loopbench.execution.server import Server, end_process
from loopbench.execution.tasks import Task
from loopbench.protocol.evidence import Failed, Finished
from loopbench.protocol.files import RESULT_FILE, write_json
from loopbench.protocol.jobs import CallJob, R, TimingJob

_LOOK_EVERY_S = 0.1
WAITING = "Another loopbench is timing on this machine. The two take turns, so this takes longer."
_POLL_S = 0.02


class LocalWorkers:
    """Use it in a `with` block: leaving the block ends any job that is still running."""

    def __init__(self, say: Callable[[str], None] = lambda text: None) -> None:
        self._server: Server | None = None
        self._say = say

    def __enter__(self) -> Self:
        self._server = Server.take()
        return self

    def __exit__(self, *error: object) -> None:
        if server := self._server:
            self._server = None
            server.give_back()

    @property
    def import_s(self) -> float:
        """How long TensorFlow took to import, which says how fast this machine is."""
        return self._server.import_s if self._server else 0.0

    def environment(self) -> machine.Environment:
        return machine.environment()

    def run_all(self, tasks: Sequence[Task[Any]]) -> Iterator[Task[Any]]:
        for task in tasks:
            self.run(task)
            yield task

    def run(self, task: Task[R]) -> R | Failed:
        def attempt(job: CallJob) -> Finished | Failed:
            # The job may have had one thread, which is loopbench's choice and not the program's.
            setup = task.setup.model_copy(
                update={"threads": max(task.setup.threads, machine.cores())}
            )
            with scratch_folder() as scratch:
                return self._watch(Task(setup, job, scratch / "call", task.root))

        with timing_turn(self._say) if isinstance(task.job, TimingJob) else nullcontext():
            result = self._watch(task)
        # An option of `tune` that fails has given its answer.
        if isinstance(result, Failed) and not task.setup.rewrite:
            result = blamed(result, task.job, attempt)
        write_json(task.folder / RESULT_FILE, result.model_dump())
        return result

    def _watch(self, task: Task[R]) -> R | Failed:
        task.prepare()
        if self._server is None or not self._server.alive:
            self.__exit__()
            self._server = Server()
        with scratch_folder() as temp:
            try:
                return _follow(task, self._server, temp)
            except BaseException:
                self.__exit__()  # the job must end before its folders are removed or unlocked
                raise


def _follow(task: Task[R], server: Server, temp: Path) -> R | Failed:
    timeout = task.setup.timeout
    pid = server.start_job(folder=task.folder, root=task.root, temp=temp)
    start, stopped = time.monotonic(), None
    while (exit_code := server.exit_code(_LOOK_EVERY_S)) is None:
        if stopped:
            continue
        if endings.is_flooded(task.folder):
            stopped = endings.FLOODED
        elif time.monotonic() - start > timeout:
            stopped = endings.timed_out(timeout)
        if stopped:
            end_process(pid)
    known = {"job_s": time.monotonic() - start, "timeout": timeout, "host": machine.host()}
    return endings.result_of(task, exit_code, stopped).model_copy(update=known)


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
