"""Profiles one call: the iteration, thread, start and end of every op that ran."""

import bisect
import functools
import itertools
import math
import re
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import psutil
import tensorflow as tf

from loopbench.protocol.evidence import Clocks, TooLong, Trace
from loopbench.worker.passes.probes.meters import clocked
from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.protos import XSpace

MOST_BYTES = 60_000_000  # of the profiler's file, about 400,000 op executions
_MOST_GROWTH = 2_000_000_000  # of this process's memory while the profiler records
_MOST_RECORDED = 6 * MOST_BYTES  # events take about 4.5 times as much in memory as in the file
_SETTLE_S = 0.01  # a thread can close its last batch after the call returns; else its ops are lost
_FOLDING_STEP = -1  # before a first call, TensorFlow runs constant ops, of any branch, to fold them
_PUSHES = ("TensorListPushBack", "StackPushV2")
_LAST_INPUT = re.compile(r";([a-z]+\d*)\[([\d,]*)\]\)$")
_INTRA_OP_THREAD = "Eigen"
_SHARD_MARKS = ("ThreadpoolListener::StartRegion", "ThreadpoolListener::StopRegion")


class TracerLevel:
    """A whole number that has no truth value.

    Some versions convert the profiler's options to bool where they can, and then ignore them.
    """

    def __init__(self, level: int) -> None:
        self.level = level

    def __index__(self) -> int:
        return self.level


def trace(call: Callable[[], Any], ops: Collection[str], warm: bool = False) -> Trace | TooLong:
    """Makes the call under the profiler, and keeps the executions of `ops`.

    A `warm` call has run before, so the memory that it leaves behind is the profiler's. That shows
    a trace to be too long before it is written, which can take minutes.
    """
    with tempfile.TemporaryDirectory() as folder:
        done, gave_up = threading.Event(), threading.Event()
        guard = threading.Thread(target=_guard_memory, args=(done, gave_up), daemon=True)
        guard.start()
        before = psutil.Process().memory_info().rss
        start(Path(folder))
        try:
            clocks = clocked(call)
            time.sleep(_SETTLE_S)
        finally:
            done.set()
            guard.join()
            if not gave_up.is_set():
                if warm and psutil.Process().memory_info().rss - before > _MOST_RECORDED:
                    gave_up.set()
                stop(save=not gave_up.is_set())
        if gave_up.is_set() or any(f.stat().st_size > MOST_BYTES for f in _files(Path(folder))):
            return TooLong(too_long=True, **vars(clocks))
        with assuming("read the profiler's file"):
            return _columns(_space(Path(folder)), ops, clocks)


def start(folder: Path) -> None:
    """Starts the profiler. Any thread may do so, even in the middle of a call."""
    options = tf.profiler.experimental.ProfilerOptions(
        TracerLevel(3), TracerLevel(0), TracerLevel(0), TracerLevel(0)
    )
    tf.profiler.experimental.start(str(folder), options)


def stop(save: bool = True) -> None:
    tf.profiler.experimental.stop(save=save)


def spans(folder: Path) -> dict[str, list[tuple[float, float]]]:
    """The start and the length of each run of each op, in seconds, in a profile saved there."""
    found: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    with assuming("read the profiler's file"):
        for plane in _space(folder).planes:
            ops = {key: meta.name.rpartition(":")[0] for key, meta in plane.event_metadata.items()}
            for line in plane.lines:
                for event in line.events:
                    at = line.timestamp_ns / 1e9 + event.offset_ps / 1e12
                    found[ops[event.metadata_id]].append((at, event.duration_ps / 1e12))
    return found


def _files(folder: Path) -> list[Path]:
    return list(folder.rglob("*.xplane.pb"))


def _space(folder: Path) -> Any:
    return XSpace.FromString(_files(folder)[0].read_bytes())


def _guard_memory(done: threading.Event, gave_up: threading.Event) -> None:
    process = psutil.Process()
    before = process.memory_info().rss
    while not done.wait(1.0):
        if process.memory_info().rss - before > _MOST_GROWTH:
            gave_up.set()
            stop(save=False)
            return


