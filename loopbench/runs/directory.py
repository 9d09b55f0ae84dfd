"""Opens a run directory and reads its evidence. It reads only JSON and text, and runs nothing."""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from loopbench.errors import InputError
from loopbench.execution.tasks import Result
from loopbench.protocol import jobs
from loopbench.runs.manifest import FORMAT, Manifest

MANIFEST_FILE = "manifest.json"
COMPLETE_FILE = "complete.json"


class Run:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not (self.path / MANIFEST_FILE).is_file():
            raise InputError(_no_run(self.path))
        data = self.read_json(self.path / MANIFEST_FILE)
        found = data.get("format")
        if type(found) is not int or found < 1:
            raise InputError(
                f"{self.path} is not a loopbench run: its {MANIFEST_FILE} has no format version."
            )
        if found > FORMAT:
            raise InputError(
                f"{self.path} has format {found}, which is newer than this loopbench reads "
                f"({FORMAT}). Upgrade loopbench to open it."
            )
        try:
            self.manifest = Manifest.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            raise self.damaged(
                f"{MANIFEST_FILE}, {'.'.join(map(str, first['loc']))}: {first['msg']}"
            ) from None
        self._results: dict[str, Result] = {}

    @property
    def complete(self) -> bool:
        return (self.path / COMPLETE_FILE).is_file()

    def folder(self, job: str) -> Path:
        return self.path / "jobs" / job

    def result(self, job: str) -> Result | None:
        """None until the job has finished."""
        if job not in self._results:
            if not (file := self.folder(job) / jobs.RESULT_FILE).is_file():
                return None
            self._results[job] = self.read_json(file)
        return self._results[job]

    def series(self, name_of: Callable[[int], str]) -> dict[str, Result]:
        """The results of numbered jobs, by name, up to the first that has not finished."""
        names = itertools.takewhile(self.result, map(name_of, itertools.count()))
        return {name: self._results[name] for name in names}

    def stderr(self, job: str) -> bytes:
        if not (file := self.folder(job) / jobs.STDERR_FILE).is_file():
            raise self.damaged(f"{file.relative_to(self.path)} is missing")
        return file.read_bytes()

    def require_all_jobs(self) -> None:
        for job in self.read_json(self.path / COMPLETE_FILE)["jobs"] if self.complete else ():
            if not (self.folder(job) / jobs.RESULT_FILE).is_file():
                raise self.damaged(f"jobs/{job}/{jobs.RESULT_FILE} is missing")

    def read_json(self, file: Path) -> dict[str, Any]:
        try:
            data = json.loads(file.read_bytes())
        except (ValueError, RecursionError):
            data = None
        if not isinstance(data, dict) or not data:
            raise self.damaged(f"{file.relative_to(self.path)} is not the JSON that was written")
        return data

    def damaged(self, what: str) -> InputError:
        return InputError(
            f"{self.path} is damaged: {what}. Restore it from a copy, or delete the folder of "
            "any damaged job and repeat the command that made the run with --resume."
        )

    @contextlib.contextmanager
    def distrusted(self) -> Iterator[None]:
        """A stored run's files may be well-formed and still not what was written."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise self.damaged(f"its evidence does not fit together ({error!r:.200})") from error


def runs_in(folder: Path) -> list[Path]:
    """Oldest first."""
    manifests = sorted(folder.glob(f"*/{MANIFEST_FILE}"), key=lambda file: file.stat().st_mtime)
    return [file.parent for file in manifests]


def _no_run(path: Path) -> str:
    if not path.exists():
        return f"{path}: there is no such folder. Name the folder that `loopbench run` wrote."
    if path.is_file():
        return f"{path} is a file, not a run. Name the folder that `loopbench run` wrote."
    if (path / "jobs").is_dir():
        return f"{path} is damaged, or is not a run: it has no {MANIFEST_FILE}."
    inside = runs_in(path)
    hint = (
        f"Did you mean {inside[-1]}?" if inside else "Name the folder that `loopbench run` wrote."
    )
    return f"{path} is not a run: it has no {MANIFEST_FILE}. {hint}"
