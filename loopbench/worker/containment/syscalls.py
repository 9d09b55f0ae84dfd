"""The system calls that take a path or an address, and the seccomp filters that stop at them."""

import errno
import os
import platform
import struct
from collections.abc import Iterable
from typing import Literal, NamedTuple

Action = Literal[
    "read", "run", "open", "create", "change", "link", "remove", "rename",
    "enter", "list", "getcwd", "bind", "send", "write", "forbidden",
]  # fmt: skip
AT_SYMLINK_NOFOLLOW, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = 0x100, 0x400, 0x1000
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class PathArgument(NamedTuple):
    """Places among a system call's arguments."""

    path: int | None  # None if the call takes only a descriptor
    start: int | None = None  # the descriptor at which a relative path starts


class Syscall(NamedTuple):
    x86_64: int
    aarch64: int | None
    action: Action
    paths: tuple[PathArgument, ...] = ()
    follows_link: bool = True  # one at the end of its first path
    flags: int | None = None  # the place of that argument


_PLAIN, _AT, _OPENED = (PathArgument(0),), (PathArgument(1, 0),), (PathArgument(None, 0),)
_TWO, _TWO_AT = (*_PLAIN, PathArgument(1)), (*_AT, PathArgument(3, 2))
SYSCALLS = {
    "open": Syscall(2, None, "open", _PLAIN, flags=1),
    "openat": Syscall(257, 56, "open", _AT, flags=2),
    "creat": Syscall(85, None, "open", _PLAIN),
    "stat": Syscall(4, None, "read", _PLAIN),
    "lstat": Syscall(6, None, "read", _PLAIN, False),
    "newfstatat": Syscall(262, 79, "read", _AT, flags=3),
    "statx": Syscall(332, 291, "read", _AT, flags=2),
    "statfs": Syscall(137, 43, "read", _PLAIN),
    "access": Syscall(21, None, "read", _PLAIN),
    "faccessat": Syscall(269, 48, "read", _AT),
    "faccessat2": Syscall(439, 439, "read", _AT, flags=3),
    "readlink": Syscall(89, None, "read", _PLAIN, False),
    "readlinkat": Syscall(267, 78, "read", _AT, False),
    "getxattr": Syscall(191, 8, "read", _PLAIN),
    "lgetxattr": Syscall(192, 9, "read", _PLAIN, False),
    "listxattr": Syscall(194, 11, "read", _PLAIN),
    "llistxattr": Syscall(195, 12, "read", _PLAIN, False),
    "inotify_add_watch": Syscall(254, 27, "read", (PathArgument(1),)),
    "execve": Syscall(59, 221, "run", _PLAIN),
    "execveat": Syscall(322, 281, "run", _AT, flags=4),
    "chdir": Syscall(80, 49, "enter", _PLAIN),
    "getcwd": Syscall(79, 17, "getcwd"),
    "getdents64": Syscall(217, 61, "list"),
    "mkdir": Syscall(83, None, "create", _PLAIN, False),
    "mkdirat": Syscall(258, 34, "create", _AT, False),
    "mknod": Syscall(133, None, "create", _PLAIN, False),
    "mknodat": Syscall(259, 33, "create", _AT, False),
    "symlink": Syscall(88, None, "create", (PathArgument(1),), False),
    "symlinkat": Syscall(266, 36, "create", (PathArgument(2, 1),), False),
    "link": Syscall(86, None, "link", _TWO, False),
    "linkat": Syscall(265, 37, "link", _TWO_AT, False, flags=4),
    "unlink": Syscall(87, None, "remove", _PLAIN, False),
    "rmdir": Syscall(84, None, "remove", _PLAIN, False),
    "unlinkat": Syscall(263, 35, "remove", _AT, False, flags=2),
    "rename": Syscall(82, None, "rename", _TWO, False),
    "renameat": Syscall(264, 38, "rename", _TWO_AT, False),
    "renameat2": Syscall(316, 276, "rename", _TWO_AT, False, flags=4),
    "truncate": Syscall(76, 45, "change", _PLAIN),
    "chmod": Syscall(90, None, "change", _PLAIN),
    "fchmod": Syscall(91, 52, "change", _OPENED),
    "fchmodat": Syscall(268, 53, "change", _AT),
    "fchmodat2": Syscall(452, 452, "change", _AT, flags=3),
    "chown": Syscall(92, None, "change", _PLAIN),
    "fchown": Syscall(93, 55, "change", _OPENED),
    "lchown": Syscall(94, None, "change", _PLAIN, False),
    "fchownat": Syscall(260, 54, "change", _AT, flags=4),
    "utime": Syscall(132, None, "change", _PLAIN),
    "utimes": Syscall(235, None, "change", _PLAIN),
    "futimesat": Syscall(261, None, "change", _AT),
    "utimensat": Syscall(280, 88, "change", _AT, flags=3),
    "setxattr": Syscall(188, 5, "change", _PLAIN),
    "lsetxattr": Syscall(189, 6, "change", _PLAIN, False),
    "fsetxattr": Syscall(190, 7, "change", _OPENED),
    "removexattr": Syscall(197, 14, "change", _PLAIN),
    "lremovexattr": Syscall(198, 15, "change", _PLAIN, False),
    "fremovexattr": Syscall(199, 16, "change", _OPENED),
    "bind": Syscall(49, 200, "bind"),
    "connect": Syscall(42, 203, "send"),
    "sendto": Syscall(44, 206, "send"),
    "sendmsg": Syscall(46, 211, "send"),
    "sendmmsg": Syscall(307, 269, "send"),
    "write": Syscall(1, 64, "write"),
    "writev": Syscall(20, 66, "write"),
    "pwritev2": Syscall(328, 287, "write"),
    "sendfile": Syscall(40, 71, "write"),
    "splice": Syscall(275, 76, "write"),
    # These reach files in ways that cannot be followed. Libraries do without the first two.
    "openat2": Syscall(437, 437, "forbidden"),
    "io_uring_setup": Syscall(425, 425, "forbidden"),
    "open_by_handle_at": Syscall(304, 265, "forbidden"),
    "chroot": Syscall(161, 51, "forbidden"),
    "pivot_root": Syscall(155, 41, "forbidden"),
    "mount": Syscall(165, 40, "forbidden"),
    "umount2": Syscall(166, 39, "forbidden"),
    "move_mount": Syscall(429, 429, "forbidden"),
}
_FIRST_UNKNOWN = 463  # a later kernel's calls may take paths too, so they are forbidden


