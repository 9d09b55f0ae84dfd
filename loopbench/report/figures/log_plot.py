"""The picture of a parsed log: its whole order, and a close view of the start if it is long."""

from collections import Counter
from pathlib import Path

from matplotlib.figure import Figure

from loopbench.report.figures.lane_drawing import draw_lanes
from loopbench.report.figures.style import save, styled
from loopbench.runs.logs import ParsedLog

_MOST_LANES = 40
_CLOSE_VIEW = 40


def write_plot(log: ParsedLog, path: Path) -> None:
    events = list(log.events())
    counts = Counter(label for label, _ in events)
    frequent = {label for label, _ in counts.most_common(_MOST_LANES)}
    lanes = [label for label in counts if label in frequent]
    title = f"Order of {len(events):,} records; iterations in flight: at least {log.in_flight:,}"
    if len(lanes) < len(counts):
        title += f" (the {len(lanes)} most frequent of {len(counts):,} labels)"
    views = [(title, events)]
    if len(events) > _CLOSE_VIEW:
        views.append((f"The first {_CLOSE_VIEW} records", events[:_CLOSE_VIEW]))
    height = 1 + len(lanes) * (0.55 if len(lanes) <= 8 else 0.28)
    with styled():
        figure = Figure(figsize=(11, height * len(views)), layout="constrained")
        for row, (title, shown) in enumerate(views, 1):
            axes = figure.add_subplot(len(views), 1, row)
            draw_lanes(axes, shown, lanes)
            axes.set_title(title, loc="left")
        save(figure, path)
