"""Follows a call from another thread, and profiles short slices of it, spread along its length."""

import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

import psutil

from loopbench.graph.lengths import ops_run
from loopbench.protocol.extent import Extent, Passed, Slice, Trips
from loopbench.thresholds import COSTLY_S
from loopbench.worker.passes.probes import tracing

_SHORTEST_WAIT_S, _LONGEST_WAIT_S = 0.001, 0.02  # between two readings of the counts
_USUAL_OPS, _MOST_OPS = 2_000, 20_000  # of a slice; it goes on only if it has too few iterations
_ITERATIONS_A_SLICE = 8
# A callback or a dataset can run ops that no loop counts, so a slice's bytes are bounded too.
_MOST_GROWTH = 100 << 20
_GAP = 1 / 4  # of the time so far, so that a call of any length has a few dozen slices
_LEAST_GAP_S = 0.02


class _Progress(NamedTuple):
    at: float
    cpu_s: float
    loops: dict[str, Trips]

    @property
    def ops(self) -> float:
        return ops_run(Extent(0, 0, 1, self.loops))


class SliceProfiler:
    """Use it in a `with` block around the call. `trips` gives the loops' counts so far, and
    `key_of` the key of an op that ran, or None if it is no op of a loop."""

    def __init__(
        self, trips: Callable[[], dict[str, Trips]], key_of: Callable[[str], str | None]
    ) -> None:
        self._trips, self._key_of = trips, key_of
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._folder = tempfile.TemporaryDirectory()
        self._first_folder = Path(self._folder.name, "0")
        self._taken: list[tuple[_Progress, _Progress, Path]] = []
        self._start = self._latest = self._progress()
        self._began: _Progress | None = None  # the last reading before any loop ran
        self._ended = 0.0
        self.slices: list[Slice] = []

    def __enter__(self) -> Self:
        # The first slice starts before the call, or a short loop could end before it is seen.
        tracing.start(self._first_folder)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        end = time.perf_counter()
        self._done.set()
        self._thread.join()
        self._next_progress(end)  # a short call can end while a slice is being saved
        with self._folder:
            self.slices = [self._read(*taken) for taken in self._taken]
        self._ended = min(self._ended, end)

    @property
    def looping_s(self) -> float:
        return max(0.0, self._ended - self._began.at) if self._began else 0.0

    def _progress(self) -> _Progress:
        return _Progress(time.perf_counter(), time.process_time(), self._trips())

    def _next_progress(self, since: float) -> _Progress:
        wait_s = (time.perf_counter() - since) / 20
        self._done.wait(min(_LONGEST_WAIT_S, max(_SHORTEST_WAIT_S, wait_s)))
        if (progress := self._progress()).loops != self._latest.loops:
            self._began, self._ended = self._began or self._latest, progress.at
        self._latest = progress
        return progress

    def _follow(self) -> None:
        folder = self._first_folder
        while True:
            self._end_slice(folder)
            since = (self._began or self._start).at
            due = self._latest.at + max(_LEAST_GAP_S, _GAP * (self._latest.at - since))
            while not self._done.is_set() and (self._latest.at < due or not self._began):
                self._next_progress(since)
            if self._done.is_set():
                return
            tracing.start(folder := Path(self._folder.name, str(self._latest.at)))

    def _end_slice(self, folder: Path) -> None:
        process = psutil.Process()
        most = process.memory_info().rss + _MOST_GROWTH
        first = last = self._progress() if self._began else self._latest
        while (bounded := process.memory_info().rss < most) and not _is_enough(first, last):
            ends = self._done.is_set()
            last = self._next_progress(first.at)
            first = first if self._began else last
            if ends:
                break
        kept = bounded and self._began is not None
        tracing.stop(save=kept)
        if kept:
            self._taken.append((first, last, folder))

    def _read(self, first: _Progress, last: _Progress, folder: Path) -> Slice:
        seconds: defaultdict[str, float] = defaultdict(float)
        runs: defaultdict[str, int] = defaultdict(int)
        edges: list[float] = []
        for name, spans in tracing.spans(folder).items():
            if not (key := self._key_of(name)):
                continue
            edges += [min(at for at, _ in spans), max(at + taken for at, taken in spans)]
            # The longest run may have been pre-empted, so the second longest stands in for it.
            *others, longest = sorted(taken for _, taken in spans)
            if (longest := others[-1] if others else longest) >= COSTLY_S:
                seconds[key] += sum(others) + longest
                runs[key] += len(spans)
        # A condition runs ahead of the work, so the counts stop before the loop does.
        wall_s = max(edges) - min(edges) if edges else last.at - first.at
        self._ended = max(self._ended, first.at + wall_s if edges else 0.0)
        loops = {
            name: Passed(first.loops[name].iterations, trips.iterations)
            for name, trips in last.loops.items()
        }
        cpu_s = (last.cpu_s - first.cpu_s) * min(1.0, wall_s / (last.at - first.at))
        return Slice(wall_s, cpu_s, loops, dict(seconds), dict(runs))


def _is_enough(first: _Progress, last: _Progress) -> bool:
    passed = (last.loops[name].iterations - first.loops[name].iterations for name in last.loops)
    fewest = min(filter(None, passed), default=0)
    return last.ops - first.ops >= (_MOST_OPS if fewest < _ITERATIONS_A_SLICE else _USUAL_OPS)
