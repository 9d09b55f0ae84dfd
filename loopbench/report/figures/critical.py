"""A traced call at a wide setting, with its critical path marked."""

import math

from loopbench.findings.explained import TracedCall
from loopbench.findings.timeline import Timeline
from loopbench.report.figures import layout
from loopbench.report.figures.gantt import MOST_LANES, draw_gantt, outermost_iterations
from loopbench.report.sections import Plot
from loopbench.wording import counted

_KEY_COLUMNS = 3
_SHOWN_SHARE = 0.02


def critical_path_plot(traced: TracedCall, threads: int) -> Plot:
    ops, graph = traced.timeline.ops, traced.timeline.graph
    # Ops are named by their line, and marked by row: an inner loop repeats its iteration numbers.
    names = (ops["type"] + " " + ops["source"]).str.strip()
    ops = ops.assign(op=names, source="", node=ops.index.astype(str))
    timeline = Timeline(ops, graph)
    critical = {(str(row), ops["iteration"].iat[row]) for row in traced.critical}
    totals = ops.groupby("op")["duration_s"].sum().nlargest(MOST_LANES - 1)
    lanes = list(totals[totals >= _SHOWN_SHARE * ops["duration_s"].sum()].index)
    iterations = outermost_iterations(timeline)
    by_thread = ops["duration_s"][iterations < 0].sum() > ops["duration_s"].sum() / 4
    count = int((ops["thread"] if by_thread else iterations).max()) + 1
    top = 0.4 + layout.LINE * math.ceil((len(lanes) + 2) / _KEY_COLUMNS)
    figure, ((axes,),) = layout.panels([min(3.2, 0.8 + 0.14 * count)], 1, top=top)
    keys = draw_gantt(axes, timeline, "thread" if by_thread else "iteration", lanes, None, critical)
    layout.title(
        axes, f"parallel_iterations={traced.parallel_iterations}, {counted(threads, 'thread')}"
    )
    layout.legend(figure, keys, _KEY_COLUMNS)
    caption = (
        "One traced call, with its critical path in black: the ops that the end of the call had "
        "to wait for, one after another. A path through every iteration means that they cannot "
        "overlap."
    )
    if any(loop.parent for loop in graph.loops.values()):
        caption += (
            " A trace does not name an inner loop's outer iteration, so the path is approximate."
        )
    return Plot("critical-path", caption, figure)
