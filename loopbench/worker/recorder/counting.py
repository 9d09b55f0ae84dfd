"""Counts and times a program's calls, and tells when it has begun to repeat itself.

This file does not import TensorFlow.
"""

import bisect
import itertools
import re
import statistics
import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.notes import ManyTraces, Note, TooManyCalls
from loopbench.protocol.recording import CallContent, RecordedCall, Surroundings

if TYPE_CHECKING:
    from loopbench.worker.recorder.saving import InputSize

QUIET_S = 5.0  # of repeated loops with nothing new, after which the program is stopped
QUIET_WITHOUT_LOOPS_S = 30.0
QUIET_WITH_ANY_STEP_S = 15.0  # where any step will do, a loop is awaited less long
_LONGEST_EAGER_GAP_S = 2.0  # a longer time without an op is a download, say, and no repeat
_LEAST_REPEATS = 3
_CALLS_TIMED = 1024
_UNLIKE, _UNLIKE_S = 2.0, 0.002  # a ratio of two calls' times, and the least difference
_MOST_CALLS = 32  # of each content, so that calls which set up leave room for loops and prints
_MOST_TRACES = 4  # of one function from one line; further ones are counted with the last
_MOST_READ = 8  # of the graphs of one name from one line, where an account is all that is wanted
_MOST_LOOPLESS_AT_ONCE, _MOST_LOOPLESS = 4, 12  # saved at their first call, and at their second
_NUMBERS = re.compile(r"[_\d]+")


@dataclass
class CallTally:
    call: RecordedCall  # all but the figures
    has_loop: bool = True  # False for one that is kept only for its time by line
    count: int = 0
    seconds: float = 0.0
    later: list[float] = field(default_factory=list)  # the times of the calls after the first
    size: "InputSize | None" = None  # of the saved call's inputs
    saved_s: float | None = None  # how long the saved call ran
    saves: int = 0
    traces: int = 1
    files: set[str] = field(default_factory=set)
    _telling_s: float | None = None  # half of all the time is in calls that take this long or more

    def add(self, seconds: float) -> None:
        if 0 < self.count <= _CALLS_TIMED:
            self.later.append(seconds)
            if self.count >= _LEAST_REPEATS and self.count.bit_count() == 1:
                ranked = sorted(self.later)
                sums = list(itertools.accumulate(ranked))
                self._telling_s = ranked[bisect.bisect_left(sums, sums[-1] / 2)]
        self.count += 1
        self.seconds += seconds

    def unlikeness(self, seconds: float | None) -> float:
        """How many times longer or shorter a call is than those that take most of the time."""
        if not (seconds and self._telling_s) or abs(seconds - self._telling_s) < _UNLIKE_S:
            return 1.0
        return max(seconds / self._telling_s, self._telling_s / seconds)

    @property
    def is_saved_untypical(self) -> bool:
        return self.unlikeness(self.saved_s) > _UNLIKE

    def recorded(self) -> RecordedCall:
        typical = statistics.median(self.later) if self.later and self.traces == 1 else None
        notes = list(self.call.notes)
        if self.traces > 1:
            notes.append(ManyTraces(call=self.call.name, traces=self.traces))
        figures = {"count": self.count, "seconds": self.seconds, "typical_s": typical}
        return self.call.model_copy(update=figures | {"notes": notes})


class RepeatCount:
    """The calls and eager ops that the program has repeated since it last made a new one."""

    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s  # where no loop is among them
        self._repeats = self._with_loops = 0
        self._since = self._op_at = self._eager_s = 0.0

    def restart(self) -> None:
        self._repeats = self._with_loops = 0
        self._eager_s = 0.0

    def add(self, has_loop: bool) -> None:
        if not self._repeats:
            self._since = time.monotonic()
        self._repeats += 1
        if has_loop:
            self._with_loops += 1

    @property
    def is_enough(self) -> bool:
        """Whether nothing new has come for so long that the program can be stopped."""
        patience_s = QUIET_S if self._with_loops >= _LEAST_REPEATS else self._patience_s
        return self._repeats >= _LEAST_REPEATS and time.monotonic() - self._since >= patience_s

    def add_op(self, is_new: bool) -> bool:
        """Gives whether the program can be stopped."""
        before, self._op_at = self._op_at, time.monotonic()
        gap_s = min(self._op_at - before, _LONGEST_EAGER_GAP_S)
        self._eager_s = 0.0 if is_new else self._eager_s + gap_s
        return self._eager_s >= self._patience_s


