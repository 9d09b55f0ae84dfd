"""Processes and scratch folders that do not outlive loopbench, even if it is killed."""

import atexit
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

# A contained program may have made its folders read-only.
_REMOVE = (
    'command -p find "$1" -type d ! -perm -700 -exec chmod u+rwx {} \\; ; command -p rm -rf -- "$1"'
)
_REMOVE_AT_END_OF_INPUT = ("/bin/sh", "-c", f"read _; {_REMOVE}", "loopbench")


class _ScratchHome:
    """The one folder that this process has in the temp folder."""

    def __init__(self) -> None:
        self.path, self._owner = Path(tempfile.mkdtemp(prefix="loopbench-")).resolve(), os.getpid()
        # The remover waits until every process that holds `in_use` has ended, so that none of them
        # can write in the folder afterwards.
        unused, self.in_use = os.pipe()
        self._remover = subprocess.Popen(
            [*_REMOVE_AT_END_OF_INPUT, self.path],
            stdin=unused,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(unused)
        atexit.register(self._remove)

    def _remove(self) -> None:
        if os.getpid() == self._owner:
            shutil.rmtree(self.path, ignore_errors=True)
            if not self.path.exists():
                self._remover.kill()
                self._remover.wait()


_homes: dict[tuple[int, str], _ScratchHome] = {}
_making = threading.Lock()


def _home() -> _ScratchHome:
    key = (os.getpid(), tempfile.gettempdir())
    with _making:
        # The system may have cleared its temp folder under a notebook that ran for weeks.
        if key not in _homes or not _homes[key].path.is_dir():
            _homes[key] = _ScratchHome()
        return _homes[key]


def new_scratch_folder() -> Path:
    """It lasts until the caller removes it, or this process ends."""
    return Path(tempfile.mkdtemp(prefix="", dir=_home().path))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = new_scratch_folder()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class KeptProcess(subprocess.Popen[bytes]):
    """Runs a module of loopbench under `worker.keeper`, which ends all that the module starts."""

    def __init__(self, module: str, arguments: Sequence[str], **options: Any) -> None:
        lifeline, held = os.pipe()
        self._held = os.fdopen(held, "wb")
        # With -P, a user's queue.py in the current folder does not stand in for Python's.
        python = (sys.executable, "-P", "-m")
        try:
            super().__init__(
                [*python, "loopbench.worker.keeper", str(lifeline), *python, module, *arguments],
                pass_fds=[lifeline, _home().in_use],
                start_new_session=True,  # Ctrl-C is for loopbench, which decides what follows
                **options,
            )
        finally:
            os.close(lifeline)

    def end(self) -> None:
        """Returns once the module and all that it started have ended."""
        self._held.close()
        self.terminate()  # a fork of this process may still hold the lifeline
        self.wait()
