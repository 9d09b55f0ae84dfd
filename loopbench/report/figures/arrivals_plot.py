"""A pipeline's plots: where each sample arrived, and what a swept param changes."""

import math
import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from loopbench.pipelines.words import DrainedSetting, sweeps, varying
from loopbench.report.choosing import spread
from loopbench.report.figures.style import GREY, MARKERS, Drawing, colour, short
from loopbench.wording import label, shown

_MOST_PANELS = 12
_MOST_POINTS = 4000  # of one drain
_MOST_DRAINS = 3
_MOST_LINES = 6


def arrivals_plot(settings: Sequence[DrainedSetting]) -> Drawing | None:
    """None where no sample's place in the source is known."""
    known = [setting for setting in settings if any(setting[1].arrivals or ())]
    if not known:
        return None
    drawn = spread(known, _MOST_PANELS)
    names = varying(settings)
    rows = math.ceil(len(drawn) / 4)
    columns = math.ceil(len(drawn) / rows)
    # Margins are set in inches: a layout engine would take longer than the drawing.
    side = 3.6 if len(drawn) == 1 else 2.1
    title = 0.3 + 0.14 * min(len(names), 4)
    width, height = columns * (side + 0.5) + 0.4, rows * (side + title + 0.3) + 0.6
    figure = Figure(figsize=(width, height))
    for index, (params, result) in enumerate(drawn):
        row, column = divmod(index, columns)
        left, top = 0.75 + column * (side + 0.5), 0.3 + title + row * (side + title + 0.3)
        axes = figure.add_axes(
            (left / width, 1 - (top + side) / height, side / width, side / height)
        )
        _panel(axes, result.arrivals or ())
        lines = [short(label(params, [name]), 32) for name in names if name in params][:4]
        move = result.max_displacement
        lines.append(f"furthest move: {move:,}" if move else "in source order")
        axes.set_title("\n".join(lines), fontsize=8, loc="left", y=1.0)
    figure.supxlabel("source position (samples)", fontsize=9, y=0.08 / height)
    figure.supylabel("arrival position (samples)", fontsize=9, x=0.08 / width)
    fullest = max(figure.axes, key=lambda axes: len(axes.lines))
    lines_drawn = list(fullest.lines)
    scale = 6 / lines_drawn[min(1, len(lines_drawn) - 1)].get_markersize()
    figure.legend(handles=lines_drawn, loc="upper center", ncols=4, fontsize=8, markerscale=scale)
    caption = (
        "Arrival position against source position. A sample above the diagonal came late, one "
        "below it early. Readings that agree lie on top of each other."
    )
    if len(drawn) < len(settings):
        caption += f" Shows {len(drawn)} of {len(settings)} settings."
    if any(len(drain) > _MOST_POINTS for _, result in drawn for drain in result.arrivals or ()):
        caption += f" Long readings are thinned to about {_MOST_POINTS:,} samples."
    return Drawing("arrivals", caption, figure)


def _panel(axes: Axes, arrivals: Sequence[Sequence[int]]) -> None:
    drains = [np.asarray(drain) for drain in arrivals[:_MOST_DRAINS] if drain]
    end = max((max(len(drain), drain.max() + 1) for drain in drains), default=1)
    axes.plot([0, end - 1], [0, end - 1], color=GREY, linewidth=0.6, label="source order")
    size = float(np.clip(34 / math.sqrt(end), 1.3, 6))
    for index, drain in enumerate(drains):
        places = np.arange(len(drain))
        if len(drain) > _MOST_POINTS:
            # At random, as a stride can fall in step with a pattern; the furthest moves stay.
            furthest = np.argpartition(np.abs(drain - places), -20)[-20:]
            some = np.random.default_rng(index).choice(places, _MOST_POINTS, replace=False)
            places = np.union1d(some, furthest)
        axes.plot(
            drain[places],
            places,
            MARKERS[index],
            color=colour(index),
            markersize=size * (1 - 0.25 * index),
            markeredgewidth=0,
            label=f"reading {index + 1}",
        )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(3, integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(EngFormatter(sep=""))


def _sized(settings: Sequence[DrainedSetting], param: str) -> list[DrainedSetting]:
    """The settings in which the param is a size or a count."""
    return [(params, result) for params, result in settings if _is_size(params.get(param))]


def _is_size(value: object) -> bool:
    return type(value) is int and value > 0


def _longest_sweep(settings: Sequence[DrainedSetting]) -> str | None:
    """The size or count that took the most values while the other params stayed the same."""
    lengths = {
        param: max(map(len, groups))
        for param in varying(settings)
        if (groups := sweeps(_sized(settings, param), param))
    }
    return max(lengths, key=lengths.__getitem__, default=None)


def sweep_plot(settings: Sequence[DrainedSetting]) -> Drawing | None:
    if not (swept := _longest_sweep(settings)):
        return None
    sized = _sized(settings, swept)
    groups = sweeps(sized, swept)
    names = [name for name in varying(sized) if name != swept]
    drawn = spread(groups, _MOST_LINES)
    height = 3.2 + 0.2 * len(drawn)
    figure = Figure(figsize=(8, height))
    figure.subplots_adjust(0.09, 0.55 / height, 0.98, 3.0 / height, wspace=0.28)
    moves, rates = figure.subplots(1, 2)
    for index, group in enumerate(drawn):
        group = sorted(group, key=lambda setting: setting[0][swept])
        sizes = [params[swept] for params, _ in group]
        name = ", ".join(short(f"{name}={shown(group[0][0], name)}") for name in names[:4])
        style = {"marker": MARKERS[index], "color": colour(index), "clip_on": False}
        moves.plot(sizes, [r.max_displacement for _, r in group], label=name, **style)
        rates.plot(sizes, [r.samples_per_s or math.nan for _, r in group], **style)
    every = sorted({params[swept] for group in drawn for params, _ in group})
    ticks = spread(every, 7)
    for axes, unit in ((moves, "furthest move (places)"), (rates, "rate (samples a second)")):
        axes.set(xscale="log", xlabel=short(swept), ylabel=unit)
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_ylim(0, max(1, 1.08 * axes.dataLim.ymax))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    if names:
        figure.legend(loc="upper left", fontsize=8)
    caption = (
        f"What {swept} changes: the furthest that a sample moved in any reading, and the median "
        "rate, start-up included. The rate has no interval, so small differences mean nothing."
    )
    if len(drawn) < len(groups):
        caption += f" Shows {len(drawn)} of {len(groups)} sweeps."
    fit_for_a_file = re.fullmatch(r"\w{1,40}", swept, re.ASCII) and swept != "arrivals"
    return Drawing(swept if fit_for_a_file else "sweep", caption, figure)
