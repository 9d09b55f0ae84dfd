"""What the plots against parallel_iterations share: the axis, and a line for each block."""

import math
from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from loopbench.report.figures.style import MARKERS, colour

MOST_LINES = 6
_MOST_TICKS = 9


def window_axis(axes: Axes, windows: Iterable[int]) -> None:
    """Logarithmic, with ticks at the settings that have room for one."""
    every = sorted(set(windows))
    room = math.log(every[-1] / every[0]) / (_MOST_TICKS if every[-1] < 1000 else 5)
    ticks = every[:1]
    for window in every[1:]:
        if math.log(window / ticks[-1]) >= room:
            ticks.append(window)
    ticks[-1] = every[-1]
    margin = max(1.2, (every[-1] / every[0]) ** 0.05)
    axes.set(xscale="log", xlim=(every[0] / margin, every[-1] * margin))
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("parallel_iterations")


def value_axis(axes: Axes, least: float, most: float, label: str, whole: bool = False) -> None:
    """From 0, unless the values lie so far apart that the small ones would vanish."""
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


def block_line(
    axes: Axes, index: int, label: str, xs: Sequence[float], ys: Sequence[float]
) -> Line2D:
    """Hollow markers of falling size, so that lines which coincide can all be seen."""
    (line,) = axes.plot(
        xs,
        ys,
        marker=MARKERS[index],
        markersize=(7 - 0.6 * index) * (1 if len(xs) <= 12 else 0.55),
        markerfacecolor="none",
        color=colour(index),
        linewidth=1.1,
        label=label,
    )
    return line
