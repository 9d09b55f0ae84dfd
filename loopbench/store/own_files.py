"""The list of what loopbench wrote in a run's folder. Nothing else there is replaced or removed."""

import contextlib
import hashlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import Any

from loopbench.errors import InputError
from loopbench.protocol.files import write_whole

LIST_FILE = "written.jsonl"
_CLAIMED = "claimed"  # in place of a digest, for a file or a folder that workers write
_EARLIER = "*"  # in place of a name: the run began before runs had a list
_BESIDE = "loopbench-"


class OwnFiles:
    """Names are relative to the run. A file is loopbench's while it holds what loopbench wrote."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._digests: defaultdict[str, set[str]] = defaultdict(set)
        if (run / LIST_FILE).is_file():
            for line in (run / LIST_FILE).read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # a kill may have cut it short
                    name, digest = json.loads(line)
                    self._digests[name].add(digest)
        self._predates_list = _EARLIER in self._digests or not (run / LIST_FILE).exists()

    def begin(self) -> None:
        """For a new run."""
        write_whole(self._run / LIST_FILE, b"")
        self._digests.clear()
        self._predates_list = False

    def place(self, name: str) -> Path:
        """Where a report's file goes: beside anything of another's that has its name."""
        folder, _, file = name.rpartition("/")
        while folder and _is_no_folder(self._run / folder):
            folder = _BESIDE + folder
        while not self._is_free(str(PurePosixPath(folder, file))):
            file = _BESIDE + file
        return self._run / folder / file

    def write(self, name: str, content: bytes) -> Path:
        path = self.place(name)
        path.parent.mkdir(exist_ok=True)
        self._note(path.relative_to(self._run).as_posix(), _digest(content))
        write_whole(path, content)
        return path

    def write_json(self, name: str, data: Any) -> None:
        """For a file that is read back, and so can have no other name."""
        if not self._is_free(name):
            raise InputError(
                f"{self._run / name} was written by something else, perhaps by the program, and "
                "loopbench needs that name. Give --out a folder that the program does not write to."
            )
        self.write(name, json.dumps(data, allow_nan=False).encode())

    def adopt(self, name: str) -> None:
        """Takes a file for loopbench's own, as it now stands."""
        self._note(name, _digest((self._run / name).read_bytes()))

    def claim(self, path: Path) -> None:
        self._note(path.relative_to(self._run).as_posix(), _CLAIMED)

    def remove(self, start: str = "", but: Collection[Path] = ()) -> None:
        """Removes what is loopbench's, of all whose name has this start."""
        for name in [name for name in self._digests if name.startswith(start)]:
            path = self._run / name
            # The list may come from someone else's run, and so may name anything.
            inside = self._run.resolve() in path.resolve().parents
            if path in but or not inside or path.resolve() != self._run.resolve() / name:
                continue
            is_claimed = _CLAIMED in self._digests[name]
            if is_claimed and path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif is_claimed or self._is_own(name):
                path.unlink(missing_ok=True)
            if path.parent != self._run:
                with contextlib.suppress(OSError):
                    path.parent.rmdir()

    def _is_own(self, name: str) -> bool:
        path = self._run / name
        is_file = path.is_file() and not path.is_symlink()
        return is_file and _digest(path.read_bytes()) in self._digests.get(name, ())

    def _is_free(self, name: str) -> bool:
        if self._predates_list and name not in self._digests:
            return not (self._run / name).is_dir()
        return not os.path.lexists(self._run / name) or self._is_own(name)

    def _note(self, name: str, digest: str) -> None:
        """Comes before the write, so that a kill cannot leave a file that is not listed."""
        if self._predates_list and _EARLIER not in self._digests and name != _EARLIER:
            self._note(_EARLIER, "")
        if digest not in self._digests[name]:
            self._digests[name].add(digest)
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
            with open(os.open(self._run / LIST_FILE, flags, 0o666), "w", encoding="ascii") as file:
                print(json.dumps([name, digest]), file=file)


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
