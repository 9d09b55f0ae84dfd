"""The timeline of `explain`: a call as written above calls as advised, on one time axis."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from loopbench.findings.compared_calls import ComparedCall
from loopbench.findings.explained import Explained
from loopbench.findings.timeline import Timeline
from loopbench.report import choosing
from loopbench.report.choosing import TimelineRows, time_unit
from loopbench.report.figures import calls_words, layout
from loopbench.report.figures.style import (
    ADVISED,
    COLOURS,
    CRITICAL,
    FAULT,
    GREY,
    PREDICTED,
    Drawing,
)
from loopbench.report.figures.timeline_plot import draw_gantt, length_s
from loopbench.speed.explanation import Explanation
from loopbench.wording import clipped

_KEY_COLUMNS = 2
_LONGEST_KEY = 54
_MOST_OTHER_LINES = 3
_LINE_COLOURS = [fill for fill in COLOURS if fill not in (PREDICTED, ADVISED)]
_SHOWN_SHARE = 0.02  # of the work, for a line to have a colour
_MOST_HIDDEN = 0.25  # of the work; with more left out, a path would have wide gaps
_THIN = 0.005  # of the time axis: a bar that is narrower needs a marker to be seen
_MOST_MARKERS = 48
_MOST_THICK_ROWS = 60


def calls_plot(explained: Explained) -> Drawing | None:
    answer, source = explained.explanation, explained.call_source
    if not source or not (calls := source.calls(answer)):
        return None
    hides_work = (choosing.timeline_rows(call.timeline, _MOST_HIDDEN) == "thread" for call in calls)
    rows: TimelineRows = "thread" if any(hides_work) else "iteration"
    timelines = [_by_line(call.timeline, answer) for call in calls]
    fills = _fills(timelines[0], answer)
    mixed = calls[0].is_traced and not all(call.is_traced for call in calls)
    untraced_s = length_s(source.predicted_as_written().timeline) if mixed else 0.0
    end_s = max(untraced_s, *map(length_s, timelines))
    counts = [int(timeline.rows(rows).max()) + 1 for timeline in timelines]
    predicted = not all(call.is_traced for call in calls)
    most_keys = len(fills) + 2 + bool(calls[0].critical) + bool(answer.blamed) + predicted + mixed
    tallest = 3.0 if len(calls) == 1 else 1.9
    figure, panels = layout.panels(
        [min(tallest, 0.5 + 0.12 * count) for count in counts],
        1,
        top=0.55 + layout.LINE * math.ceil(most_keys / _KEY_COLUMNS),
        gaps=(0, 0.75),
    )
    keys: list[Artist] = []
    for (axes,), call, timeline in zip(panels, calls, timelines, strict=True):
        keys += draw_gantt(axes, timeline, rows, list(fills), end_s, fills)
        keys += _draw_paths(axes, call, rows, end_s)
        if answer.blamed and call.role != "fixed":
            keys += _mark_thin_bars(axes, call.timeline, str(answer.blamed), rows, end_s)
        if not call.is_traced:
            keys += _frame_as_predicted(axes)
            keys += _end_as_written(axes, untraced_s * time_unit(end_s)[0]) if mixed else ()
        if axes is not panels[-1][0]:
            axes.set_xlabel("")
        layout.title(axes, *calls_words.title(call, answer))
    layout.legend(figure, list({key.get_label(): key for key in keys}.values()), _KEY_COLUMNS)
    return Drawing("critical-path", calls_words.caption(calls, answer, rows), figure)


def _by_line(timeline: Timeline, answer: Explanation) -> Timeline:
    """Names each op by the user's line, as the answer does."""
    nodes = timeline.graph.nodes.values()
    texts = {str(node.source): node.source.text for node in nodes if node.source}
    names = {place: _key(place, text, answer) for place, text in texts.items()}
    ops = timeline.ops.assign(op=timeline.ops["source"].map(names).fillna(""), source="")
    return replace(timeline, ops=ops)


def _key(place: str, code: str, answer: Explanation) -> str:
    lead = "to blame, " if place == str(answer.blamed) else ""
    return clipped(f"{lead}{place}: {code}", _LONGEST_KEY)


def _fills(written: Timeline, answer: Explanation) -> dict[str, str]:
    """The blamed line, and then the others that take the most time."""
    totals = written.ops.groupby("op")["duration_s"].sum().sort_values(ascending=False)
    blamed = _key(str(answer.blamed), answer.blamed.text, answer) if answer.blamed else None
    notable = totals[totals >= _SHOWN_SHARE * totals.sum()].index
    others = [line for line in notable if line and line != blamed][:_MOST_OTHER_LINES]
    fills = {blamed: FAULT} if blamed and blamed in totals.index else {}
    return fills | dict(zip(others, _LINE_COLOURS, strict=False))


def _places(timeline: Timeline, rows: TimelineRows, end_s: float) -> pd.DataFrame:
    """Where each op's bar is. Its row is -1 if it is not drawn."""
    ops, (scale, _) = timeline.ops, time_unit(end_s)
    start, end = ops["start_s"] * scale, (ops["start_s"] + ops["duration_s"]) * scale
    return pd.DataFrame({"row": timeline.rows(rows), "start": start, "end": end})


def _draw_paths(
    axes: Axes, call: ComparedCall, rows: TimelineRows, end_s: float
) -> Sequence[Artist]:
    places = _places(call.timeline, rows, end_s)
    xs: list[float] = []
    ys: list[float] = []
    row_of, starts, ends = (places[column].tolist() for column in ("row", "start", "end"))
    for path in call.critical:
        reached = math.inf
        for op in (op for op in path if row_of[op] >= 0):
            if starts[op] < reached:  # a new path, or an inner loop's op that was matched wrongly
                xs.append(math.nan)
                ys.append(math.nan)
            xs += [starts[op], ends[op]]
            ys += [row_of[op]] * 2
            reached = starts[op]
    if not xs:
        return []
    width = 1.2 if max(row_of) <= _MOST_THICK_ROWS else 0.5
    return axes.plot(xs, ys, color=CRITICAL, linewidth=width, label="critical path")


def _mark_thin_bars(
    axes: Axes, timeline: Timeline, blamed: str, rows: TimelineRows, end_s: float
) -> Sequence[Artist]:
    """An op that takes no time can still be the one that all others wait for."""
    places = _places(timeline, rows, end_s)
    own = places[(timeline.ops["source"] == blamed) & (places["row"] >= 0)]
    is_thin = (own["end"] - own["start"]).max() < _THIN * end_s * time_unit(end_s)[0]
    if not len(own) or not is_thin:
        return []
    if rows == "iteration":  # its last op is the one that the next iteration can wait for
        own = own.sort_values("end").groupby([timeline.ops["loop"], "row"]).tail(1)
    own = own.iloc[np.unique(np.linspace(0, len(own) - 1, _MOST_MARKERS).round().astype(int))]
    label = "the line to blame, where it is too brief to see"
    return axes.plot(own["end"], own["row"], "D", color=FAULT, markersize=4, label=label)


def _end_as_written(axes: Axes, at: float) -> Sequence[Artist]:
    label = "the end as written, predicted without tracing"
    return [axes.axvline(at, color=GREY, linestyle=":", linewidth=1.6, label=label)]


def _frame_as_predicted(axes: Axes) -> Sequence[Artist]:
    for spine in axes.spines.values():
        spine.set(visible=True, color=PREDICTED, linestyle="--", linewidth=1.4)
    return [Line2D([], [], color=PREDICTED, linestyle="--", label="predicted, not traced")]
