"""Runs jobs on this machine, one at a time, each in a process of its own."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Self

from loopbench.execution import endings, machine
from loopbench.execution.server import Server, end_process
from loopbench.execution.tasks import Result, Task
from loopbench.execution.timing_lock import timing_turn
from loopbench.protocol import jobs

_LOOK_EVERY_S = 0.1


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
