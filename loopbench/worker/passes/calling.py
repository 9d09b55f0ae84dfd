"""A plain call of the program, with its own settings.

It shows whether the program runs at all, how many iterations each loop makes, and whether a
recorded call returns what it did in the program. Nothing is traced but a few short slices.

Counting slows a trivial loop by about a fifth.
"""

import contextlib
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench import comparing
from loopbench.graph.effects import effect_of
from loopbench.graph.lengths import can_trace, cut_for
from loopbench.protocol.evidence import Called, Reproduced, Trace
from loopbench.protocol.extent import OWN_OPS, Extent, op_key
from loopbench.protocol.jobs import CallJob
from loopbench.protocol.loop_graph import Node
from loopbench.worker.graphdef.conditions import TripCounters
from loopbench.worker.graphdef.nodes import frames_of
from loopbench.worker.passes.probes.meters import clocked
from loopbench.worker.passes.probes.slices import SliceProfiler
from loopbench.worker.passes.probes.tracing import trace
from loopbench.worker.program.programs import LoadedProgram, ProgramCopy
from loopbench.worker.saved.programs import ReplayedProgram

_LONGEST_RECOUNTED_S, _LONGEST_RETIMED_S = 1.5, 3.0
_MOST_NAMED = 20


def run(program: LoadedProgram, job: CallJob, folder: Path) -> Called:
    if job.counts and not program.catalogue:
        return Called()
    deadline = time.perf_counter() + job.seconds
    counted, extent = CountedCopy(program) if job.counts else None, None
    if counted:
        extent, returned = counted.call()
        copy, seconds = counted.copy, extent.seconds
    else:
        copy = program.copy({}, job.copied) if job.copied else program.untouched()
        values: list[Any] = []
        seconds = clocked(lambda: values.append(copy.call())).wall_s
        returned = values[0]
    reproduced = _reproduced(program, copy, returned) if job.compares else None
    if counted and extent:
        extent = _warmed(program, counted, extent)
    if warm := job.compares and seconds < _LONGEST_RETIMED_S:
        seconds = min(seconds, _call_again(copy), _call_again(copy))
    while time.perf_counter() < deadline:
        _call_again(copy)
    return Called(
        extent=extent,
        seconds=seconds,
        warm=warm,
        reproduced=reproduced,
        unsteady=_unsteady(program) if reproduced == "different" else [],
        in_loops=_share_in_loops(program, extent) if job.weighs and warm else None,
    )


def _call_again(copy: ProgramCopy) -> float:
    copy.reset()
    return clocked(copy.call).wall_s


class CountedCopy:
    def __init__(self, program: LoadedProgram) -> None:
        assert program.catalogue
        self._catalogue, self._threads = program.catalogue, program.recipe.setup.threads
        self._counters = TripCounters(program.catalogue)
        self.copy = program.copy({}, "drop", self._counters)

    def call(self) -> tuple[Extent, Any]:
        """Makes the call. Gives its extent and what it returned."""
        counters, returned = self._counters, list[Any]()
        counts = counters.cell.create(self.copy.session)
        self.copy.reset()
        with SliceProfiler(lambda: counters.trips(counts()), self._key_of) as profiler:
            seconds = clocked(lambda: returned.append(self.copy.call())).wall_s
        looping_s, slices = min(seconds, profiler.looping_s), profiler.slices
        extent = Extent(seconds, looping_s, self._threads, counters.trips(counts()), slices)
        return extent, returned[0]

    def _key_of(self, name: str) -> str | None:
        site = self._catalogue.site_of(name)[0]
        ours = site and site.loop and OWN_OPS not in name
        return op_key(self._catalogue.path_of(name)) if ours else None


def _warmed(program: LoadedProgram, counted: CountedCopy, first: Extent) -> Extent:
    """Counts a short call again. Its first run mostly allocates memory, unlike later ones."""
    if cut_for(first) and first.looping_s < _LONGEST_RECOUNTED_S and "other" not in program.state:
        with contextlib.suppress(tf.errors.OpError):
            warm = counted.call()[0]
            if warm.loops == first.loops:
                return replace(warm, seconds=first.seconds)
    return first


def _reproduced(program: LoadedProgram, copy: ProgramCopy, returned: Any) -> Reproduced:
    assert isinstance(program, ReplayedProgram)
    variables = map(np.asarray, copy.read_variables().values())
    return comparing.reproduced([*program.arrays(returned), *variables], program.saved.outcome)


def _unsteady(program: LoadedProgram) -> list[Node]:
    """The ops that could make one call's result differ from another's."""
    assert program.catalogue
    sites = program.catalogue.sites.values()
    nodes = (Node(s.path, s.node.op, s.path, loop=s.loop, source=s.source) for s in sites)
    moving = filter(_can_differ, nodes)
    return list({node.place: node for node in moving}.values())[:_MOST_NAMED]


def _can_differ(node: Node) -> bool:
    effect = effect_of(node)
    may_race = bool(node.loop) and effect.changes and effect.state == "variable"
    moves_on = effect.state in ("random stream", "Python state", "iterator")
    return may_race or moves_on or node.op == "Timestamp"


def _share_in_loops(program: LoadedProgram, extent: Extent | None) -> float | None:
    """The share of a call's time in which no op outside the loops is running."""
    if program.compiled_at or (extent and not can_trace(extent)):
        return None
    copy = program.copy({}, "drop")
    copy.reset()
    nodes = {node.name: node for graph in copy.first_call()[1] for node in graph.node}
    frames = frames_of(nodes)
    copy.reset()
    traced = trace(copy.call, {name for name in nodes if not frames[name]}, warm=True)
    if not isinstance(traced, Trace) or not any(frames.values()):
        return None
    outside = reached = 0
    for start, duration in zip(traced.start, traced.duration, strict=True):
        outside += max(0, start + duration - max(start, reached))
        reached = max(reached, start + duration)
    return max(0.0, 1 - outside / 1e9 / traced.wall_s)
