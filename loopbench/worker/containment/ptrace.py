"""Looks at and alters the system call at which a thread has stopped."""

import ctypes
import errno
import functools
import os
import struct
from collections.abc import Mapping
from typing import Any

from loopbench.worker.containment import syscalls

CONTINUE, TO_NEXT_SYSCALL, INTERRUPT, LISTEN = 7, 24, 0x4207, 0x4208
NEW_TASK_EVENTS, EXEC_EVENT, SECCOMP_EVENT, STOP_EVENT = (1, 2, 3), 4, 7, 128
SYSCALL_STOP = 0x85
_GET_EVENT, _GET_REGISTERS, _SET_REGISTERS, _SEIZE, _GET_CALL = (
    0x4201, 0x4204, 0x4205, 0x4206, 0x420E,
)  # fmt: skip
# Marks syscall stops; follows forks, threads, execs and filters; kills all if the tracer dies.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_GET_SIGNAL, _SENDER_AT = 0x4202, 16
_GENERAL_REGISTERS, _NUMBER_REGISTER = 1, 0x404
_LEAVING = 2
_PR_SET_NO_NEW_PRIVS, _SET_FILTER, _FOR_ALL_THREADS = 38, 1, 1
_RED_ZONE = 128  # bytes below the stack pointer that a function may be using
_USUAL_PATH, _LONGEST_PATH = 256, 4096
_Registers, _Span = ctypes.c_long * 34, ctypes.c_size_t * 2
_seen = ctypes.create_string_buffer(88)
_libc = ctypes.CDLL(None, use_errno=True)


@functools.cache
def _ptrace() -> Any:
    _libc.ptrace.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    return _libc.ptrace


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def request(kind: int, thread: int, address: int = 0, data: Any = 0) -> None:
    _checked(_ptrace()(kind, thread, address, data))


def seize(process: int) -> None:
    request(_SEIZE, process, data=_OPTIONS)


def signal_thread(process: int, thread: int, number: int) -> None:
    _libc.syscall(syscalls.PROCESSORS[syscalls.MACHINE].tgkill, process, thread, number)


def event_detail(thread: int) -> int:
    request(_GET_EVENT, thread, data=ctypes.byref(detail := ctypes.c_ulong()))
    return detail.value


def signal_sender(thread: int) -> int:
    """The process that sent the signal at which the thread has stopped."""
    request(_GET_SIGNAL, thread, data=(details := ctypes.create_string_buffer(128)))
    return struct.unpack_from("i", details, _SENDER_AT)[0]


def add_filter_here(program: bytes) -> None:
    held = ctypes.create_string_buffer(program)
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    seccomp = syscalls.PROCESSORS[syscalls.MACHINE].seccomp
    described = syscalls.describing(program, ctypes.addressof(held))
    if _checked(_libc.syscall(seccomp, _SET_FILTER, _FOR_ALL_THREADS, described)):
        raise OSError(errno.EPERM, "a thread has a filter of its own")


class StoppedCall:
    """A system call that a thread is about to make, or `is_leaving`."""

    def __init__(self, thread: int, memory: int) -> None:
        """`memory` is a descriptor of its process's memory."""
        self.thread, self._memory = thread, memory
        self._processor = syscalls.PROCESSORS[syscalls.MACHINE]
        request(_GET_CALL, thread, 88, _seen)
        stage, _, stack, self.number, *self.arguments = struct.unpack_from("B7x9q", _seen)
        self.is_leaving = stage == _LEAVING
        self._free_below = stack - _RED_ZONE
        self._before: Any = None  # the registers, once they have been altered
        self._overwritten: list[tuple[int, bytes]] = []
        self._result: int | None = None
        self.added_filter: bytes | None = None

    def integer(self, place: int) -> int:
        return ctypes.c_int(self.arguments[place]).value

    def read(self, address: int, count: int) -> bytes:
        return os.pread(self._memory, count, address)

    def write(self, address: int, content: bytes) -> None:
        os.pwrite(self._memory, content, address)

    def text(self, place: int) -> str:
        start, end, _ = self.read(self.arguments[place], _USUAL_PATH).partition(b"\0")
        whole = start if end else self.read(self.arguments[place], _LONGEST_PATH)
        return os.fsdecode(whole.partition(b"\0")[0])

    def lend(self, content: bytes) -> int:
        """Puts bytes on the thread's stack until the call is over, and gives their address."""
        self._free_below = address = (self._free_below - len(content)) & ~0xF
        self._overwritten.append((address, self.read(address, len(content))))
        self.write(address, content)
        return address

    def answer(self, result: int) -> None:
        """Gives the thread this result, and does not make the call."""
        registers = self._registers()
        registers[self._processor.result] = result
        self._store(registers, number=-1)

    def alter(
        self, arguments: Mapping[int, int], number: int | None = None, result: int | None = None
    ) -> None:
        """Makes another call in its place. The thread gets `result`, or else that call's."""
        self._before, self._result = self._registers(), result
        registers = _Registers.from_buffer_copy(self._before)
        for place, value in arguments.items():
            registers[self._processor.arguments[place]] = value
        self._store(registers, number)

    def add_filter_first(self, program: bytes) -> None:
        """Has the thread add a filter to its process, and then begin its own call again."""
        described = self.lend(syscalls.describing(program, self.lend(program)))
        self.alter({0: _SET_FILTER, 1: _FOR_ALL_THREADS, 2: described}, self._processor.seccomp)
        self.added_filter = program

    @property
    def is_altered(self) -> bool:
        return self._before is not None

    def finish(self) -> None:
        """Hides the alteration from the thread, which has stopped again on leaving the call."""
        registers, processor = self._before, self._processor
        if self.added_filter:
            registers[processor.counter] -= processor.instruction_bytes
            if processor.number is not None:
                registers[processor.result] = self.number
        elif self._result is None:
            registers[processor.result] = self._registers()[processor.result]
        else:
            registers[processor.result] = self._result
        self._store(registers)
        for address, content in self._overwritten:
            self.write(address, content)

    def _registers(self) -> Any:
        self._transfer(_GET_REGISTERS, _GENERAL_REGISTERS, registers := _Registers())
        return registers

    def _store(self, registers: Any, number: int | None = None) -> None:
        if number is not None and self._processor.number is not None:
            registers[self._processor.number] = number
        elif number is not None:
            self._transfer(_SET_REGISTERS, _NUMBER_REGISTER, ctypes.c_int(number))
        self._transfer(_SET_REGISTERS, _GENERAL_REGISTERS, registers)

    def _transfer(self, kind: int, register_set: int, values: Any) -> None:
        span = _Span(ctypes.addressof(values), ctypes.sizeof(values))
        request(kind, self.thread, register_set, span)
