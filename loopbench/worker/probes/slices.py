"""Follows a call from another thread, and profiles short slices of it, spread along its length."""

import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

from loopbench.graph.lengths import ops_run
from loopbench.protocol.extent import Extent, Passed, Slice, Trips
from loopbench.thresholds import COSTLY_S
from loopbench.worker.probes import tracing

_LOOK_S = (0.001, 0.02)  # the shortest and the longest time between two looks
_OPS_A_SLICE = (2_000, 20_000)  # it ends at the first, if it has enough iterations by then
_ITERATIONS_A_SLICE = 8
_GAP = 1 / 4  # of the time so far, so that a call of any length has a few dozen slices
_LEAST_GAP_S = 0.02


class _Look(NamedTuple):
    at: float
    cpu_s: float
    loops: dict[str, Trips]

    @property
    def ops(self) -> float:
        return ops_run(Extent(0, 0, 1, self.loops))


class Follower:
    """Use it in a `with` block around the call. `trips` gives the loops' counts so far."""

    def __init__(self, trips: Callable[[], dict[str, Trips]]) -> None:
        self._trips = trips
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._folder = tempfile.TemporaryDirectory()
        self._taken: list[tuple[_Look, _Look, Path]] = []
        self._last = self._look()  # the first one that showed the counts as they are now
        self._began: float | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._thread.join()

    @property
    def looping_s(self) -> float:
        return self._last.at - self._began if self._began else 0.0

    def _look(self) -> _Look:
        return _Look(time.perf_counter(), time.process_time(), self._trips())

    def _next_look(self, since: float) -> _Look:
        self._done.wait(min(_LOOK_S[1], max(_LOOK_S[0], (time.perf_counter() - since) / 20)))
        if (look := self._look()).loops != self._last.loops:
            self._last, self._began = look, self._began or look.at
        return look

    def _follow(self) -> None:
        start = due = self._last.at
        while not self._done.is_set():
            look = self._next_look(self._began or start)
            if self._began and look.at >= due and not self._done.is_set():
                end = self._slice()
                due = end + max(_LEAST_GAP_S, _GAP * (end - self._began))

    def _slice(self) -> float:
        folder = Path(self._folder.name, str(len(self._taken)))
        tracing.start(folder)
        first = last = self._look()
        while not self._done.is_set() and not _is_enough(first, last):
            last = self._next_look(first.at)
        tracing.stop()
        self._taken.append((first, last, folder))
        return time.perf_counter()

    def slices(self, key_of: Callable[[str], str | None]) -> list[Slice]:
        """`key_of` takes the name of an op that ran, and gives None for one to leave out."""
        with self._folder:
            return [_read(*taken, key_of) for taken in self._taken]


def _is_enough(first: _Look, last: _Look) -> bool:
    passed = (last.loops[name].iterations - first.loops[name].iterations for name in last.loops)
    fewest = min(filter(None, passed), default=0)
    return last.ops - first.ops >= _OPS_A_SLICE[fewest < _ITERATIONS_A_SLICE]


def _read(first: _Look, last: _Look, folder: Path, key_of: Callable[[str], str | None]) -> Slice:
    seconds: defaultdict[str, float] = defaultdict(float)
    runs: defaultdict[str, int] = defaultdict(int)
    for name, durations in tracing.durations(folder).items():
        # The longest run counts as the second longest, since it may hold a pre-emption.
        *others, longest = sorted(durations)
        longest = others[-1] if others else longest
        if longest >= COSTLY_S and (key := key_of(name)):
            seconds[key] += sum(others) + longest
            runs[key] += len(durations)
    loops = {
        name: Passed(first.loops[name].iterations, trips.iterations)
        for name, trips in last.loops.items()
    }
    return Slice(last.at - first.at, last.cpu_s - first.cpu_s, loops, dict(seconds), dict(runs))
