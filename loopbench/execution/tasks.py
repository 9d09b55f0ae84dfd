"""A job with the places that it needs, and what is asked of anything that runs jobs."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol

from loopbench.errors import InputError, InternalError, ProgramError
from loopbench.execution.machine import Environment
from loopbench.protocol.containment import FOR_REAL, Terms
from loopbench.protocol.evidence import Failed
from loopbench.protocol.files import JOB_FILE, RUN_FORMAT, write_json
from loopbench.protocol.jobs import Job, R, RecordJob, Setup


@dataclass(frozen=True)
class Task(Generic[R]):
    setup: Setup
    job: Job[R]
    folder: Path  # for its evidence; it bears the job's name
    root: Path  # the folder that the program is run from
    host: str | None = None  # where it must run, for as long as that host is there

    @property
    def name(self) -> str:
        return self.folder.name

    def prepare(self) -> None:
        """Clears what an interrupted attempt left."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        stored = self.request()
        del stored["setup"]["args"]  # they may be secrets
        write_json(self.folder / JOB_FILE, {"format": RUN_FORMAT} | stored)

    def request(self) -> dict[str, Any]:
        return {"setup": self.setup.model_dump(), "job": self.job.model_dump()}

    @property
    def terms(self) -> Terms:
        if self.setup.is_shipped:
            return FOR_REAL
        return self.job.terms if isinstance(self.job, RecordJob) else self.setup.terms


def require_ok(result: R | Failed, program: str) -> R:
    """Raises the error that fits whoever is at fault."""
    if not isinstance(result, Failed):
        return result
    if result.fault == "input":
        raise InputError(result.error)
    if result.fault == "loopbench":
        raise InternalError(result.error)
    raise ProgramError(f"{program} {result.status.replace('_', ' ')}: {result.error}")


class Executor(Protocol):
    def run_all(self, tasks: Sequence[Task[Any]]) -> Iterator[Task[Any]]:
        """Yields each task once its result file is in place."""

    def environment(self) -> Environment:
        """Of the machine that runs the jobs."""
