"""Shares slow, independent pieces of work with one forked child, where forking is safe."""

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from loopbench.execution import machine
from loopbench.execution.leftovers import scratch_folder
from loopbench.execution.server import LISTENER

Work = Callable[[], bytes]


@contextlib.contextmanager
def shared(works: Sequence[Work]) -> Iterator[Iterator[bytes]]:
    """Gives the results in turn, to be read inside the block.

    The child starts at once from the last piece, and reading goes from the first until they meet.
    Nothing waits for the child, so if it fails or hangs, its pieces are simply done here.
    """
    if not _can_fork():
        yield (work() for work in works)
        return
    with scratch_folder() as folder:
        files = [Path(folder, str(number)) for number in range(len(works))]
        with _child(list(zip(works, files, strict=True))[::-1]):
            pairs = zip(works, files, strict=True)
            yield (file.read_bytes() if file.exists() else work() for work, file in pairs)


def _can_fork() -> bool:
    threads = [thread for thread in threading.enumerate() if thread.name != LISTENER]
    alone = len(threads) == 1 and "tensorflow" not in sys.modules
    return sys.platform == "linux" and alone and machine.cores() > 1


@contextlib.contextmanager
def _child(pieces: Sequence[tuple[Work, Path]]) -> Iterator[None]:
    parent, child = os.getpid(), None
    with warnings.catch_warnings(), contextlib.suppress(OSError):
        warnings.simplefilter("ignore", DeprecationWarning)  # it counts NumPy's idle threads
        child = os.fork()
    if child == 0:
        try:
            for work, file in pieces:
                if os.getppid() == parent:
                    file.with_suffix(".part").write_bytes(work())
                    file.with_suffix(".part").rename(file)
        finally:
            os._exit(0)
    try:
        yield
    finally:
        if child:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