def _shards(space: Any) -> list[tuple[int, int]]:
    """When each piece of work on an intra-op thread began, and how long it took."""
    shards = []
    for plane in space.planes:
        names = {key: meta.name for key, meta in plane.event_metadata.items()}
        for line in (line for line in plane.lines if _INTRA_OP_THREAD in line.name):
            marks = sorted(
                (line.timestamp_ns + event.offset_ps // 1000, name == _SHARD_MARKS[0])
                for event in line.events
                if (name := names[event.metadata_id]) in _SHARD_MARKS
            )
            pairs = itertools.pairwise(marks)
            shards += [(at, end - at) for (at, opens), (end, again) in pairs if opens and not again]
    return shards


def _helped(rows: Sequence[tuple[Any, ...]], shards: list[tuple[int, int]]) -> dict[int, int]:
    """The time that intra-op threads worked for each row's op.

    A piece of work counts for the op that began last before it, which is right if ops run in turn.
    """
    starts, helped = [row[0] for row in rows], Counter[int]()
    for at, duration in shards:
        if (row := bisect.bisect(starts, at) - 1) >= 0 and at < starts[row] + rows[row][1]:
            helped[row] += duration
    return helped


def _pushed(space: Any, ops: Collection[str]) -> dict[str, float]:
    sizes: defaultdict[str, list[int]] = defaultdict(list)
    for plane in space.planes:
        named = ((key, *meta.name.rpartition(":")) for key, meta in plane.event_metadata.items())
        pushes = {key: name for key, name, _, op in named if op in _PUSHES and name in ops}
        texts = {key: meta.name for key, meta in plane.stat_metadata.items()}
        events = (e for line in plane.lines if pushes for e in line.events)
        for event in (event for event in events if event.metadata_id in pushes):
            shapes = (stat for stat in event.stats if texts[stat.metadata_id] == "shape")
            for text in (stat.str_value or texts.get(stat.ref_value, "") for stat in shapes):
                sizes[pushes[event.metadata_id]].append(_last_input_bytes(text))
    return {name: sum(each) / len(each) for name, each in sizes.items() if any(each)}


@functools.cache
def _last_input_bytes(shapes: str) -> int:
    """Takes the profiler's text, such as "(variant[];float[32,64])"."""
    if not (found := _LAST_INPUT.search(shapes)) or found[1] in ("variant", "resource", "string"):
        return 0
    elements = math.prod(int(size) for size in found[2].split(",") if size)
    return elements * tf.as_dtype(found[1]).size


def _columns(space: Any, ops: Collection[str], clocks: Clocks) -> Trace:
    rows = []
    looped = False
    for plane in space.planes:
        events = {key: meta.name for key, meta in plane.event_metadata.items()}
        wanted = {k: op for k, name in events.items() if (op := name.rpartition(":")[0]) in ops}
        batches = {key for key, name in events.items() if name == "ExecutorState::Process"}
        iteration_keys = {k for k, meta in plane.stat_metadata.items() if meta.name == "iter_num"}
        step_keys = {k for k, meta in plane.stat_metadata.items() if meta.name == "id"}
        for thread, line in enumerate(plane.lines):
            # An op lies inside a batch of work that carries its iteration. Batches nest when an
            # op runs a function of its own.
            spans = [
                (e.offset_ps, -e.duration_ps, e)
                for e in line.events
                if e.metadata_id in batches or e.metadata_id in wanted
            ]
            spans.sort(key=lambda span: span[:2])
            open_batches: list[tuple[int, int]] = []
            for began, minus_duration, event in spans:
                while open_batches and open_batches[-1][0] <= began:
                    open_batches.pop()
                if event.metadata_id in batches:
                    if any(
                        s.metadata_id in step_keys and s.int64_value == _FOLDING_STEP
                        for s in event.stats
                    ):
                        continue
                    numbers = (
                        s.int64_value or s.uint64_value
                        for s in event.stats
                        if s.metadata_id in iteration_keys
                    )
                    open_batches.append((began - minus_duration, next(numbers, 0)))
                    looped = looped or open_batches[-1][1] > 0
                elif open_batches:
                    at = line.timestamp_ns + began // 1000
                    rows.append(
                        (
                            at,
                            -minus_duration // 1000,
                            wanted[event.metadata_id],
                            open_batches[-1][1],
                            thread,
                        )
                    )
    rows.sort()
    names = {name: n for n, name in enumerate(dict.fromkeys(row[2] for row in rows))}
    threads = {thread: n for n, thread in enumerate(dict.fromkeys(row[4] for row in rows))}
    return Trace(
        names=list(names),
        op=[names[row[2]] for row in rows],
        iteration=[row[3] for row in rows],
        thread=[threads[row[4]] for row in rows],
        start=[row[0] - rows[0][0] for row in rows],
        duration=[row[1] for row in rows],
        helped=_helped(rows, _shards(space)),
        pushed=_pushed(space, ops),
        looped=looped,
        **vars(clocks),
    )
