"""A job with the places that it needs, and what is asked of anything that runs jobs."""

import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from loopbench.execution.machine import Environment
from loopbench.protocol import jobs
from loopbench.protocol.jobs import Job

Result = dict[str, Any]


@dataclass(frozen=True)
class Task:
    job: Job
    folder: Path  # for its evidence
    root: Path  # the folder that the program is run from
    host: str | None = None  # where it must run, for as long as that host is there

    def prepare(self) -> None:
        """Clears what an interrupted attempt left."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        jobs.write_json(self.folder / jobs.JOB_FILE, dataclasses.asdict(self.job))


def stops_the_block(survey: Result) -> bool:
    """What fails while loading fails at every setting. What fails later may need more threads."""
    return survey["status"] != "ok" and bool(
        survey.get("stage") != "run" or survey.get("bad_input")
    )


class Executor(Protocol):
    def run_all(self, tasks: Sequence[Task]) -> Iterator[Task]:
        """Yields each task once its result file is in place."""

    def environment(self) -> Environment:
        """Of the machine that runs the jobs."""
