"""Lets one timing job at a time run on this machine, whichever run it belongs to."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

WAITING = "Another loopbench is timing on this machine; taking turns with it."
_POLL_S = 0.02


def _lock(name: str) -> FileLock:
    return FileLock(Path(tempfile.gettempdir()) / f"loopbench-{name}.lock", mode=0o666)


@contextlib.contextmanager
def timing_turn(say: Callable[[str], None]) -> Iterator[None]:
    # Whoever waits holds the queue, so a run cannot take a second turn ahead of them.
    queue, turn = _lock("timing-queue"), _lock("timing")
    try:
        with queue.acquire(poll_interval=_POLL_S):
            try:
                turn.acquire(blocking=False)
            except Timeout:
                say(WAITING)
                turn.acquire(poll_interval=_POLL_S)
    except PermissionError:  # another user's lock; the load meter still notices their work
        pass
    try:
        yield
    finally:
        turn.release()
