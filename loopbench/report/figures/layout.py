"""Places panels, legends and axes by the inch; a layout engine would be slower than drawing."""

import math
from collections.abc import Iterable, Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from loopbench.report.figures.style import drawable, short_apart

WIDTH = 9.0
CHARACTER = 0.072  # the width of an average one
LINE = 0.19
EDGE = 0.25
_MOST_TICKS = 9


def panels(
    heights: Sequence[float],
    columns: int,
    left: float = 0.7,
    top: float = 0.3,
    bottom: float = 0.5,
    gaps: tuple[float, float] = (0.7, 0.75),
    right: float = 0.0,
) -> tuple[Figure, list[list[Axes]]]:
    """A figure with a row of panels for each height. `gaps` are between columns, and rows."""
    height = top + sum(heights) + gaps[1] * (len(heights) - 1) + bottom
    figure = Figure(figsize=(WIDTH, height))
    width = (WIDTH - left - right - EDGE - gaps[0] * (columns - 1)) / columns
    rows, y = [], height - top
    for tall in heights:
        y -= tall
        starts = (left + column * (width + gaps[0]) for column in range(columns))
        boxes = ((x / WIDTH, y / height, width / WIDTH, tall / height) for x in starts)
        rows.append([figure.add_axes(box) for box in boxes])
        y -= gaps[1]
    return figure, rows


def title(axes: Axes, *lines: str) -> None:
    # A given y spares matplotlib from measuring every tick to place the title.
    axes.set_title("\n".join(drawable(lines)), loc="left", y=1.0, pad=4)


def legend(figure: Figure, keys: Sequence[Artist], columns: int) -> None:
    """Draws the legend at the top of the figure, where it needs `LINE` for each of its rows."""
    most = int(WIDTH / columns / CHARACTER) - 6
    names = drawable(short_apart([str(key.get_label()) for key in keys], most))
    figure.legend(
        keys,
        short_apart(names, most),
        loc="upper left",
        ncols=columns,
        fontsize=8.5,
        labelspacing=0.35,
        borderaxespad=0.2,
    )


def setting_axis(axes: Axes, swept: Iterable[int]) -> None:
    """Logarithmic, with ticks at the settings that have room for one."""
    every = sorted(set(swept))
    room = math.log(every[-1] / every[0]) / (_MOST_TICKS if every[-1] < 1000 else 5)
    ticks = every[:1]
    for p in every[1:]:
        if math.log(p / ticks[-1]) >= room:
            ticks.append(p)
    ticks[-1] = every[-1]
    margin = max(1.2, (every[-1] / every[0]) ** 0.05)
    axes.set(xscale="log", xlim=(every[0] / margin, every[-1] * margin))
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("parallel_iterations")


def value_axis(axes: Axes, least: float, most: float, label: str, whole: bool = False) -> None:
    """The axis starts at 0, unless the values lie so far apart that the small ones would vanish."""
    if most > 15 * least:
        axes.set(yscale="log", ylim=(least / 1.3, most * 1.3))
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if most > 300 * least else (1, 3)))
        axes.yaxis.set_minor_locator(NullLocator())
        label += ", log scale"
    else:
        axes.set_ylim(0, 1.1 * most)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.set_ylabel(label)
