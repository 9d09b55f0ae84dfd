"""Places panels by the inch, as a layout engine would take longer than the drawing."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from loopbench.report.figures.fonts import drawable
from loopbench.report.figures.style import short_apart

WIDTH = 9.0
CHARACTER = 0.072  # the width of an average one
LINE = 0.19
EDGE = 0.25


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
    texts, families = drawable(lines)
    # A given y spares matplotlib from measuring every tick to place the title.
    axes.set_title("\n".join(texts), loc="left", y=1.0, pad=4, fontfamily=families)


def legend(figure: Figure, keys: Sequence[Artist], columns: int) -> None:
    """At the top of the figure, where it needs `LINE` for each of its rows."""
    most = int(WIDTH / columns / CHARACTER) - 6
    names, families = drawable(short_apart([str(key.get_label()) for key in keys], most))
    figure.legend(
        keys,
        short_apart(names, most),
        loc="upper left",
        ncols=columns,
        prop={"family": families, "size": 8.5},
        labelspacing=0.35,
        borderaxespad=0.2,
    )


def time_unit(seconds: float) -> tuple[float, str]:
    """The unit that suits a time, and how many of it make a second."""
    return (1, "s") if seconds >= 2 else (1e3, "ms") if seconds >= 2e-3 else (1e6, "µs")
