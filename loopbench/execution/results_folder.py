"""The folders that commands write to."""

import contextlib
import itertools
import os
from datetime import datetime
from pathlib import Path

from loopbench.errors import InputError

_WRITTEN_INTO = ("jobs", "plots", "tables")  # in a run

RESULTS = Path("results")


def require_writable(path: Path, is_run: bool = False) -> None:
    """`path` need not exist yet. If it `is_run`, the error does not advise another --out."""
    otherwise = "use a writable copy of the run" if is_run else "give --out another folder"
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))
    if nearest.is_file():
        raise InputError(f"{nearest} is a file. Give --out a new or empty folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(_read_only(nearest, otherwise))
    for folder in (path / name for name in _WRITTEN_INTO):
        if folder.is_dir() and not folder.is_symlink() and not os.access(folder, os.W_OK):
            raise InputError(_read_only(folder, otherwise))


def _read_only(folder: Path, otherwise: str) -> str:
    name = str(folder) if folder.name else "The current folder"
    if os.statvfs(folder).f_flag & os.ST_RDONLY:
        return f"{name} is on a read-only disk, so loopbench cannot write there: {otherwise}."
    return (
        f"{name} is read-only for you, so loopbench cannot write there. Make it writable "
        f"(chmod -R u+w, if it is yours), or {otherwise}."
    )


def new_folder(name: str) -> Path:
    require_writable(RESULTS)
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{name}"
    for number in itertools.count(1):
        path = RESULTS / (stem if number == 1 else f"{stem}-{number}")
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path
