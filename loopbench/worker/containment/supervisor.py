"""Follows every thread of a contained run, and acts on the system calls at which they stop.

A seccomp filter stops the thread, and ptrace swaps its path or refuses its call. If this process
dies, the kernel kills the program. Overlay mounts are not used because containers forbid them, and
Landlock because it can only refuse a write.
"""

import contextlib
import errno
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

from loopbench.protocol.containment import Effects, Refusal, RefusedConnection, Terms
from loopbench.worker.containment import network, ptrace, syscalls
from loopbench.worker.containment.file_calls import AskedToCutOff, FileCalls
from loopbench.worker.containment.layer import (
    CannotRedirect,
    FirstChange,
    Layer,
    failure,
)
from loopbench.worker.containment.lineage import Lineage
from loopbench.worker.containment.ptrace import StoppedCall
from loopbench.worker.containment.stacks import SHOW_STACKS, Stacks

_TO_SHOW_STACKS_S = 0.3
_ANY_THREAD = 0x40000000
_STAY_AWAKE_S = 200e-6
_STOP_S = 50e-6  # about what it takes to wake this process, and then the program again


def _next_event() -> tuple[int, int]:
    """Stops come in bursts, and waking up for each would take longer than handling it."""
    until = time.perf_counter() + _STAY_AWAKE_S
    while time.perf_counter() < until:
        if (event := os.waitpid(-1, _ANY_THREAD | os.WNOHANG))[0]:
            return event
        os.sched_yield()
    return os.waitpid(-1, _ANY_THREAD)


