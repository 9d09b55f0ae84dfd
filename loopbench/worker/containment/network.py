"""Decides which addresses a repeat may reach: only the program's own, and the system's helpers."""

import contextlib
import errno
import ipaddress
import os
import socket
import stat
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from loopbench.protocol.containment import Effects, RefusedConnection
from loopbench.worker.containment.ptrace import StoppedCall
from loopbench.worker.containment.stacks import Stacks
from loopbench.worker.containment.syscalls import SYSCALLS
from loopbench.worker.sources import current_stack

Address = str | tuple[str, int]  # a Unix socket's name, or a host and a port
# Libraries ask these for user names, logging, a screen and a GPU.
_SYSTEM_SOCKETS = (
    "/var/run/nscd/", "/run/nscd/", "/run/systemd/", "/var/lib/sss/", "/dev/log",
    "/tmp/.X11-unix/", "/tmp/nvidia-mps/", "/var/run/nvidia-",
)  # fmt: skip
_DNS = 53


def address_of(call: StoppedCall, name: str) -> Address | None:
    """None if the call names no one to reach."""
    if name in ("sendmsg", "sendmmsg"):
        at, length = struct.unpack("PI", call.read(call.arguments[1], 12))
    else:
        first = 1 if name == "connect" else 4
        at, length = call.arguments[first], call.integer(first + 1)
    if not at or length < 4:
        return None
    raw = call.read(at, min(length, 128))
    (family,), (port,) = struct.unpack_from("H", raw), struct.unpack_from("!H", raw, 2)
    if family == socket.AF_UNIX:
        return os.fsdecode(raw[2:].partition(b"\0")[0] if raw[2] else b"@" + raw[3:])
    host = {socket.AF_INET: raw[4:8], socket.AF_INET6: raw[8:24]}.get(family)
    return (socket.inet_ntop(family, host.ljust(4, b"\0")), port) if host else None


def refusal_of(address: Address) -> RefusedConnection | None:
    """None if the address may be reached."""
    if isinstance(address, str):
        # A socket that the program made in its layer is not on the real disk.
        absent = address.startswith("/") and not os.path.exists(address)
        harmless = absent or address.lstrip("@").startswith(_SYSTEM_SOCKETS)
        is_own = harmless or os.path.basename(address) in _served()
        return None if is_own else RefusedConnection(address=address)
    host, port = address
    # Port 0 sends nothing. The C library connects to it to put a host's addresses in order.
    if port == 0 or (_is_this_machine(host) and port in _served()):
        return None
    return RefusedConnection(address=None if port == _DNS else f"{host} port {port}")


class Connections:
    """Knows where the program's sockets lead, for the time when it may no longer use them."""

    def __init__(self) -> None:
        self._addresses: dict[int, Address] = {}  # by inode

    def note_connect(self, call: StoppedCall) -> None:
        if (inode := _socket_at(_descriptor(call, 0))) and (address := address_of(call, "connect")):
            self._addresses[inode] = address

    def leads_out(self, call: StoppedCall, name: str) -> bool:
        """Whether a call that connects, sends or writes would reach beyond the program."""
        descriptor = _descriptor(call, 2 if name == "splice" else 0)
        if not (inode := _socket_at(descriptor)):
            return False
        named = address_of(call, name) if SYSCALLS[name].action == "send" else None
        if address := named or self._addresses.get(inode):
            return refusal_of(address) is not None
        # It was accepted, or is one of a pair.
        return not os.getxattr(descriptor, "system.sockprotoname").startswith((b"UNIX", b"NETLINK"))


def _descriptor(call: StoppedCall, place: int) -> str:
    return f"/proc/{call.thread}/fd/{call.integer(place)}"


def _socket_at(descriptor: str) -> int | None:
    try:
        found = os.stat(descriptor)
    except OSError:  # the call itself will say so
        return None
    return found.st_ino if stat.S_ISSOCK(found.st_mode) else None


def _is_this_machine(host: str) -> bool:
    own = (entry.address for entries in psutil.net_if_addrs().values() for entry in entries)
    if host.removeprefix("::ffff:") in own:
        return True
    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _served() -> set[str | int]:
    """The names of the Unix sockets, and the ports, that the program's own processes have open."""
    found: set[str | int] = set()
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            bound = (opened.laddr for opened in process.net_connections("all") if opened.laddr)
            found |= {os.path.basename(at) if isinstance(at, str) else at[1] for at in bound}
    return found


def refuse_in_python(scratch: Path, is_measuring: Callable[[], bool]) -> None:
    """Where no supervisor can run, this refuses at least the connections that Python makes."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("socket.connect", "socket.sendto") or not (address := arguments[1]):
            return
        if refusal := refusal_of(address[:2] if isinstance(address, tuple) else str(address)):
            refusal = refusal.model_copy(
                update={"line": Stacks(scratch).users_line(current_stack()[::-1])}
            )
            Effects(refusal=refusal, stopped=(stop := is_measuring())).write(scratch)
            if stop:
                os._exit(1)
            raise ConnectionRefusedError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))

    sys.addaudithook(audit)
