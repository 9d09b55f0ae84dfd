"""A private layer over the real disk: where each path's content is, and where a change goes.

Every path here is absolute, has no links in its folders, and is named as the program sees it. An
OSError is what the program's own system call would have met.
"""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from loopbench.protocol.containment import MOST_COPIED_BYTES, FileChanges, RefusedWrite
from loopbench.worker.containment.layer_folder import (
    UNCONTAINED,
    LayerFolder,
    is_within,
    pinned,
    stand_in_target,
)

_NOT_FILES = ("/proc", "/sys", "/dev")
_SHARED_MEMORY = "/dev/shm"


class FirstChange(Exception):
    """Raised before anything is changed, so that reading can be watched from then on."""


class CannotRedirect(Exception):
    def __init__(self, refusal: RefusedWrite) -> None:
        self.refusal = refusal
        self.may_only_read = False  # as SQLite, which then opens the file read-only


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _is_at_or_below(path: str, paths: set[str]) -> bool:
    while path and paths:
        if path in paths:
            return True
        path = path.rpartition("/")[0]
    return False


class Layer:
    def __init__(self, scratch: Path, caches: Sequence[str]) -> None:
        """Files in the run's own temp folder are real, and so are new ones in the `caches`."""
        self.folder = LayerFolder(scratch)
        self._files, self._temp, self._caches = self.folder.files, str(scratch / "temp"), caches
        os.makedirs(self._files)
        self._removed: set[str] = set()  # real paths, which are hidden with all that is below them
        self._cached: set[str] = set()
        self._start: FileChanges | None = None
        self.in_use = False

    def seen_as(self, actual: str) -> str:
        return actual.removeprefix(self._files) or "/"

    def locate(self, path: str) -> str:
        """Where the path's content lies. For a removed path, it is a place where nothing is."""
        if not self.in_use or path == "/":
            return path
        private = self._files + path
        try:
            return stand_in_target(os.readlink(private)) or private
        except OSError as error:
            exists = error.errno == errno.EINVAL
            return private if exists or _is_at_or_below(path, self._removed) else path

    def real_folder(self, path: str) -> str | None:
        """The real folder that shows through at this path."""
        shows = os.path.isdir(path) and not _is_at_or_below(path, self._removed)
        return path if shows else None

    def listing(self, folder: str) -> dict[str, os.DirEntry[str]]:
        entries = {}
        if self.real_folder(folder):
            entries = {
                entry.name: entry for entry in os.scandir(folder) if entry.path not in self._removed
            }
        if os.path.isdir(self._files + folder):
            entries |= {entry.name: entry for entry in os.scandir(self._files + folder)}
        return entries

    def is_own(self, actual: str) -> bool:
        """Whether what is there may be changed where it lies."""
        if is_within(actual, _NOT_FILES) and not is_within(actual, [_SHARED_MEMORY]):
            return True
        return is_within(actual, (self._files, self._temp)) or _is_at_or_below(actual, self._cached)

    def to_create(self, path: str) -> str:
        if os.path.lexists(self.locate(path)):
            raise failure(errno.EEXIST)
        return self._new_place(path)

    def _new_place(self, path: str) -> str:
        if self.is_own(path):
            return path
        self._require_writable_folder(folder := os.path.dirname(path))
        is_new = not os.path.lexists(path) and self.locate(path) == path
        if is_new and is_within(path, self._caches) and self.real_folder(folder):
            self._cached.add(path)
            return path
        return self._private_place(path)

    def to_change(self, path: str, emptied: bool = False) -> str:
        """Gives a copy of it that may be changed. One that is to be `emptied` needs no content."""
        found = os.lstat(actual := self.locate(path))
        if self.is_own(actual):
            return actual
        private = self._private_place(path)
        if stat.S_ISDIR(found.st_mode):
            self._add_folder(path)
            return private
        copy = str(self.folder.path / "copy")
        try:
            if stat.S_ISLNK(found.st_mode):
                os.symlink(os.readlink(actual), copy)
            elif emptied or not stat.S_ISREG(found.st_mode):
                Path(copy).touch()
            elif found.st_size > MOST_COPIED_BYTES:
                raise failure(errno.EFBIG)
            else:
                shutil.copyfile(actual, copy)
            shutil.copystat(actual, copy, follow_symlinks=False)
            os.replace(copy, private)
        except OSError as error:
            Path(copy).unlink(missing_ok=True)
            refusal = RefusedWrite(path=path, size=found.st_size, errno=error.errno or errno.EIO)
            raise CannotRedirect(refusal) from None
        return private

    def link(self, old: str, new: str) -> None:
        """A file of the user's gets a stand-in, so that none of it is copied."""
        actual, place = self.locate(old), self.to_create(new)
        if stat.S_ISREG(os.lstat(actual).st_mode) and place != new and not self.is_own(actual):
            os.symlink(UNCONTAINED + actual, place)
        else:
            os.link(self.to_change(old), place, follow_symlinks=False)

    def close_caches(self) -> None:
        self._caches = ()
        self._cached.clear()

    def remove(self, path: str, as_folder: bool) -> None:
        if self.is_own(path):
            return os.rmdir(path) if as_folder else os.unlink(path)
        self._require_removable(path, as_folder)
        if os.path.lexists(private := self._private_place(path)):
            os.rmdir(private) if as_folder else os.unlink(private)
        self._hide(path)

    def rename(self, old: str, new: str) -> None:
        is_folder = stat.S_ISDIR(os.lstat(self.locate(old)).st_mode)
        if old == new:
            return
        if is_within(new, [old]):
            raise failure(errno.EINVAL)
        if os.path.lexists(self.locate(new)):
            self._require_removable(new, is_folder)
        if not self.is_own(old):
            self._require_writable_folder(os.path.dirname(old))
        target = self._new_place(new)
        if self.is_own(old):
            source = old
        elif target != new:
            source = self._with_stand_ins(old)
        elif is_folder:  # among real files, a stand-in would lead a write to the user's own
            raise failure(errno.EXDEV)
        else:
            source = self.to_change(old)
        try:
            os.rename(source, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            with contextlib.suppress(FileNotFoundError):
                os.rmdir(target) if is_folder else os.unlink(target)
            shutil.move(source, target)
        for path in (old, new):
            if not self.is_own(path):
                self._hide(path)

    def _with_stand_ins(self, path: str) -> str:
        """Brings a file or a whole folder into the layer, and copies none of it."""
        actual, private = self.locate(path), self._private_place(path)
        if os.path.islink(actual):
            self.to_change(path)
        elif os.path.isdir(actual):
            self._add_folder(path)
            for name in self.listing(path):
                self._with_stand_ins(f"{path}/{name}")
        elif actual == path:
            os.symlink(UNCONTAINED + path, private)
        return private

    def _hide(self, path: str) -> None:
        if path not in self._removed and os.path.lexists(path):
            self._removed.add(path)
            self.folder.note("removed", path)

    def _require_removable(self, path: str, as_folder: bool) -> None:
        is_folder = stat.S_ISDIR(os.lstat(self.locate(path)).st_mode)
        if is_folder != as_folder:
            raise failure(errno.EISDIR if is_folder else errno.ENOTDIR)
        if is_folder and self.listing(path):
            raise failure(errno.ENOTEMPTY)
        self._require_writable_folder(os.path.dirname(path))

    def _require_writable_folder(self, folder: str) -> None:
        """Libraries try a folder and fall back on another, so they must fail where they would."""
        if not os.access(self.real_folder(folder) or self.locate(folder), os.W_OK | os.X_OK):
            raise failure(errno.EACCES)

    def _private_place(self, path: str) -> str:
        if not self.in_use:
            self.in_use = True
            raise FirstChange
        self._add_folder(os.path.dirname(path))
        return self._files + path

    def _add_folder(self, path: str) -> None:
        if not os.path.isdir(private := self._files + path):
            self._add_folder(os.path.dirname(path))
            os.mkdir(private)
            if self.real_folder(path):
                os.chmod(private, os.stat(path).st_mode | stat.S_IRWXU)

    def lay_out(self, changes: FileChanges) -> None:
        self.in_use = self.in_use or not changes.is_empty
        for path in changes.removed:
            self._hide(path)
        for path in changes.folders:
            self._add_folder(path)
        stand_ins = {path: UNCONTAINED + content for path, content in changes.files.items()}
        for path, target in (changes.links | stand_ins).items():
            os.symlink(target, self._private_place(path))

    def rewind(self) -> None:
        """Puts the files back as they were when this was first called."""
        now = self.folder.changes()
        if self._start is None:
            self._start = pinned(now, self.folder.path / "start")
        for path in (*now.files, *now.links):
            os.unlink(self._files + path)
        # The folders of that time stay, since the program may be standing in one.
        for path in set(now.folders) - set(self._start.folders):
            shutil.rmtree(self._files + path, ignore_errors=True)
        self._removed.clear()
        (self.folder.path / "removed").unlink(missing_ok=True)
        self.lay_out(self._start)