class Processor(NamedTuple):
    """How it makes a system call. Registers are given by their place in what ptrace shows."""

    audit_name: int
    arguments: tuple[int, ...]
    result: int
    number: int | None  # None where the call's number has a register set of its own
    counter: int
    instruction_bytes: int
    seccomp: int  # this and the rest are the numbers of calls that the supervisor makes
    lseek: int
    tgkill: int


MACHINE = platform.machine()
PROCESSORS = {
    "x86_64": Processor(0xC000003E, (14, 13, 12, 7, 9, 8), 10, 15, 16, 2, 317, 8, 234),
    "aarch64": Processor(0xC00000B7, (0, 1, 2, 3, 4, 5), 0, None, 32, 4, 277, 62, 131),
}
NAMES: dict[int, str] = {
    number: name
    for name, call in SYSCALLS.items()
    if (number := getattr(call, MACHINE, None)) is not None
}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _STOP, _FORBID = 0x7FFF0000, 0x7FF00000, 0x00050000 | errno.ENOSYS
_NUMBER_AT, _PROCESSOR_AT, _ARGUMENTS_AT = 0, 4, 16
_SKIPPED = 0xFFFFFFFF
_READING: tuple[Action, ...] = ("read", "run", "enter", "list", "getcwd")


def first_filter(files: bool, network: bool) -> bytes:
    """Stops only where something may be changed or sent, so that reading costs nothing."""

    def steps(name: str, call: Syscall) -> bytes:
        guarded = network if call.action == "send" else files
        if call.action in (*_READING, "write") or not (guarded or name == "connect"):
            return b""
        if call.action == "forbidden":
            return _step(_RETURN, _FORBID)
        if call.action == "open" and call.flags:
            return _by_bits(call.flags, WRITING, _STOP, _ALLOW)
        if name == "sendto":  # without an address, it sends on a connection that was allowed
            return _by_bits(5, 0xFFFFFFFF, _STOP, _ALLOW)
        return _step(_RETURN, _STOP)

    return _filter((number, steps(name, SYSCALLS[name])) for number, name in NAMES.items())


def reading_filter() -> bytes:
    """Added once the run has changed a file, since it must then read its own changes."""

    def steps(name: str, call: Syscall) -> bytes:
        if name in ("newfstatat", "statx") and call.flags:  # this is how fstat is made
            return _by_bits(call.flags, AT_EMPTY_PATH, _ALLOW, _STOP)
        return _step(_RETURN, _STOP) if call.action in (*_READING, "open") else b""

    return _filter((number, steps(name, SYSCALLS[name])) for number, name in NAMES.items())


def sending_filter() -> bytes:
    """Added once the run has been stopped, since even an open connection is then closed to it."""
    sending = (n for n, name in NAMES.items() if SYSCALLS[name].action in ("send", "write"))
    return _filter((number, _step(_RETURN, _STOP)) for number in sending)


def _filter(rules: Iterable[tuple[int, bytes]]) -> bytes:
    program = [
        _step(_LOAD, _PROCESSOR_AT),
        _step(_IF_EQUAL, PROCESSORS[MACHINE].audit_name, skip_if_true=1),
        _step(_RETURN, _FORBID),
        _step(_LOAD, _NUMBER_AT),
        _step(_IF_EQUAL, _SKIPPED, skip_if_true=2),
        _step(_IF_AT_LEAST, _FIRST_UNKNOWN, skip_if_false=1),
        _step(_RETURN, _FORBID),
    ]
    for number, steps in rules:
        if steps:
            program += [_step(_IF_EQUAL, number, skip_if_false=len(steps) // 8), steps]
    return b"".join([*program, _step(_RETURN, _ALLOW)])


def _by_bits(argument: int, bits: int, if_any: int, if_none: int) -> bytes:
    return (
        _step(_LOAD, _ARGUMENTS_AT + 8 * argument)
        + _step(_IF_ANY_BIT, bits, skip_if_false=1)
        + _step(_RETURN, if_any)
        + _step(_RETURN, if_none)
    )


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)


def describing(program: bytes, address: int) -> bytes:
    """What the kernel is handed for a filter that lies at this address."""
    return struct.pack("HP", len(program) // 8, address)
