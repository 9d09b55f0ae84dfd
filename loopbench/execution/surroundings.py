"""Gives a job the files and the environment that the recorded program had made for its call."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from loopbench.protocol.containment import FileChanges
from loopbench.protocol.recording import DATA_FOLDER, damaged, read_recording

Environments = dict[str, dict[str, str | None]]  # by call or pipeline
# A script's variables may be secrets, so they are kept here and not in its recording.
_environments: dict[Path, Environments] = {}


class Provisions(NamedTuple):
    files: FileChanges
    environment: dict[str, str | None]
    at_import: dict[str, str]  # what must be set before TensorFlow is imported


def remember(recording: Path, environments: Environments) -> None:
    _environments.pop(recording.resolve(), None)
    if environments:
        _environments[recording.resolve()] = environments


def remembered(recording: Path) -> Environments:
    return _environments.get(recording.resolve(), {})


def provisions(folder: Path, call: int | None) -> Provisions:
    """`folder` is a recording, unless `call` is None."""
    if call is None:
        return Provisions(FileChanges(), {}, {})
    recording = read_recording(folder)
    saved, data = recording.at(call).surroundings, folder.resolve() / DATA_FOLDER
    for path, digest in saved.files.files.items():
        if not (data / digest).is_file():
            raise damaged(folder, f"its copy of {os.path.basename(path)} is missing")
    files = {path: str(data / digest) for path, digest in saved.files.files.items()} | saved.moved
    environment = saved.switches | remembered(folder).get(recording.at(call).name, {})
    return Provisions(
        saved.files.model_copy(update={"files": files}), environment, saved.switches_at_import
    )


def unset_variables(folder: Path, call: int) -> list[str]:
    """The environment variables that the program set and its call uses, but a job would lack."""
    known = os.environ.keys() | provisions(folder, call).environment.keys()
    withheld = read_recording(folder).at(call).surroundings.withheld
    return [name for name in withheld if name not in known]


@contextlib.contextmanager
def lending_for_real(changes: FileChanges) -> Iterator[None]:
    """For --in-place, which has no layer: makes the recording's files that the real disk lacks,
    and removes them afterwards."""
    with contextlib.ExitStack() as made:
        wanted = [*map(Path, changes.folders), *(Path(file).parent for file in changes.files)]
        for folder in sorted({above for path in wanted for above in (path, *path.parents)}):
            if not folder.exists():
                folder.mkdir()
                made.callback(_remove_if_empty, folder)
        for path, content in changes.files.items():
            if not os.path.lexists(path):
                made.callback(Path(path).unlink, missing_ok=True)
                shutil.copyfile(content, path)
        yield


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
