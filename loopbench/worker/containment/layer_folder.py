"""How a run's private changes lie on disk. The supervisor writes them, and the recorder reads them.

`files/` holds each changed path under its absolute name. A file that was only moved, or that a
recording supplies, is not copied: a stand-in link points to its content.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from loopbench.protocol.containment import FileChanges

# The kernel takes this for "/", and no program would write it. The supervisor leaves a path that
# starts with it alone, which is how loopbench writes its own files from inside a contained run.
UNCONTAINED = "/proc/self/root/proc/self/root"
# loopbench's own code asks something of the supervisor by removing one of these.
REWIND = "/proc/loopbench/rewind"
DESCRIBE = "/proc/loopbench/describe"
CUT_OFF = "/proc/loopbench/cut-off"
_MOST_COPIES, _SMALL_FILE = 1000, 1 << 16
Log = Literal["removed", "read", "listed", "written"]


class LayerFolder:
    def __init__(self, scratch: Path) -> None:
        self.path = scratch / "layer"
        self.files, self.description = str(self.path / "files"), self.path / "changes.json"

    def note(self, log: Log, path: str) -> None:
        with (self.path / log).open("ab") as file:
            file.write(os.fsencode(path) + b"\0")

    def position(self, log: Log) -> int:
        return (self.path / log).stat().st_size if (self.path / log).exists() else 0

    def noted(self, log: Log, since: int = 0) -> set[str]:
        if self.position(log) <= since:
            return set()
        with (self.path / log).open("rb") as file:
            file.seek(since)
            return set(os.fsdecode(file.read()).split("\0")[:-1])

    def changes(self) -> FileChanges:
        """Only the supervisor can look, since a contained process never sees the layer alone."""
        found = FileChanges(removed=sorted(self.noted("removed")))
        add_tree(found, self.files, "")
        for path, content in list(found.files.items()):
            # SQLite, for one, opens a file for writing in order to read it.
            if _is_unchanged_copy(content, path) and not is_within(path, found.removed):
                del found.files[path]
        return found


def is_within(path: str, folders: Sequence[str]) -> bool:
    return (path + "/").startswith(tuple(folder + "/" for folder in folders))


def _is_unchanged_copy(copy: str, path: str) -> bool:
    try:
        copied, real = os.stat(copy), os.lstat(path)
    except OSError:
        return False
    keys = ("st_mtime_ns", "st_size", "st_mode")
    return all(getattr(copied, key) == getattr(real, key) for key in keys)


def stand_in_target(link: str) -> str | None:
    """Takes what a link points to. None if it is the program's own link."""
    return link.removeprefix(UNCONTAINED) if link.startswith(UNCONTAINED) else None


def add_tree(changes: FileChanges, folder: str, seen_as: str) -> None:
    for entry in _entries(folder):
        path = f"{seen_as}/{entry.name}"
        if entry.is_symlink() and (content := stand_in_target(os.readlink(entry))):
            changes.files[path] = content
        elif entry.is_symlink():
            changes.links[path] = os.readlink(entry)
        elif entry.is_dir():
            changes.folders.append(path)
            add_tree(changes, entry.path, path)
        elif entry.is_file():
            changes.files[path] = entry.path


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        yield from list(os.scandir(folder))
    except OSError:  # the program has just removed it, or has made it unreadable
        return


def pinned(changes: FileChanges, folder: Path) -> FileChanges:
    """The same, with a hard link to each file, so that it outlasts being removed or replaced. A
    small one is copied, since it may well be written again in place."""
    folder.mkdir(parents=True)
    files = dict(changes.files)
    for number, (path, content) in enumerate(changes.files.items()):
        # A file that was only moved is the user's own, and even a link would alter its inode.
        if content.endswith(path):
            with contextlib.suppress(OSError):  # it is on another disk, or has just gone
                is_small = number < _MOST_COPIES and os.path.getsize(content) < _SMALL_FILE
                (shutil.copy if is_small else os.link)(content, folder / str(number))
                files[path] = str(folder / str(number))
    return changes.model_copy(update={"files": files})
