"""Finds the user's line at which a contained program stands, from outside its process."""

import contextlib
import faulthandler
import json
import os
import re
import signal
from collections.abc import Iterable
from pathlib import Path

from loopbench.worker.sources import is_installed, shown_name

SHOW_STACKS = signal.SIGURG  # a process that has no handler for it ignores it
_FRAME = re.compile(r'File "(.+)", line (\d+)')


class Stacks:
    def __init__(self, scratch: Path) -> None:
        self._stacks, self._converted = scratch / "stacks.txt", scratch / "converted.jsonl"
        self._converted_file: int | None = None

    def show_on_signal(self) -> None:
        """This and `note_converted` are for the program's process, and the rest for any."""
        appending = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        faulthandler.register(SHOW_STACKS, os.open(self._stacks, appending))
        self._converted_file = os.open(self._converted, appending)

    def note_converted(self, lines: Iterable[tuple[str, int, str, int]]) -> None:
        """A callback that is defined inside a tf.function runs as code that AutoGraph generated."""
        if self._converted_file is not None:
            os.write(self._converted_file, "".join(f"{json.dumps(x)}\n" for x in lines).encode())

    def clear(self) -> None:
        os.truncate(self._stacks, 0)

    def shown_line(self) -> str | None:
        """In the thread that got the signal. If that is a library's, another is waiting for it."""
        text = self._stacks.read_bytes().decode("unicode_escape", "replace")
        stacks = sorted(text.split("\n\n"), key=lambda stack: not stack.startswith("Current"))
        return self.users_line((file, int(line)) for file, line in _FRAME.findall("".join(stacks)))

    def users_line(self, innermost_first: Iterable[tuple[str, int]]) -> str | None:
        origins = {}
        for row in self._converted.read_bytes().splitlines():
            with contextlib.suppress(ValueError):  # a kill may have cut it short
                generated, at, file, line = json.loads(row)
                origins[generated, at] = file, line
        for file, line in (origins.get(frame, frame) for frame in innermost_first):
            if not is_installed(file):
                return f"{shown_name(file)}:{line}"
        return None
