"""The order of one call: its events in sequence, a lane for each label."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from loopbench.report.figures.style import GREY, colour, drawable, ink_on, short_apart

NO_ITERATION = -1  # of an event outside every loop
_COLUMNS = 1500  # more strokes than this a lane would share pixels
_NUMBER_SIZE = 7.5  # points
_DIGIT_WIDTH = 0.64 * _NUMBER_SIZE
_SMALLEST_DOT = 4


def draw_lanes(
    axes: Axes, events: Sequence[tuple[str, int]], lanes: Sequence[str], one_loop: bool = True
) -> None:
    """Draws each (label, iteration) at its place in the order, the first lane on top.

    Marks carry their iteration where it fits. A crowded order becomes strokes, whose height is
    how far the event ran ahead, if all count the iterations of `one_loop`. An event with no
    lane leaves a gap.
    """
    row_of = {label: row for row, label in enumerate(lanes)}
    rows = np.array([row_of.get(label, -1) for label, _ in events], dtype=int)
    iterations = np.array([iteration for _, iteration in events], dtype=int)
    _frame(axes, len(events), lanes)
    box = axes.get_window_extent()
    to_points = 72 / axes.figure.dpi
    step = 0.9 * box.width * to_points / max(len(events), 1)  # labels will take some width
    lane_height = box.height * to_points / max(len(lanes), 1)
    needed = 4 + _DIGIT_WIDTH * max(len(str(iterations.max(initial=0))), 2)
    if not len(events):
        axes.text(0.5, 0.5, "nothing printed", color=GREY, ha="center", transform=axes.transAxes)
    elif step >= needed and lane_height >= 0.8 * needed:
        _dots(axes, rows, needed)
        _numbers(axes, rows, iterations)
    elif step >= _SMALLEST_DOT:
        _dots(axes, rows, min(step, 9))
        _some_numbers(axes, rows, iterations, needed / step, lane_height, rise=0, pad=5)
    else:
        _strokes(axes, rows, iterations if one_loop else np.zeros_like(iterations), step)
        _some_numbers(axes, rows, iterations, 3 * needed / step, lane_height, rise=0.3, pad=1)


def room_for(inches: float) -> int:
    """How many events fit a panel of this width with their numbers, if those have two digits."""
    return int(0.9 * 72 * inches / (4 + 2 * _DIGIT_WIDTH))


def _frame(axes: Axes, count: int, lanes: Sequence[str]) -> None:
    names = drawable(short_apart(lanes))
    names = short_apart(names, 40)
    axes.set_yticks(range(len(lanes)), names, parse_math=False)
    axes.set_ylim(max(len(lanes), 1) - 0.5, -0.65)
    margin = max(0.7, count / 100)
    axes.set_xlim(1 - margin, max(count, 1) + margin)
    axes.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    )
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_xlabel("position in the order; numbers are iterations")
    axes.set_ylabel("label")
    axes.grid(axis="y", color="#E4E4E4")
    axes.set_axisbelow(True)


def _dots(axes: Axes, rows: np.ndarray, size: float) -> None:
    (places,) = np.nonzero(rows >= 0)
    axes.plot(places + 1, rows[places], color=GREY, linewidth=0.5, alpha=0.6, zorder=1)
    colours = [colour(row) for row in rows[places]]
    axes.scatter(places + 1, rows[places], s=size**2, c=colours, linewidths=0, zorder=2)


def _numbers(axes: Axes, rows: np.ndarray, iterations: np.ndarray) -> None:
    for place in np.flatnonzero((rows >= 0) & (iterations != NO_ITERATION)).tolist():
        axes.text(
            place + 1,
            rows[place],
            str(iterations[place]),
            color=ink_on(colour(rows[place])),
            fontsize=_NUMBER_SIZE,
            ha="center",
            va="center_baseline",
        )


def _some_numbers(
    axes: Axes,
    rows: np.ndarray,
    iterations: np.ndarray,
    apart: float,
    lane_height: float,
    rise: float,
    pad: float,
) -> None:
    """Numbers above the marks, at least `apart` events from each other."""
    if lane_height * (0.75 - rise) < _NUMBER_SIZE + pad + 4:
        axes.set_xlabel(axes.get_xlabel().replace("; numbers are iterations", ""))
        return
    for row in range(rows.max() + 1):
        places = np.flatnonzero((rows == row) & (iterations != NO_ITERATION))
        index = 0
        while index < len(places):
            place = places[index]
            axes.annotate(
                str(iterations[place]),
                (place + 1, row - rise),
                xytext=(0, pad),
                textcoords="offset points",
                fontsize=_NUMBER_SIZE,
                color="#444444",
                ha="center",
                va="bottom",
            )
            index = int(np.searchsorted(places, place + int(apart) + 1))


def _strokes(axes: Axes, rows: np.ndarray, iterations: np.ndarray, step: float) -> None:
    """Where many events share a column of pixels, the one furthest ahead stands for them."""
    looped = np.where(iterations == NO_ITERATION, iterations.max(), iterations)
    lowest_open = np.minimum.accumulate(looped[::-1])[::-1]
    ahead = np.maximum(iterations - lowest_open, 0)
    per_column = -(-len(rows) // _COLUMNS)
    tallest = np.full((rows.max() + 1, _COLUMNS), -1)
    (places,) = np.nonzero(rows >= 0)
    np.maximum.at(tallest, (rows[places], places // per_column), ahead[places])
    most = int(ahead.max())
    for row, heights in enumerate(tallest):
        (columns,) = np.nonzero(heights >= 0)
        half = 0.1 + 0.2 * heights[columns] / max(most, 1)
        axes.vlines(
            (columns + 0.5) * per_column + 0.5,
            row - half,
            row + half,
            color=colour(row),
            linewidth=max(0.7 * step, 0.9),
        )
    if most:
        key = f"height: iterations ahead of the oldest unfinished one (0 to {most:,})"
        axes.set_xlabel(f"{axes.get_xlabel()}\n{key}")