class Tallies:
    """Every graph that the program has called, and a tally for those that are kept.

    `add` and `add_loopless` give whether the call is of a new kind, and not a repeat.
    """

    def __init__(self, directory: str, notes: list[Note], for_account: bool) -> None:
        self._directory, self._notes, self._for_account = directory, notes, for_account
        self.all: list[CallTally] = []
        self.by_key: dict[Hashable, CallTally | None] = {}
        self._lines: set[str] = set()  # that have made a call without a loop
        self._alike = Counter[tuple[str, str]]()
        self._last_alike: dict[tuple[str, str], Hashable] = {}

    def recorded(self, has_loop: bool) -> list[RecordedCall]:
        kept = (t for t in self.all if t.has_loop == has_loop and (has_loop or t.call.saved))
        return [tally.recorded() for tally in kept]

    def names(self) -> dict[Hashable, str]:
        return {key: tally.call.name for key, tally in list(self.by_key.items()) if tally}

    def has_loop(self, key: Hashable) -> bool:
        return bool((tally := self.by_key[key]) and tally.has_loop)

    def count_with_its_like(self, key: Hashable, name: str, here: Source | None) -> bool:
        """Reading each graph of a program that builds one in every step would double its time."""
        kind = (_NUMBERS.sub("", name), str(here))
        self._alike[kind] += 1
        if not self._for_account or self._alike[kind] <= _MOST_READ:
            self._last_alike[kind] = key
            return False
        last = self._last_alike[kind]
        tally = self.by_key[key] = self.by_key[last] if self.has_loop(last) else None
        if tally:
            tally.traces += 1
        return True

    def add_loopless(self, key: Hashable, name: str, here: Source | None, mode: Any) -> bool:
        is_new = str(here) not in self._lines
        self._lines.add(str(here))
        namesakes = [t for t in self.all if (t.call.source, _stem(t)) == (here, name)]
        has_room = sum(not tally.has_loop for tally in self.all) < _MOST_CALLS
        if self._for_account and has_room and len(namesakes) < _MOST_TRACES // 2:
            self._keep(key, name, here, [], mode).has_loop = False
        else:
            self.by_key[key] = None
        return is_new

    def is_worth_saving(self, tally: CallTally, gives_values: bool) -> bool:
        """For a call without a loop. Many are made only once, to set something up."""
        saved = sum(bool(other.saves) for other in self.all if not other.has_loop)
        if tally.count:
            return bool(tally.saves) or saved < _MOST_LOOPLESS
        return gives_values and saved < _MOST_LOOPLESS_AT_ONCE

    def add(
        self,
        key: Hashable,
        name: str,
        here: Source | None,
        loops: list[BuiltLoop],
        mode: Any,
        holds: CallContent = "loop",
    ) -> bool:
        looping = [tally for tally in self.all if tally.has_loop]
        traces = [t for t in looping if (t.call.source, _stem(t)) == (here, name)]
        if len(traces) >= _MOST_TRACES:
            self.by_key[key] = traces[-1]
            traces[-1].traces = max(traces[-1].traces, _MOST_TRACES) + 1
            return False
        if sum(tally.call.holds == holds for tally in looping) >= _MOST_CALLS:
            self.by_key[key] = None
            note = TooManyCalls(recorded=_MOST_CALLS, with_loops=holds == "loop")
            if note not in self._notes:
                self._notes.append(note)
            return False
        namesakes = sum(_stem(tally) == name for tally in looping)
        kept = self._keep(key, name, here, loops, mode, namesakes)
        kept.call = kept.call.model_copy(update={"holds": holds})
        return True

    def _keep(
        self,
        key: Hashable,
        name: str,
        here: Source | None,
        loops: list[BuiltLoop],
        mode: Any,
        namesakes: int | None = None,
    ) -> CallTally:
        """A call without a loop takes no number from those with one, which --call names."""
        if namesakes is None:
            name += f"-0{len(self.all)}"
        elif namesakes:
            name += f"-{namesakes + 1}"
        call = RecordedCall(
            name=name,
            source=here,
            count=0,
            seconds=0,
            loops=loops,
            mode=mode,
            ordinal=len(self.by_key),
            surroundings=Surroundings(directory=self._directory),
        )
        self.all.append(tally := CallTally(call))
        self.by_key[key] = tally
        return tally


def _stem(tally: CallTally) -> str:
    return tally.call.name.rsplit("-", 1)[0]
