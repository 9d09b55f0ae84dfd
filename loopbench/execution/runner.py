"""Runs jobs, wherever their evidence is kept. A job that has finished is never run again, which
is all that resuming takes."""

import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from loopbench.execution.tasks import Executor, Task
from loopbench.protocol.evidence import Failed
from loopbench.protocol.files import RESULT_FILE
from loopbench.protocol.jobs import R, read_result

Progress = Callable[[str, int, int], None]  # what is being done, steps done, steps expected


class JobFolders(Protocol):
    """Where each job's evidence is kept, by the job's name."""

    def folder(self, job: str) -> Path: ...

    def claim(self, job: str) -> None:
        """Is called before the job's folder is written."""

    def has_finished(self, job: str) -> bool: ...

    def result(self, job: str, gives: type[R]) -> R | Failed | None: ...


class ScratchFolders:
    """For jobs that no run keeps."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def folder(self, job: str) -> Path:
        return self._path / job

    def claim(self, job: str) -> None:
        """A scratch folder holds nobody else's files."""

    def has_finished(self, job: str) -> bool:
        return (self.folder(job) / RESULT_FILE).is_file()

    def result(self, job: str, gives: type[R]) -> R | Failed | None:
        if not self.has_finished(job):
            return None
        return read_result(gives, json.loads((self.folder(job) / RESULT_FILE).read_bytes()))


class JobRunner:
    def __init__(
        self, executor: Executor, folders: JobFolders, progress: Progress | None = None
    ) -> None:
        """`progress` is told of each job. It is also told `expected`, which callers adjust."""
        self.executor, self.folders = executor, folders
        self.expected = 0
        self._progress, self._done = progress, 0
        self._numbers = itertools.count()

    def new_name(self) -> str:
        """For a job that is not looked up again."""
        return f"job-{next(self._numbers)}"

    def run(self, tasks: Sequence[Task[R]], doing: str = "") -> list[R | Failed]:
        waiting = [task for task in tasks if not self.folders.has_finished(task.name)]
        self._advance(doing, len(tasks) - len(waiting))
        for task in tasks:
            self.folders.claim(task.name)
        for _ in self.executor.run_all(waiting):
            self._advance(doing, 1)
        results = (self.folders.result(task.name, task.job.gives) for task in tasks)
        return [result for result in results if result]

    def _advance(self, doing: str, jobs: int) -> None:
        self._done += jobs
        if self._progress:
            self._progress(doing, self._done, max(self.expected, self._done + 1))
