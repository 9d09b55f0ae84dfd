"""The orders of two lanes as paths, drawn on the region that each setting allows.

A path takes a step right for an event of one lane, and a step up for the other.
"""

import itertools
import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from loopbench.findings.printing import Printing
from loopbench.findings.results import ExperimentResult
from loopbench.orders.allowed import Lattice
from loopbench.orders.events import Order
from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.style import (
    BAND,
    FAULT,
    GREY,
    ORDERS,
    Drawing,
    colour,
    drawable,
    short_apart,
)
from loopbench.wording import count_text

_MOST_SETTINGS = 3
_LABEL_WIDTH = 32  # characters
_MOST_EVENTS = 500_000  # in the paths of one panel
_SHADES = LinearSegmentedColormap.from_list("seen", [ORDERS[1], ORDERS[0], "#16202A"])
_MOST_GRIDDED = 40  # events a lane; beyond it the allowed region is a thin band on the diagonal
_MOST_CELLS = 100  # along each axis
_MOST_FORBIDDEN = 20


def lattice_plot(experiment: ExperimentResult) -> Drawing | None:
    if not (block := choosing.most_varied(experiment.blocks)):
        return None
    checked = [pair for pair in block.printed if pair[1].checked]
    shown = [
        (setting, printing, lattice)
        for setting, printing in choosing.spread(checked, _MOST_SETTINGS)
        if (lattice := choosing.lattice_of(printing))
    ]
    if all(_has_one_path(printing) for _, printing, _ in shown):
        return None
    # A single long path would only fill its panel.
    if long := is_long(shown[0][2]):
        shown = [panel for panel in shown if not _has_one_path(panel[1])]
    figure, (row,) = layout.panels(
        [2.3],
        len(shown),
        left=0.85,
        top=0.5,
        bottom=0.65,
        gaps=(0.85, 0),
        right=4 if len(shown) == 1 else 0,
    )
    caption = (
        "Each order of the prints is a path from left to right, with one segment for each print "
        f"({block.label}). The paths that the graph and parallel_iterations allow stay in the grey "
        "region. Those that were seen are drawn on it, heavier if often. Orders that differ only "
        "within one label share a path."
    )
    if long:
        caption += " In a long loop, the height is how far one label is ahead of the other."
    thinned, labels = False, choosing.print_lanes(experiment)
    for axes, (setting, printing, lattice) in zip(row, shown, strict=True):
        most = max(1, _MOST_EVENTS // max(map(len, printing.counts)))
        thinned |= len(printing.counts) > most
        seen = dict(printing.counts.most_common(most))
        draw_lattice(axes, lattice, seen, printing.forbidden, labels)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set_text(textwrap.fill(label.get_text(), _LABEL_WIDTH))
        count = printing.allowed_count
        allowed = f", {count_text(count)} allowed" if count else ""
        name = f"parallel_iterations={setting.parallel_iterations}"
        layout.title(axes, name, f"{count_text(len(printing.counts))} seen{allowed}")
    if thinned:
        caption += " Only the most frequent orders are drawn."
    return Drawing("lattice", caption, figure)


def _has_one_path(printing: Printing) -> bool:
    return printing.allowed_count == 1 and not printing.forbidden


def is_long(lattice: Lattice) -> bool:
    return max(len(lattice.low) - 1, lattice.high[-1]) > _MOST_GRIDDED


def draw_lattice(
    axes: Axes,
    lattice: Lattice,
    seen: Mapping[Order, int],
    forbidden: Collection[Order] = (),
    labels: Sequence[str] = (),
) -> None:
    """Draws the allowed region, and the `seen` orders on it, weighted by their numbers of calls.

    A long loop is sheared, so that height is the first lane's lead, and its paths become shades.
    Otherwise a step has its label's colour, which is by its place in `labels`.
    """
    first, second = drawable(short_apart(lattice.lanes))
    text: dict[str, Any] = {"parse_math": False}
    paths = [(_path(lattice, order), calls) for order, calls in seen.items()]
    broken = [_path(lattice, order) for order in itertools.islice(forbidden, _MOST_FORBIDDEN)]
    handles: list[Any] = [Patch(facecolor=BAND, edgecolor=GREY, label="allowed")]
    if long := is_long(lattice):
        _draw_band(axes, lattice)
        _draw_shades(axes, [(_sheared(lattice, path), calls) for path, calls in paths])
        broken = [_sheared(lattice, path) for path in broken]
        if seen:
            handles.append(Patch(facecolor=ORDERS[0], label="seen; stronger if often"))
        axes.set_ylabel(f"lead of {first} over {second} (prints)", **text)
    else:
        _draw_grid(axes, lattice)
        coloured = list(dict.fromkeys([*labels, *lattice.lanes]))
        fills = [colour(coloured.index(lane)) for lane in lattice.lanes]
        _draw_steps(axes, paths, fills)
        if seen:
            for lane, fill in zip(short_apart([first, second], 14), fills, strict=True):
                handles.append(Line2D([], [], color=fill, lw=2.5, label=f"print of {lane}"))
        axes.set_ylabel(f"prints of {second} so far", **text)
    style: dict[str, Any] = {"lw": 0.5} if long else {"lw": 1.3, "linestyle": "--"}
    for path in broken:
        axes.plot(*path.T, color=FAULT, zorder=3, **style)
    if broken:
        handles.append(Line2D([], [], color=FAULT, label="forbidden", **style))
    axes.set_xlabel(f"prints of {first} so far", **text)
    _frame(axes, handles, make_room=long)


def _path(lattice: Lattice, order: Order) -> np.ndarray:
    """The corners that an order passes: how many events of each lane have happened."""
    first = np.array([event.label == lattice.lanes[0] for event in order], dtype=int)
    return np.cumsum(np.column_stack([np.append(0, first), np.append(0, 1 - first)]), axis=0)


def _sheared(lattice: Lattice, corners: np.ndarray) -> np.ndarray:
    """Lanes of different lengths are scaled to end level."""
    across, up = corners.T
    return np.column_stack([across, across - up * (len(lattice.low) - 1) / lattice.high[-1]])


def _draw_grid(axes: Axes, lattice: Lattice) -> None:
    low, high = lattice.low, lattice.high
    lines = [[(k, low[k]), (k, high[k])] for k in range(len(low))]
    for k in range(1, len(low)):
        axes.fill_between([k - 1, k], low[k], high[k - 1], color=BAND, lw=0, zorder=0)
        lines += [[(k - 1, row), (k, row)] for row in range(low[k], high[k - 1] + 1)]
    axes.add_collection(LineCollection(lines, colors=GREY, linewidths=0.5, zorder=0.5))


def _draw_steps(axes: Axes, paths: list[tuple[np.ndarray, int]], fills: Sequence[str]) -> None:
    if not paths:
        return
    steps = np.concatenate([np.stack([path[:-1], path[1:]], axis=1) for path, _ in paths])
    calls = np.concatenate([np.full(len(path) - 1, calls) for path, calls in paths])
    codes = np.ravel_multi_index(tuple(steps.reshape(-1, 4).T), (steps.max() + 1,) * 4)
    _, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
    shares = np.bincount(which, calls) / sum(calls for _, calls in paths)
    style: dict[str, Any] = {"linewidths": 1.1 + 3.4 * shares, "alpha": 0.5 + 0.5 * shares**0.5}
    colours = [fills[end[1] - start[1]] for start, end in steps[firsts]]
    lines = LineCollection(list(steps[firsts]), colors=colours, capstyle="round", **style)
    axes.add_collection(lines)


def _draw_band(axes: Axes, lattice: Lattice) -> None:
    across = np.arange(len(lattice.low))
    most, least = (
        _sheared(lattice, np.column_stack([across, up]))[:, 1] for up in (lattice.low, lattice.high)
    )
    # Half an event each way, since a cell is centred on its lead.
    axes.fill_between(across, least - 0.5, most + 0.5, color=BAND, lw=0, zorder=0)
    axes.plot(across, least - 0.5, across, most + 0.5, color=GREY, lw=0.7, zorder=2)


def _draw_shades(axes: Axes, paths: list[tuple[np.ndarray, int]]) -> None:
    if not paths:
        return
    across, lead = np.concatenate([path for path, _ in paths]).T
    calls = np.concatenate([np.full(len(path), calls) for path, calls in paths])
    cells, columns, rows = np.histogram2d(
        across, lead, [_cell_edges(across), _cell_edges(lead)], weights=calls
    )
    shares = np.ma.masked_equal(cells / np.maximum(cells.sum(axis=1, keepdims=True), 1), 0)
    columns = columns.clip(0, across.max())
    axes.pcolormesh(columns, rows, shares.T, cmap=_SHADES, norm=PowerNorm(0.7, vmin=0), zorder=1)


def _cell_edges(values: np.ndarray) -> np.ndarray:
    """Each cell holds as many whole numbers as the next, or else stripes would show."""
    low, high = np.floor(values.min()), np.ceil(values.max())
    size = np.ceil((high - low + 1) / _MOST_CELLS)
    return np.arange(low - 0.5, high + size, size)


def _frame(axes: Axes, handles: list[Any], make_room: bool) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.use_sticky_edges = False
    axes.autoscale_view()
    if make_room:
        bottom, top = axes.get_ylim()
        axes.set_ylim(bottom, top + 0.09 * len(handles) * (top - bottom))
    axes.legend(handles=handles, loc="upper left", fontsize=8, handlelength=1.4)
