"""Counts and times a program's calls, and tells when it has begun to repeat itself.

This file does not import TensorFlow.
"""

import statistics
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from loopbench.protocol.notes import ManyTraces
from loopbench.protocol.recording import RecordedCall

if TYPE_CHECKING:
    from loopbench.worker.recorder.saving import InputSize

QUIET_S = 5.0  # of repeated loops with nothing new, after which the program is stopped
_QUIET_WITHOUT_LOOPS_S = 30.0
_LEAST_REPEATS = 3
_CALLS_TIMED = 1000


@dataclass
class CallTally:
    call: RecordedCall  # all but the figures
    count: int = 0
    seconds: float = 0.0
    later: list[float] = field(default_factory=list)  # the times of the calls after the first
    size: "InputSize | None" = None  # of the saved call's inputs
    saves: int = 0
    traces: int = 1
    files: set[str] = field(default_factory=set)

    def add(self, seconds: float) -> None:
        if 0 < self.count <= _CALLS_TIMED:
            self.later.append(seconds)
        self.count += 1
        self.seconds += seconds

    def recorded(self) -> RecordedCall:
        typical = statistics.median(self.later) if self.later and self.traces == 1 else None
        notes = list(self.call.notes)
        if self.traces > 1:
            notes.append(ManyTraces(call=self.call.name, traces=self.traces))
        figures = {"count": self.count, "seconds": self.seconds, "typical_s": typical}
        return self.call.model_copy(update=figures | {"notes": notes})


class RepeatCount:
    """The calls that the program has repeated since it last made a new one."""

    def __init__(self) -> None:
        self._repeats = self._with_loops = 0
        self._since = 0.0

    def restart(self) -> None:
        self._repeats = self._with_loops = 0

    def add(self, has_loop: bool) -> None:
        if not self._repeats:
            self._since = time.monotonic()
        self._repeats += 1
        if has_loop:
            self._with_loops += 1

    @property
    def is_enough(self) -> bool:
        """Whether nothing new has come for so long that the program can be stopped."""
        patience_s = QUIET_S if self._with_loops >= _LEAST_REPEATS else _QUIET_WITHOUT_LOOPS_S
        return self._repeats >= _LEAST_REPEATS and time.monotonic() - self._since >= patience_s
