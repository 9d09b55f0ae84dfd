"""Notes what the script's own lines print or log, without what differs in any two runs.

This file does not import TensorFlow.
"""

import contextlib
import hashlib
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from loopbench.protocol.free_runs import Printed
from loopbench.wording import LONGEST_VALUE, clipped
from loopbench.worker.containment.temp_files import AUTOGRAPH
from loopbench.worker.sources import is_installed, source_at
from loopbench.worker.tf_private.patch_tempfile import watching_temporary_files
from loopbench.worker.tf_private.patching import patched

_MOST_OF_A_PLACE, _MOST_PLACES = 100, 200
_MOST_TEMPORARY = 64
_NUMBER = r"(?<![\w.])\d[\d.,]*(?:e[-+]?\d+)?"
_UNIT = r"(?:[nuµm]?s|secs?|seconds?|mins?|minutes?|hours?)"
_TIMES = re.compile(
    rf"{_NUMBER} ?(?:{_UNIT}|\w*(?:/| per | a ){_UNIT})\b"
    r"|\d+:\d\d:\d\d(?:[.,]\d+)?|\b\d{4}-\d\d-\d\d\b|\bat 0x[0-9a-f]+",
    re.IGNORECASE,
)


def without_times(text: str) -> str:
    """Also without dates and the addresses of objects."""
    return _TIMES.sub("…", text)


class PrintLog:
    def __init__(self, calls: Callable[[], int]) -> None:
        self._calls, self._thread = calls, threading.get_ident()
        self._places: dict[tuple[str, int], list[Printed]] = {}
        self._unended: dict[tuple[str, int], str] = {}
        self._temporary: list[str] = []
        self._stdout = sys.stdout

    @property
    def is_bypassed(self) -> bool:
        return sys.stdout is not self._stdout

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        handle, self._stdout = logging.Logger.handle, sys.stdout

        def logged(logger: logging.Logger, record: logging.LogRecord) -> None:
            with contextlib.suppress(Exception):  # logging itself reports a wrong format
                self._on_text(record.pathname, record.lineno, record.getMessage() + "\n")
            handle(logger, record)

        with (
            patched(sys.stdout, "write", self._noting(sys.stdout.write)),
            patched(sys.stderr, "write", self._noting(sys.stderr.write)),
            patched(logging.Logger, "handle", logged),
            watching_temporary_files(self._on_temporary),
        ):
            yield

    def _noting(self, write: Callable[[str], int]) -> Any:
        def noted(text: str) -> int:
            written, caller = write(text), sys._getframe(1)
            self._on_text(caller.f_code.co_filename, caller.f_lineno, text)
            return written

        return noted

    def _on_temporary(self, path: str) -> None:
        if AUTOGRAPH not in path and len(self._temporary) < _MOST_TEMPORARY:
            self._temporary.append(path)

    def without_temporary_names(self, text: str) -> str:
        for path in reversed(self._temporary):
            text = text.replace(path, "…").replace(os.path.basename(path), "…")
        return text

    def _on_text(self, file: str, line: int, text: str) -> None:
        if is_installed(file) or threading.get_ident() != self._thread:
            return
        whole = self._unended.pop((file, line), "") + text
        if whole.endswith(("\n", "\r")):
            self._add(file, line, whole)
        else:
            self._unended[file, line] = whole

    def _add(self, file: str, line: int, text: str) -> None:
        is_progress_bar = "\r" in text.removesuffix("\r\n")
        if is_progress_bar or (
            len(self._places) >= _MOST_PLACES and (file, line) not in self._places
        ):
            return
        kept = self._places.setdefault((file, line), [])
        earlier = kept.pop() if len(kept) == _MOST_OF_A_PLACE else None
        steady = (earlier.digest if earlier else "") + without_times(
            self.without_temporary_names(text)
        )
        printable = text.strip().encode(errors="replace").decode()
        kept.append(
            Printed(
                source=source_at(file, line),
                after=self._calls(),
                text=clipped(printable, 10 * LONGEST_VALUE),
                digest=hashlib.sha256(steady.encode(errors="replace")).hexdigest()[:16],
                count=earlier.count + 1 if earlier else 1,
            )
        )

    def written_up(self) -> list[Printed]:
        while self._unended:
            (file, line), text = self._unended.popitem()
            self._add(file, line, text)
        return [printed for kept in self._places.values() for printed in kept]
