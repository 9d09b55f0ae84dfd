"""Tells whether XLA compiled during a call, which TensorFlow reports nowhere.

Each program that XLA compiles for the CPU adds to the process's executable memory.
"""

import contextlib
import re
from pathlib import Path

_QUICKEST_COMPILING_S = 0.003
_EXECUTABLE = re.compile(rb"VmLib:\s*(\d+)")


class MachineCodeWatch:
    """Only looks around slow calls, since looking takes as long as a quick call does."""

    def __init__(self) -> None:
        self._kilobytes = 0

    def before_call(self, usual_s: float | None) -> None:
        if usual_s is None or usual_s >= _QUICKEST_COMPILING_S:
            self._kilobytes = _executable_kilobytes()

    def has_grown(self, call_s: float) -> bool:
        if call_s < _QUICKEST_COMPILING_S:
            return False
        before, self._kilobytes = self._kilobytes, _executable_kilobytes()
        return self._kilobytes > before


def _executable_kilobytes() -> int:
    """0 where the system does not say."""
    with contextlib.suppress(OSError):
        if found := _EXECUTABLE.search(Path("/proc/self/status").read_bytes()):
            return int(found[1])
    return 0