class Supervisor:
    def __init__(
        self,
        process: int,
        terms: Terms,
        layer: Layer,
        files: FileCalls,
        is_measuring: Callable[[], bool],
    ) -> None:
        self._process, self._terms, self._layer, self._files = process, terms, layer, files
        self._is_measuring, self._stacks = is_measuring, Stacks(layer.folder.path.parent)
        self._threads: dict[int, int] = {}  # each one's process
        self._memories: dict[int, int] = {}  # a descriptor, by process
        self._lineage = Lineage()
        self._filters: dict[int, set[bytes]] = {}  # that each process has been given since
        self._reading_filter = syscalls.reading_filter()
        self._sending_filter: bytes | None = None  # once the run is cut off
        self._connections = network.Connections()
        self._altered: dict[int, StoppedCall] = {}  # by thread, until it leaves the call
        self._refusal: Refusal | None = None
        self._stopping, self._delay_s = False, 0.0

    def follow(self) -> int:
        """Returns the wait status of the first process, once that has ended."""
        try:
            while True:
                thread, status = _next_event()
                if os.WIFSTOPPED(status):
                    with contextlib.suppress(ProcessLookupError):  # it was killed meanwhile
                        self._on_stop(thread, status >> 16, os.WSTOPSIG(status))
                elif thread == self._process:
                    return status
                else:
                    self._forget(thread)
        except BaseException:
            self._kill()  # it cannot go on without a supervisor
            raise
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self._files.close()
            for process in list(self._memories):
                self._close_memory(process)

    def effects(self) -> Effects:
        refusal = self._refusal
        if isinstance(refusal, RefusedConnection):
            refusal = refusal.model_copy(update={"line": self._stacks.shown_line()})
        changes = self._layer.folder.changes()
        return Effects(
            wrote=bool(changes.files or changes.links or changes.removed),
            refusal=refusal,
            stopped=self._stopping,
            delay_s=self._delay_s,
        )

    def _forget(self, thread: int) -> None:
        for table in (self._threads, self._altered, self._filters):
            table.pop(thread, None)
        self._close_memory(thread)
        self._lineage.forget(thread)

    def _on_stop(self, thread: int, event: int, number: int) -> None:
        if thread not in self._threads:
            status = Path(f"/proc/{thread}/status").read_bytes()
            self._threads[thread] = int(status.partition(b"\nTgid:")[2].split()[0])
        passed_on = 0
        if event == ptrace.SECCOMP_EVENT or number == ptrace.SYSCALL_STOP:
            start = time.perf_counter()
            self._on_call(
                StoppedCall(thread, self._memory_of(thread)), event == ptrace.SECCOMP_EVENT
            )
            if self._delay_s or self._is_measuring():
                self._delay_s += time.perf_counter() - start + _STOP_S
        elif event in ptrace.NEW_TASK_EVENTS:
            self._on_start(ptrace.event_detail(thread), thread)
        elif event == ptrace.EXEC_EVENT:
            self._altered.pop(ptrace.event_detail(thread), None)
            self._close_memory(thread)
            self._lineage.note_exec(thread)
        elif event == ptrace.STOP_EVENT and number != signal.SIGTRAP:
            return ptrace.request(ptrace.LISTEN, thread)  # it stays stopped, as its signal asks
        elif not event:
            passed_on = number
            # A timeout or Ctrl-C. The script may also interrupt a child of its own.
            if number == signal.SIGINT and ptrace.signal_sender(thread) not in self._threads:
                self._cut_off(thread)
        closely = thread in self._altered or self._missing_filter(thread)
        ptrace.request(ptrace.TO_NEXT_SYSCALL if closely else ptrace.CONTINUE, thread, 0, passed_on)

    def _on_start(self, thread: int, starter: int) -> None:
        asked = self._lineage.thread_at_fault()
        self._lineage.note_start(thread, starter)
        if self._lineage.thread_at_fault() != asked:
            self._ask_for_line()

    def _memory_of(self, thread: int) -> int:
        """-1 for a process that hides its memory, whose calls on files then fail."""
        if (process := self._threads[thread]) not in self._memories:
            with contextlib.suppress(OSError):
                self._memories[process] = os.open(f"/proc/{thread}/mem", os.O_RDWR)
        return self._memories.get(process, -1)

    def _close_memory(self, process: int) -> None:
        if process in self._memories:
            os.close(self._memories.pop(process))

    def _missing_filter(self, thread: int) -> bytes | None:
        needed = (self._sending_filter, self._reading_filter if self._layer.in_use else None)
        added = self._filters.get(self._threads[thread], ())
        return next((program for program in needed if program and program not in added), None)

    def _interrupt_others(self, thread: int) -> None:
        """Each is then given the filters that it lacks, before it makes another call."""
        for other in self._threads.keys() - {thread}:
            with contextlib.suppress(ProcessLookupError):
                ptrace.request(ptrace.INTERRUPT, other)

    def _cut_off(self, thread: int) -> None:
        """From now on, nothing leaves a contained run."""
        if not (self._terms.real_files or self._sending_filter):
            self._layer.close_caches()
            self._sending_filter = syscalls.sending_filter()
            self._interrupt_others(thread)

    def _on_call(self, call: StoppedCall, by_filter: bool) -> None:
        if call.is_leaving and (altered := self._altered.pop(call.thread, None)):
            altered.finish()
            if program := altered.added_filter:
                self._filters.setdefault(self._threads[call.thread], set()).add(program)
        if call.is_leaving or call.thread in self._altered:
            return
        try:
            if program := self._missing_filter(call.thread):
                call.add_filter_first(program)
            elif by_filter:
                self._handle(call, syscalls.NAMES[call.number])
        except FirstChange:
            call.add_filter_first(self._reading_filter)
            self._interrupt_others(call.thread)
        except AskedToCutOff:
            self._cut_off(call.thread)
            call.answer(0)
        except CannotRedirect as error:
            self._refuse(call, error.refusal, stop=not error.may_only_read)
            call.answer(-errno.EACCES)
        except OSError as error:
            if by_filter:
                call.answer(-(error.errno or errno.EIO))
        if call.is_altered:
            self._altered[call.thread] = call

    def _handle(self, call: StoppedCall, name: str) -> None:
        if (action := syscalls.SYSCALLS[name].action) not in ("send", "write"):
            return self._files.handle(call, name)
        if self._sending_filter and self._connections.leads_out(call, name):
            raise failure(errno.ENETDOWN)
        if action == "write":
            return
        address = None if self._terms.network else network.address_of(call, name)
        if address and (refusal := network.refusal_of(address)):
            self._refuse(call, refusal, stop=self._is_measuring())
            raise failure(errno.ECONNREFUSED)
        if name == "connect":
            self._connections.note_connect(call)
            self._files.redirect_socket(call, self._layer.locate)

    def _refuse(self, call: StoppedCall, refusal: Refusal, stop: bool) -> None:
        """Keeps the first refusal, or else the first that stops the run."""
        if self._stopping or (self._refusal and not stop):
            return
        self._refusal, self._stopping = refusal, stop
        self._lineage.note_refusal(call.thread)
        self._ask_for_line()

    def _ask_for_line(self) -> None:
        thread = self._lineage.thread_at_fault()
        assert thread is not None
        self._stacks.clear()
        ptrace.signal_thread(self._threads.get(thread, thread), thread, SHOW_STACKS)
        if self._stopping:
            signal.signal(signal.SIGALRM, lambda *_: self._kill())
            signal.setitimer(signal.ITIMER_REAL, _TO_SHOW_STACKS_S)

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):  # it has just ended by itself
            os.kill(self._process, signal.SIGKILL)
