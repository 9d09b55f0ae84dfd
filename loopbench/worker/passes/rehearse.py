"""Makes a recorded call as it stands, and holds its outcome against the program's own."""

from pathlib import Path
from typing import Any

import numpy as np

from loopbench.graph.effects import effect_of
from loopbench.graph.lengths import can_trace
from loopbench.protocol.evidence import Rehearsed, Trace
from loopbench.protocol.extent import Extent
from loopbench.protocol.jobs import RehearseJob
from loopbench.protocol.loop_graph import Node
from loopbench.protocol.recording import Glimpse
from loopbench.thresholds import REPLAY_ULPS
from loopbench.worker.passes.sizing import CountedCopy
from loopbench.worker.probes.meters import clocked
from loopbench.worker.probes.tracing import trace
from loopbench.worker.program.node_defs import frames_of
from loopbench.worker.program.programs import Program
from loopbench.worker.saved.programs import Replayed
from loopbench.worker.saved.store import glimpse

_LONGEST_REPEATED_S = 3.0
_MOST_NAMED = 20


def run(program: Program, job: RehearseJob, folder: Path) -> Rehearsed:
    assert isinstance(program, Replayed)
    extent = None
    if job.size:
        counted = CountedCopy(program)
        extent, value = counted.call()
        copy, seconds, returned = counted.copy, extent.seconds, [value]
    else:
        copy, returned = program.untouched(), list[Any]()
        seconds = clocked(lambda: returned.append(copy.call())).wall_s
    variables = map(np.asarray, copy.read_variables().values())
    outcome = list(map(glimpse, (*program.arrays(returned[0]), *variables)))
    pairs = list(zip(outcome, program.saved.outcome, strict=False))
    same = len(outcome) == len(program.saved.outcome)
    identical = same and all(one.digest == other.digest for one, other in pairs)
    close = same and all(_close(*pair) for pair in pairs)
    if warm := seconds < _LONGEST_REPEATED_S:
        for _ in range(2):
            copy.reset()
            seconds = min(seconds, clocked(copy.call).wall_s)
    return Rehearsed(
        reproduced="identical" if identical else "rounding" if close else "different",
        unsteady=[] if close else _unsteady(program),
        seconds=seconds,
        warm=warm,
        in_loops=_share_in_loops(program, extent) if job.weigh and warm else None,
        extent=None if warm else extent,  # a SizeJob does better, if calls are cheap
    )


def _close(one: Glimpse, other: Glimpse) -> bool:
    if one.digest == other.digest:
        return True
    if not one.sample or not other.sample or len(one.sample) != len(other.sample):
        return False
    if one.sample == other.sample:  # they differ somewhere else, by who knows how much
        return False
    gap = np.abs(np.subtract(one.sample, other.sample)).max()
    return bool(gap <= min(REPLAY_ULPS * one.epsilon, 0.01) * np.abs(other.sample).max())


def _unsteady(program: Program) -> list[Node]:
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


def _share_in_loops(program: Program, extent: Extent | None) -> float | None:
    """All of a call's time but that in which some op outside every loop is running."""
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
