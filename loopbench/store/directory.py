"""Opens a run directory and reads its evidence. It reads only JSON and text, and runs nothing."""

import contextlib
import io
import itertools
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from loopbench.errors import InputError
from loopbench.protocol.evidence import Failed
from loopbench.protocol.files import JOB_FILE, RESULT_FILE, RUN_FORMAT, STDERR_FILE
from loopbench.protocol.jobs import R, Request, read_result
from loopbench.protocol.journal import JOURNAL_FILE, Journal, read_journal
from loopbench.protocol.migrations import runs as migrations
from loopbench.store.manifest import Manifest
from loopbench.store.own_files import OwnFiles

MANIFEST_FILE = "manifest.json"
COMPLETE_FILE = "complete.json"
PAGE_FILE = "report.html"
PACKED_JOBS = "jobs.zip"  # may stand in for the jobs folder, where a run is kept or passed on
_NAME_A_RUN = "Name a folder that `loopbench run`, `explain` or `tune` wrote."

T = TypeVar("T")


class _Completed(BaseModel):
    jobs: list[str]


class Run:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not (self.path / MANIFEST_FILE).is_file():
            raise InputError(_no_run(self.path))
        self._packed = self._list_packed()
        data = self._json(MANIFEST_FILE)
        found = data.get("format")
        if type(found) is not int or found < 1:
            raise InputError(
                f"{self.path} is not a loopbench run: its {MANIFEST_FILE} has no format version."
            )
        if found > RUN_FORMAT:
            raise InputError(
                f"{self.path} has format {found}, which is newer than this loopbench reads "
                f"({RUN_FORMAT}). Upgrade loopbench to open it."
            )
        self.manifest = self.read(MANIFEST_FILE, Manifest.model_validate)
        self._results: dict[str, Any] = {}
        self._requests: dict[str, Request] = {}

    @cached_property
    def own(self) -> OwnFiles:
        return OwnFiles(self.path)

    @property
    def complete(self) -> bool:
        return (self.path / COMPLETE_FILE).is_file()

    def folder(self, job: str) -> Path:
        return self.path / "jobs" / job

    def claim(self, job: str) -> None:
        self.own.claim(self.folder(job))

    def has_finished(self, job: str) -> bool:
        return self._has(f"jobs/{job}/{RESULT_FILE}")

    def finished_jobs(self) -> list[str]:
        files = [*self.path.glob(f"jobs/*/{RESULT_FILE}"), *map(Path, self._packed)]
        return sorted({file.parent.name for file in files if file.name == RESULT_FILE})

    def result(self, job: str, gives: type[R]) -> R | Failed | None:
        """None until the job has finished."""
        if job not in self._results and self.has_finished(job):
            with self._reading(f"jobs/{job}/{RESULT_FILE}"):
                self._results[job] = read_result(gives, migrations.result(self._stored, job))
        return self._results.get(job)

    def succeeded(self, job: str, gives: type[R]) -> R | None:
        return None if isinstance(result := self.result(job, gives), Failed) else result

    def request(self, job: str) -> Request:
        if job not in self._requests:
            with self._reading(f"jobs/{job}/{JOB_FILE}"):
                self._requests[job] = Request.model_validate(migrations.request(self._stored, job))
        return self._requests[job]

    @property
    def _stored(self) -> migrations.StoredRun:
        return migrations.StoredRun(
            self.manifest.command,
            self._first_block,
            self.has_finished,
            lambda job, file: self._json(f"jobs/{job}/{file}"),
        )

    @cached_property
    def _first_block(self) -> dict[str, Any]:
        return (
            self.manifest.experiments[0].blocks[0].model_dump(include={"name", "survey", "threads"})
        )

    def series(self, name_of: Callable[[int], str], gives: type[R]) -> dict[str, R | Failed]:
        """The results of numbered jobs, by name, up to the first that has not finished."""
        names = itertools.takewhile(self.has_finished, map(name_of, itertools.count()))
        return {name: result for name in names if (result := self.result(name, gives))}

    def read(self, name: str, into_type: Callable[[dict[str, Any]], T]) -> T:
        """Reads a file beside the jobs."""
        with self._reading(name):
            return into_type(migrations.other_file(name, self._json(name)))

    def read_if_there(self, name: str, into_type: Callable[[dict[str, Any]], T]) -> T | None:
        return self.read(name, into_type) if (self.path / name).is_file() else None

    def write(self, name: str, data: dict[str, Any]) -> None:
        """Writes a file beside the jobs."""
        self.own.write_json(name, data | {"format": RUN_FORMAT})

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        """Only here can a file be found damaged. Any error after this is loopbench's own."""
        try:
            yield
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise self.damaged(f"{name}, {place}: {first['msg']}") from None
        except (LookupError, TypeError, AttributeError) as error:  # in a migration
            raise self.damaged(f"{name} does not hold what was written ({error!r:.200})") from None

    def journal(self, experiment: str) -> Journal | None:
        """What the experiment's program did when it was recorded, if it was."""
        return read_journal(self.path, self._journal_file(experiment))

    def keep_journal(self, experiment: str, journal: Journal) -> None:
        """It outlives the recording, and so is kept without the user's data."""
        kept = journal.without_inputs().model_dump(mode="json")
        self.own.write_json(self._journal_file(experiment), kept)

    def _journal_file(self, experiment: str) -> str:
        is_first = experiment == self.manifest.experiments[0].name
        return JOURNAL_FILE if is_first else f"{experiment}-{JOURNAL_FILE}"

    def stderr(self, job: str) -> bytes:
        return self._bytes(f"jobs/{job}/{STDERR_FILE}")

    def require_all_jobs(self) -> None:
        for job in (
            self.read(COMPLETE_FILE, _Completed.model_validate).jobs if self.complete else ()
        ):
            if not self.has_finished(job):
                raise self.damaged(f"jobs/{job}/{RESULT_FILE} is missing")

    def _json(self, name: str) -> dict[str, Any]:
        content = self._bytes(name)
        try:
            data = json.loads(content)
        except (ValueError, RecursionError):
            data = None
        if not isinstance(data, dict) or not data:
            raise self.damaged(f"{name} is not the JSON that was written")
        return data

    def _has(self, name: str) -> bool:
        return name in self._packed or (self.path / name).is_file()

    def _bytes(self, name: str) -> bytes:
        if (file := self.path / name).is_file():
            return file.read_bytes()
        if name not in self._packed:
            raise self.damaged(f"{name} is missing")
        with self._archive() as archive:
            return archive.read(name)

    def _list_packed(self) -> set[str]:
        if not (self.path / PACKED_JOBS).is_file():
            return set()
        with self._archive() as archive:
            return {name for name in archive.namelist() if name.startswith("jobs/")}

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BytesIO((self.path / PACKED_JOBS).read_bytes()))

    @contextlib.contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            yield self._zip
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise self.damaged(f"{PACKED_JOBS} cannot be read ({error})") from None

    def damaged(self, what: str) -> InputError:
        return InputError(
            f"{self.path} is damaged: {what}. Restore it from a copy, or delete the folder of "
            "any damaged job and repeat the command that made the run with --resume."
        )


def page_of(run: Path) -> Path:
    return OwnFiles(run).place(PAGE_FILE)


def runs_in(folder: Path) -> list[Path]:
    """Oldest first."""
    manifests = sorted(folder.glob(f"*/{MANIFEST_FILE}"), key=lambda file: file.stat().st_mtime)
    return [file.parent for file in manifests]


def _no_run(path: Path) -> str:
    if not path.exists():
        return f"{path}: there is no such folder. {_NAME_A_RUN}"
    if path.is_file():
        return f"{path} is a file, not a run. {_NAME_A_RUN}"
    if (path / "jobs").is_dir():
        return f"{path} is damaged, or is not a run: it has no {MANIFEST_FILE}."
    inside = runs_in(path)
    hint = f"Did you mean {inside[-1]}?" if inside else _NAME_A_RUN
    return f"{path} is not a run: it has no {MANIFEST_FILE}. {hint}"
