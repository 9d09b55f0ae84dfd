"""One traced call on a time axis: a row for each iteration, or for each thread."""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from loopbench.findings.timeline import Timeline
from loopbench.report.figures.layout import time_unit
from loopbench.report.figures.style import COLOURS, colour

Rows = Literal["iteration", "thread"]
MOST_LANES = len(COLOURS) - 1  # black is kept for the critical path
_OTHER = "#C8C8C8"
_SPAN = "#ECECEC"
_CRITICAL = "#000000"
_CELLS = (1200, 300)  # finer than the pixels of any panel


def draw_gantt(
    axes: Axes,
    timeline: Timeline,
    rows: Rows = "iteration",
    lanes: Sequence[str] | None = None,
    end_s: float | None = None,
    critical: Collection[tuple[str, int]] = (),
) -> list[Patch]:
    """Draws a bar for each op that ran, and returns the keys for a legend.

    The ops in `lanes` have a colour each, and the rest are grey. Charts with the same `end_s`
    share a time axis. A black line runs along each (node, iteration) that is `critical`.
    """
    lanes = list(timeline.lanes(MOST_LANES) if lanes is None else lanes)[:MOST_LANES]
    end_s = end_s or length_s(timeline)
    scale, unit = time_unit(end_s)
    ops = timeline.ops
    row = outermost_iterations(timeline) if rows == "iteration" else ops["thread"].to_numpy()
    bars = pd.DataFrame(
        {
            "row": row,
            "loop": ops["loop"],
            "start": ops["start_s"] * scale,
            "end": (ops["start_s"] + ops["duration_s"]) * scale,
            "lane": ops["op"].map({op: n for n, op in enumerate(lanes)}).fillna(-1).astype(int),
            "critical": _marked(ops, critical),
        }
    )[row >= 0]
    count = int(row.max(initial=0)) + 1
    extent = (end_s * scale, count)
    if rows == "iteration":
        each = bars.groupby(["loop", "row"], as_index=False)
        spans = each.agg(start=("start", "min"), end=("end", "max"))
        _bars(axes, spans, extent, _SPAN)
    # Where bars share a pixel, it goes to the lane that took the most time.
    totals = (bars["end"] - bars["start"]).groupby(bars["lane"]).sum()
    for lane in sorted(totals.index, key=lambda lane: (lane >= 0, totals[lane])):
        _bars(axes, bars[bars["lane"] == lane], extent, colour(lane) if lane >= 0 else _OTHER)
    keys = [Patch(color=colour(n), label=_named(ops, op)) for n, op in enumerate(lanes)]
    keys += [Patch(color=_OTHER, label="other ops")] * (-1 in totals.index)
    if bars["critical"].any():
        _bars(axes, bars[bars["critical"]], extent, _CRITICAL, thickness=0.2)
        keys.append(Patch(color=_CRITICAL, label="critical path"))
    axes.set(xlim=(-0.01 * extent[0], 1.01 * extent[0]), xlabel=f"time ({unit})", ylabel=rows)
    axes.set_ylim(count - 0.4 + count / 100, -0.6 - count / 100)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return keys


def length_s(timeline: Timeline) -> float:
    ends = (timeline.ops["start_s"] + timeline.ops["duration_s"]).to_numpy()
    return float(ends.max(initial=1e-6))


def outermost_iterations(timeline: Timeline) -> np.ndarray:
    """Of each op, or -1: an inner loop's trace does not name the iteration around it."""
    outermost = [name for name, loop in timeline.graph.loops.items() if loop.parent is None]
    return np.where(timeline.ops["loop"].isin(outermost), timeline.ops["iteration"], -1)


def _named(ops: pd.DataFrame, op: str) -> str:
    places = ops.loc[ops["op"] == op, "source"].unique()
    return f"{op} ({places[0]})" if len(places) == 1 and places[0] else op


def _marked(ops: pd.DataFrame, critical: Collection[tuple[str, int]]) -> np.ndarray:
    if not critical:
        return np.zeros(len(ops), dtype=bool)
    return pd.MultiIndex.from_frame(ops[["node", "iteration"]]).isin(list(critical))


def _bars(
    axes: Axes, bars: pd.DataFrame, extent: tuple[float, int], fill: str, thickness: float = 0.8
) -> None:
    """Bars that would cover the same pixels are drawn once; the edge keeps the shortest in view."""
    row, start, end = (bars[name].to_numpy(dtype=float) for name in ("row", "start", "end"))
    cells = pd.DataFrame(
        {
            "row": np.floor(row * _CELLS[1] / extent[1]),
            "start": np.floor(start * _CELLS[0] / extent[0]),
            "end": np.floor(end * _CELLS[0] / extent[0]),
        }
    )
    kept = ~cells.duplicated().to_numpy()
    top, bottom = row[kept] - thickness / 2, row[kept] + thickness / 2
    corners = [start[kept], top, end[kept], top, end[kept], bottom, start[kept], bottom]
    shapes = np.stack(corners, axis=1).reshape(-1, 4, 2)
    edge = 0.5 if extent[1] <= 100 else 1.2
    drawn = PolyCollection(list(shapes), color=fill, linewidth=edge, snap=extent[1] <= 100)
    axes.add_collection(drawn, autolim=False)
