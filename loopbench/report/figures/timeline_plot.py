"""Traced calls on a time axis: a bar for each op, and two settings side by side."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from loopbench.findings.results import ExperimentResult, SettingResult
from loopbench.findings.timeline import Timeline
from loopbench.report import choosing
from loopbench.report.choosing import MOST_LANES, TimelineRows, time_unit
from loopbench.report.figures import layout
from loopbench.report.figures.style import BAND, OTHER, Drawing, colour
from loopbench.wording import times, verdict

_KEY_COLUMNS = 2
_HALF_BAR = 0.4  # of a row
_CELLS = (1200, 300)  # finer than the pixels of any panel


def timeline_plot(experiment: ExperimentResult) -> Drawing | None:
    if not (block := choosing.most_parallel(experiment.blocks)):
        return None
    settings, timelines = zip(*choosing.lowest_and_fastest(block), strict=True)
    lanes = choosing.op_lanes(experiment, block)
    end_s = max(map(length_s, timelines))
    iterations = int(max(timeline.outermost_iterations.max() for timeline in timelines)) + 1
    counts: dict[TimelineRows, int] = {"iteration": iterations} if iterations else {}
    counts["thread"] = int(max(timeline.ops["thread"].max() for timeline in timelines)) + 1
    figure, rows = layout.panels(
        [min(2.4, 0.3 + 0.14 * count) for count in counts.values()],
        len(settings),
        left=0.8,
        top=0.4 + layout.LINE * math.ceil((len(lanes) + 2) / _KEY_COLUMNS),
        gaps=(0.25, 0.15),
    )
    keys: dict[object, Patch] = {}
    for row, (kind, count) in zip(rows, counts.items(), strict=True):
        for axes, timeline in reversed(list(zip(row, timelines, strict=True))):
            keys |= {key.get_label(): key for key in draw_gantt(axes, timeline, kind, lanes, end_s)}
            axes.set_ylim(count - 0.4 + count / 100, -0.6 - count / 100)
            axes.xaxis.set_visible(row is rows[-1])
            axes.yaxis.set_visible(axes is row[0])
    for axes, setting in zip(rows[0], settings, strict=True):
        timed = "" if setting is block.baseline else _timed(setting)
        layout.title(axes, f"parallel_iterations={setting.parallel_iterations}{timed}")
    layout.legend(figure, list(keys.values()), _KEY_COLUMNS)
    caption = (
        f"When each op ran in {timelines[0].shown} ({block.label}), by iteration and by thread. A "
        "pale band spans an iteration, so bands that overlap in time were under way together. A "
        "loop's last row is the check of its condition that ends it. "
        if iterations
        else f"When each op ran in one traced call ({block.label}), by thread. No graph loop ran. "
    )
    if len(timelines[0].graph.loops) > 1:
        caption += "The outermost loops share the rows; an inner loop's ops appear by thread only. "
    caption += "Every bar is at least a pixel wide. "
    caption += (
        "Tracing slows a call, and a single call varies by chance, so do not read speed from this "
        "plot."
    )
    for axes in rows[-1]:
        axes.set_xlabel(f"{axes.get_xlabel()}, slowed by tracing")
    return Drawing("timeline", caption + _less_overlap(settings[-1], timelines[-1]), figure)


def _less_overlap(setting: SettingResult, timeline: Timeline) -> str:
    """One traced call may overlap less than the many that the tables count."""
    traced, most = timeline.in_flight, setting.in_flight
    if not (traced and most and traced < most):
        return ""
    return (
        f" At {setting.parallel_iterations}, it shows no more than {traced:,} in flight, where "
        f"the prints of all the calls showed up to {most:,} iterations."
    )


def _timed(setting: SettingResult) -> str:
    """Only of a clear gain. Two single traced calls often differ the other way from a small one."""
    if not (gain := setting.speedup) or gain.is_vague or gain.verdict != "faster":
        return ""
    return f" (when timed: {times(gain.value)}, {verdict(gain)})"


def draw_gantt(
    axes: Axes,
    timeline: Timeline,
    rows: TimelineRows = "iteration",
    lanes: Sequence[str] | None = None,
    end_s: float | None = None,
    fills: Mapping[str, str] | None = None,
) -> list[Patch]:
    """Draws a bar for each op that ran, and returns the keys for a legend.

    The ops in `lanes` have a colour each, by their place or from `fills`, and the rest are grey.
    Charts with the same `end_s` share a time axis.
    """
    lanes = list(timeline.lanes(MOST_LANES) if lanes is None else lanes)[:MOST_LANES]
    colours = [fills[op] if fills else colour(n) for n, op in enumerate(lanes)]
    end_s = end_s or length_s(timeline)
    scale, unit = time_unit(end_s)
    ops = timeline.ops
    row = timeline.rows(rows)
    bars = pd.DataFrame(
        {
            "row": row,
            "loop": ops["loop"],
            "start": ops["start_s"] * scale,
            "end": (ops["start_s"] + ops["duration_s"]) * scale,
            "lane": ops["op"].map({op: n for n, op in enumerate(lanes)}).fillna(-1).astype(int),
        }
    )[row >= 0]
    count = int(row.max(initial=0)) + 1
    extent = (end_s * scale, count)
    if rows == "iteration":
        each = bars.groupby(["loop", "row"], as_index=False)
        spans = each.agg(start=("start", "min"), end=("end", "max"))
        _bars(axes, spans, extent, BAND)
    # Where bars share a pixel, it goes to the lane that took the most time.
    totals = (bars["end"] - bars["start"]).groupby(bars["lane"]).sum()
    for lane in sorted(totals.index, key=lambda lane: (lane >= 0, totals[lane])):
        _bars(axes, bars[bars["lane"] == lane], extent, colours[lane] if lane >= 0 else OTHER)
    keys = [Patch(color=colours[n], label=_named(ops, op)) for n, op in enumerate(lanes)]
    if -1 in totals.index:
        keys.append(Patch(color=OTHER, label="other ops"))
    if rows == "iteration":
        keys.append(Patch(color=BAND, label="an iteration, from its first op to its last"))
    axes.set(xlim=(-0.01 * extent[0], 1.01 * extent[0]), xlabel=f"time ({unit})", ylabel=rows)
    axes.set_ylim(count - 0.4 + count / 100, -0.6 - count / 100)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return keys


def length_s(timeline: Timeline) -> float:
    ends = (timeline.ops["start_s"] + timeline.ops["duration_s"]).to_numpy()
    return float(ends.max(initial=1e-6))


def _named(ops: pd.DataFrame, op: str) -> str:
    """An op that goes by its path gets its line too."""
    places = ops.loc[(ops["op"] == op) & (ops["path"] == op), "source"].unique()
    return f"{op} ({places[0]})" if len(places) == 1 and places[0] not in ("", op) else op


def _bars(axes: Axes, bars: pd.DataFrame, extent: tuple[float, int], fill: str) -> None:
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
    top, bottom = row[kept] - _HALF_BAR, row[kept] + _HALF_BAR
    corners = [start[kept], top, end[kept], top, end[kept], bottom, start[kept], bottom]
    shapes = np.stack(corners, axis=1).reshape(-1, 4, 2)
    edge = 0.5 if extent[1] <= 100 else 1.2
    drawn = PolyCollection(list(shapes), color=fill, linewidth=edge, snap=extent[1] <= 100)
    axes.add_collection(drawn, autolim=False)
