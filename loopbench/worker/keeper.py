"""Runs a command, and ends every process that it leaves behind.

    python -m loopbench.worker.keeper LIFELINE COMMAND...

LIFELINE is a pipe that closes however loopbench ends, SIGKILL included. That or SIGTERM ends the
command, and SIGINT is passed on to it. The keeper then ends in the same way as the command did.
"""

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_TO_DIE_S = 5.0  # a process of another user, or one that is stuck in the kernel, never does


def adopt_orphans() -> None:
    """Keeps a descendant within reach, even if it starts a session and its parent ends."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _status_of(child: int) -> int:
    while (ended := os.wait())[0] != child:
        pass
    return ended[1]


def see_out(child: int, wait: Callable[[], int] | None = None) -> int:
    """Waits for the child, ends all other descendants, and gives the child's exit code."""
    status = wait() if wait else _status_of(child)
    _signal_group(child, signal.SIGKILL)  # all that can be reached where orphans are not adopted
    deadline = time.monotonic() + _TO_DIE_S
    with contextlib.suppress(ChildProcessError):  # which says that none is left
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                _kill_descendants()
                time.sleep(0.005)
    return os.waitstatus_to_exitcode(status)


def _kill_descendants() -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def keep(lifeline: int, command: Sequence[str]) -> NoReturn:
    adopt_orphans()
    keeper = os.getpid()
    child = subprocess.Popen(command, start_new_session=True, preexec_fn=lambda: die_with(keeper))

    def watch_lifeline() -> None:
        os.read(lifeline, 1)
        _kill_descendants()

    signal.signal(signal.SIGINT, lambda *_: _signal_group(child.pid, signal.SIGINT))
    signal.signal(signal.SIGTERM, lambda *_: _kill_descendants())
    threading.Thread(target=watch_lifeline, daemon=True).start()
    end_as(see_out(child.pid))


def end_as(exit_code: int) -> NoReturn:
    if exit_code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # it would replace the command's own dump
        if exit_code != -signal.SIGKILL:
            signal.signal(-exit_code, signal.SIG_DFL)
        signal.raise_signal(-exit_code)
    os._exit(exit_code)


if __name__ == "__main__":
    keep(int(sys.argv[1]), sys.argv[2:])
