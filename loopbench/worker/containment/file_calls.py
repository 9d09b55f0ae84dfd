"""Turns each system call on a file into the same call on the layer."""

import contextlib
import errno
import itertools
import os
import socket
import stat
import struct
from collections import deque
from collections.abc import Callable
from pathlib import Path

from loopbench.protocol.files import write_json
from loopbench.worker.containment import syscalls
from loopbench.worker.containment.layer import CannotRedirect, Layer, failure
from loopbench.worker.containment.layer_folder import (
    CUT_OFF,
    DESCRIBE,
    REWIND,
    UNCONTAINED,
    Log,
    stand_in_target,
)
from loopbench.worker.containment.paths import Resolved, Resolver
from loopbench.worker.containment.ptrace import StoppedCall
from loopbench.worker.containment.syscalls import SYSCALLS, PathArgument

_CURRENT_FOLDER = -100
_NO_REPLACE = 1
_CREAT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_UNIX = struct.pack("H", socket.AF_UNIX)
# The position that ends a listing of the layer. Higher ones mark a listing that is under way.
_END = 1 << 30
_FILE, _FOLDER, _LINK, _OTHER = 8, 4, 10, 0


class AskedToCutOff(Exception):
    """The recorder is about to stop the script."""


class FileCalls:
    def __init__(self, layer: Layer, watches_use: bool) -> None:
        """With `watches_use`, it notes which of its own files the program goes on to use."""
        self._layer, self._resolver, self._watches_use = layer, Resolver(layer), watches_use
        self._listings: dict[int, deque[tuple[str, int, int]]] = {}  # what is left, by position
        self._positions = itertools.count(_END + 1)
        self._opened_privately: set[str] = set()  # folders
        self._socket_folders: dict[str, int] = {}

    def handle(self, call: StoppedCall, name: str) -> None:
        """An OSError is the call's result."""
        kind = SYSCALLS[name]
        if kind.action == "list":
            return self._list(call)
        if kind.action == "getcwd":
            return self._getcwd(call)
        if kind.action == "bind":
            return self.redirect_socket(call, self._layer.to_create)
        texts = [self._text(call, argument) for argument in kind.paths]
        if texts[0] == CUT_OFF:
            raise AskedToCutOff
        if texts[0] in (REWIND, DESCRIBE):
            return self._oblige(call, texts[0])
        if not texts[0] and kind.action == "change":
            return self._change_opened(call, kind.paths[0])
        if not all(texts) and kind.action == "link":  # it would give a descriptor's file a name
            raise failure(errno.ENOENT)
        if all(texts) and not texts[0].startswith(UNCONTAINED):
            self._redirect(call, name, texts)

    def _redirect(self, call: StoppedCall, name: str, texts: list[str]) -> None:
        kind = SYSCALLS[name]
        flags = call.integer(kind.flags) if kind.flags else _CREAT if name == "creat" else 0
        follows = _follows_link(kind, flags, texts[0]), False
        found = [
            self._resolve(call, argument.start, text, follow)
            for argument, text, follow in zip(kind.paths, texts, follows, strict=False)
        ]
        paths = [resolved.path for resolved in found]
        slashes = ["/" if text.endswith("/") else "" for text in texts]
        if kind.action == "open" and flags & os.O_CREAT and slashes[0]:
            raise failure(errno.EISDIR)
        if kind.action in ("remove", "rename"):
            if any(slashes) and not stat.S_ISDIR(os.lstat(self._layer.locate(paths[0])).st_mode):
                raise failure(errno.ENOTDIR)
            self._remove_or_rename(name, paths, flags)
            return call.answer(0)
        if kind.action == "link":
            self._layer.link(*paths)
            return call.answer(0)
        place = self._place(kind.action, paths[0], flags)
        if kind.action == "open" and flags & os.O_DIRECTORY and not flags & syscalls.WRITING:
            place = self._same_folder(texts[0], paths[0], place)
        if place != paths[0] or not found[0].is_plain:
            call.alter({kind.paths[0].path or 0: call.lend(os.fsencode(f"{place}{slashes[0]}\0"))})

    def _same_folder(self, text: str, path: str, place: str) -> str:
        """`rm -r` climbs back through "..", and checks that it finds the folder that it left."""
        if text == ".." and path not in self._opened_privately:
            return self._layer.real_folder(path) or place
        if place != path:
            self._opened_privately.add(path)
        return place

    def _oblige(self, call: StoppedCall, request: str) -> None:
        """loopbench's own code asks for these from inside the run."""
        if request == REWIND:
            self._resolver.forget()
            self._layer.rewind()
        else:
            write_json(self._layer.folder.description, self._layer.folder.changes().model_dump())
        call.answer(0)

    def _text(self, call: StoppedCall, argument: PathArgument) -> str:
        given = argument.path is not None and call.arguments[argument.path]
        return call.text(argument.path or 0) if given else ""

    def _resolve(self, call: StoppedCall, start: int | None, text: str, follow: bool) -> Resolved:
        if not text.startswith("/"):
            text = os.path.join(_opened(call, start), text)
        return self._resolver.resolve(text, call.thread, follow)

    def _place(self, action: syscalls.Action, path: str, flags: int) -> str:
        layer = self._layer
        if action == "create":
            return self._note("written", path, layer.to_create(path))
        if action == "change":
            return self._note("written", path, layer.to_change(path))
        if action == "open" and flags & syscalls.WRITING:
            return self._note("written", path, self._to_write(path, flags))
        actual = layer.locate(path)
        if action == "enter":  # in the real folder, most relative paths need no altering
            return layer.real_folder(path) or actual
        if action == "run" and actual != path and not layer.is_own(actual):
            return layer.to_change(path)  # it was moved, and an interpreter would get its old name
        return self._note("read", path, actual)

    def _to_write(self, path: str, flags: int) -> str:
        layer, actual = self._layer, self._layer.locate(path)
        if flags & os.O_TMPFILE == os.O_TMPFILE:  # it has no name, so any folder will do
            return layer.folder.files
        if flags & os.O_CREAT and (flags & os.O_EXCL or not os.path.lexists(actual)):
            return layer.to_create(path)
        if not stat.S_ISREG(os.lstat(actual).st_mode):
            return actual
        if flags & syscalls.WRITING == os.O_CREAT:
            return actual
        if not os.access(actual, os.W_OK) and actual == path:
            raise failure(errno.EACCES)
        emptied = bool(flags & os.O_TRUNC)
        if flags & os.O_RDWR and not emptied:
            self._note("read", path, actual)
        try:
            return layer.to_change(path, emptied)
        except CannotRedirect as error:
            error.may_only_read = flags & (os.O_RDWR | os.O_APPEND | os.O_TRUNC) == os.O_RDWR
            raise

    def _remove_or_rename(self, name: str, paths: list[str], flags: int) -> None:
        self._resolver.forget()
        self._note("read", paths[0], self._layer.locate(paths[0]))
        if len(paths) == 1:
            return self._layer.remove(paths[0], name == "rmdir" or bool(flags))
        if flags & ~_NO_REPLACE:
            raise failure(errno.EINVAL)  # as on any disk that cannot swap two files
        if flags and os.path.lexists(self._layer.locate(paths[1])):
            raise failure(errno.EEXIST)
        self._note("written", paths[1], self._layer.locate(os.path.dirname(paths[1])))
        self._layer.rename(*paths)

    def _change_opened(self, call: StoppedCall, argument: PathArgument) -> None:
        """A file that is open only for reading can still have its mode or its times changed."""
        if argument.start is None:
            raise failure(errno.ENOENT)
        if not self._layer.is_own(_opened(call, argument.start)):
            call.answer(0)

    def _note(self, log: Log, path: str, actual: str) -> str:
        if self._watches_use and actual != path:
            with contextlib.suppress(OSError):  # the program's own call must not fail for this
                self._layer.folder.note(log, path)
        return actual

    def close(self) -> None:
        for descriptor in self._socket_folders.values():
            os.close(descriptor)

    def redirect_socket(self, call: StoppedCall, place_of: Callable[[str], str]) -> None:
        """For `bind` and `connect`, since a Unix socket has a path too."""
        address = call.read(call.arguments[1], min(call.integer(2), 128))
        name = os.fsdecode(address[2:].partition(b"\0")[0])
        if not address.startswith(_UNIX) or not name:
            return
        path, is_plain = self._resolve(call, None, name, follow=False)
        try:
            place = place_of(path)
        except FileExistsError:
            raise failure(errno.EADDRINUSE) from None
        if place != path or not is_plain:
            # An address holds 108 bytes, and the path through a descriptor of ours is short.
            folder, name = os.path.split(place)
            if folder not in self._socket_folders:
                self._socket_folders[folder] = os.open(folder, os.O_PATH)
            short = f"/proc/{os.getpid()}/fd/{self._socket_folders[folder]}/{name}"
            address = _UNIX + os.fsencode(short) + b"\0"
            call.alter({1: call.lend(address), 2: len(address)})

    def _getcwd(self, call: StoppedCall) -> None:
        actual = _opened(call, None)
        if (seen_as := self._layer.seen_as(actual)) != actual:
            if len(answer := os.fsencode(seen_as) + b"\0") > call.arguments[1]:
                raise failure(errno.ERANGE)
            call.write(call.arguments[0], answer)
            call.answer(len(answer))

    def _list(self, call: StoppedCall) -> None:
        """Lists a folder with changes. The descriptor's position says how far the listing is."""
        folder = self._layer.seen_as(_opened(call, 0))
        if not os.path.isdir(self._layer.folder.files + folder):
            return
        about = Path(f"/proc/{call.thread}/fdinfo/{call.integer(0)}").read_text()
        position = int(about.split()[1])
        if position == 0:
            left = deque(map(_described, self._layer.listing(folder).values()))
            self._note("listed", folder, self._layer.locate(folder))
        elif position in self._listings:
            left = self._listings.pop(position)
        elif position == _END:
            return call.answer(0)
        else:
            return  # the listing began before the folder changed
        content, position = b"", next(self._positions)
        while (
            left and len(content) + len(record := _record(*left[0], position)) <= call.arguments[2]
        ):
            content += record
            left.popleft()
        if left:
            self._listings[position] = left
        call.write(call.arguments[1], content)
        lseek = syscalls.PROCESSORS[syscalls.MACHINE].lseek
        call.alter({1: position if left else _END, 2: os.SEEK_SET}, lseek, len(content))


