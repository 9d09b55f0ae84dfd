"""Resolves a path as the kernel would if the layer were part of the disk."""

import errno
import os
import re
import stat
from typing import NamedTuple

from loopbench.worker.containment.layer import Layer, failure

_STREAM = re.compile(r"/proc/\d+/fd/[12]")  # output stays output, even if it goes to a file
_MOST_LINKS = 40
_MOST_REMEMBERED = 100_000


class Resolved(NamedTuple):
    path: str
    is_plain: bool  # left to itself, the kernel would come to the same path


class Resolver:
    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self._folders: dict[str, Resolved] = {}

    def forget(self) -> None:
        """For when something has been removed or renamed."""
        self._folders.clear()

    def resolve(self, given: str, thread: int, follow: bool, links: int = 0) -> Resolved:
        """`given` is absolute. With `follow`, a link at its end is followed too."""
        seen_as = self._layer.seen_as(given)
        head, _, name = seen_as.rstrip("/").rpartition("/")
        folder, is_plain = self._folder(head, thread, links)
        is_plain = is_plain and seen_as == given
        if name in ("", ".", ".."):
            is_plain = is_plain and self._layer.locate(folder) == folder
            return Resolved(os.path.dirname(folder) if name == ".." else folder, is_plain)
        path = os.path.join(folder, name)
        if not follow or _STREAM.fullmatch(path):
            return Resolved(path, is_plain)
        if path in ("/proc/self", "/proc/thread-self"):
            return Resolved(f"/proc/{thread}", is_plain)
        try:
            target = os.readlink(actual := self._layer.locate(path))
        except OSError:
            return Resolved(path, is_plain)
        # A descriptor's link may lead to a pipe, or to a file that has no name any more.
        if path.startswith("/proc/") and not (target[0] == "/" and os.path.lexists(target)):
            return Resolved(path, is_plain)
        if links > _MOST_LINKS:
            raise failure(errno.ELOOP)
        found = self.resolve(os.path.join(folder, target), thread, True, links + 1)
        return Resolved(found.path, found.is_plain and is_plain and actual == path)

    def _folder(self, given: str, thread: int, links: int) -> Resolved:
        if not given:
            return Resolved("/", True)
        if found := self._folders.get(given):
            return found
        found = self.resolve(given, thread, True, links)
        if not stat.S_ISDIR(os.stat(self._layer.locate(found.path)).st_mode):
            raise failure(errno.ENOTDIR)
        differs_by_thread = given.startswith(("/proc/", "/dev/fd"))
        if not differs_by_thread and len(self._folders) < _MOST_REMEMBERED:
            self._folders[given] = found
        return found
