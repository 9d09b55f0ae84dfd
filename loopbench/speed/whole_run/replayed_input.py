"""Takes from a survey the wait for input that only the replay has.

A replay starts its iterator afresh, and so waits for buffers that the real calls found full.
"""

import itertools

from loopbench.protocol.evidence import GraphRun, Survey, Trace
from loopbench.protocol.loop_graph import LoopGraph
from loopbench.protocol.recording import ChosenCall
from loopbench.speed.predict.costs import takes_input, with_waits
from loopbench.speed.whole_run.verdict import WholeRun
from loopbench.thresholds import CHAINED, NOTABLE_SHARE

_READY_NS = 2000  # what an op that takes a ready element is left with


def without_false_waits(
    survey: Survey, call: ChosenCall | None, whole: WholeRun | None
) -> Survey | None:
    """None if the replay waits no more than the program did."""
    run = survey.execution
    if not (call and whole and isinstance(run, GraphRun)):
        return None
    traces = [trace for trace in run.traces if isinstance(trace, Trace)]
    if not traces or not any(map(takes_input, run.graph.nodes.values())):
        return None
    fed = [_fed_at_once(trace, run.graph) for trace in traces]
    before, after = (min(trace.wall_s for trace in some) for some in (traces, fed))
    own = (a.pipeline for a in whole.costs.journal.activities if a.call == call.name)
    shares = [p.waiting_share for p in own if p and p.waiting_share is not None]
    is_false = max(shares) < CHAINED if shares else before - after > (call.typical_s or before)
    if not is_false or 1 - after / before < max(shares, default=0.0) + NOTABLE_SHARE:
        return None
    execution = run.model_copy(update={"traces": fed, "unprofiled": None, "control": None})
    return survey.model_copy(update={"execution": execution, "call_s": after})


def _fed_at_once(trace: Trace, graph: LoopGraph) -> Trace:
    """Its ops follow one another with no idle time, and each element is there when asked for."""
    takes = [takes_input(graph.nodes[name]) for name, _ in trace.rows()]
    waited = with_waits(trace, graph).duration
    saved_s = sum(ns for ns, does_take in zip(waited, takes, strict=True) if does_take) / 1e9
    timed = zip(trace.duration, takes, strict=True)
    durations = [min(ns, _READY_NS) if does_take else ns for ns, does_take in timed]
    starts = [0, *itertools.accumulate(durations)][:-1]
    wall_s = max(sum(durations) / 1e9, trace.wall_s - saved_s)
    clocks = {"wall_s": wall_s, "cpu_s": min(trace.cpu_s, wall_s * trace.cpu_s / trace.wall_s)}
    return trace.model_copy(update={"start": starts, "duration": durations, **clocks})
