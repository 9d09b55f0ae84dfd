"""The picture of a parsed log: its whole order, and a close view of the start if it is long."""

import textwrap
from collections import Counter
from pathlib import Path

from matplotlib.figure import Figure

from loopbench.logs.record import NO_MESSAGE, NUMBERED, ParsedLog
from loopbench.report.figures.lane_drawing import draw_lanes
from loopbench.report.figures.style import drawable, save, styled
from loopbench.wording import counted

_MOST_LANES = 40
_CLOSE_VIEW = 40
_TITLE_CHARS = 120


def write_plot(log: ParsedLog, path: Path) -> None:
    events = [(label or NO_MESSAGE, iteration) for label, iteration in log.events()]
    counts = Counter(label for label, _ in events)
    frequent = {label for label, _ in counts.most_common(_MOST_LANES)}
    lanes = [label for label in counts if label in frequent]
    title = f"All {counted(len(events), 'record')}, in the order printed"
    if len(lanes) < len(counts):
        title += f" (the {len(lanes)} most frequent of {len(counts):,} labels)"
    views = [(title, events)]
    if len(events) > _CLOSE_VIEW:
        views.append((f"The first {_CLOSE_VIEW} records", events[:_CLOSE_VIEW]))
    height = 1 + len(lanes) * (0.55 if len(lanes) <= 8 else 0.28)
    numbered = log.shows in NUMBERED
    with styled():
        figure = Figure(figsize=(11, 0.5 + height * len(views)), layout="constrained")
        (answer,) = drawable([log.summary])
        answer = textwrap.fill(answer, _TITLE_CHARS)
        figure.suptitle(answer, x=0.01, ha="left", parse_math=False)
        for row, (title, shown) in enumerate(views, 1):
            axes = figure.add_subplot(len(views), 1, row)
            draw_lanes(axes, shown, lanes, one_loop=numbered)
            axes.set_title(title, loc="left")
            if not numbered:
                axes.set_xlabel("place in the log; numbers count the repeats of each label")
        save(figure, path)