def _opened(call: StoppedCall, place: int | None) -> str:
    """The actual path of a descriptor among the arguments, or else of the current folder."""
    number = _CURRENT_FOLDER if place is None else call.integer(place)
    link = "cwd" if number == _CURRENT_FOLDER else f"fd/{number}"
    return os.readlink(f"/proc/{call.thread}/{link}")


def _follows_link(kind: syscalls.Syscall, flags: int, text: str) -> bool:
    if kind.action == "open":
        if flags & os.O_CREAT and text.endswith("/"):
            return False  # the kernel refuses this before it looks at the name
        exclusive = os.O_CREAT | os.O_EXCL
        return not flags & os.O_NOFOLLOW and flags & exclusive != exclusive
    if kind.action == "link":
        return bool(flags & syscalls.AT_SYMLINK_FOLLOW)
    if kind.action in ("read", "change") and text.endswith("/"):
        return True
    return kind.follows_link and not flags & syscalls.AT_SYMLINK_NOFOLLOW


def _described(entry: os.DirEntry[str]) -> tuple[str, int, int]:
    if entry.is_symlink():
        kind = _FILE if stand_in_target(os.readlink(entry)) else _LINK
    else:
        kind = _FOLDER if entry.is_dir() else _FILE if entry.is_file() else _OTHER
    return entry.name, entry.inode(), kind


def _record(name: str, inode: int, kind: int, position: int) -> bytes:
    """An entry as getdents64 gives it."""
    spelt = os.fsencode(name)
    length = (19 + len(spelt) + 8) & ~7
    return (struct.pack("QqHB", inode, position, length, kind) + spelt).ljust(length, b"\0")
