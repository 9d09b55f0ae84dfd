"""The line of each block in the plots against parallel_iterations, alike in all of them."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from loopbench.findings.overview import most_telling_speed
from loopbench.findings.results import BlockResult, ExperimentResult
from loopbench.report import choosing
from loopbench.report.figures.style import MARKERS, colour

_MOST_LINES = 6


def lined_blocks(experiment: ExperimentResult) -> list[tuple[int, BlockResult]]:
    """The blocks that get a line, each with the index of its colour and marker.

    Those that the findings name are among them: for its speed, and for its iterations in flight.
    """
    swept = [block for block in experiment.blocks if is_timed(block) or len(in_flight(block)) > 1]
    if not swept:
        return []
    widest = max(swept, key=lambda block: max((n for _, n in in_flight(block)), default=0))
    telling = most_telling_speed(swept)
    kept = {id(widest), id(telling[0] if telling else widest)}
    others = [block for block in swept if id(block) not in kept]
    kept |= set(map(id, choosing.spread(others, _MOST_LINES - len(kept))))
    return list(enumerate(block for block in swept if id(block) in kept))


def is_timed(block: BlockResult) -> bool:
    return sum(bool(setting.time) for setting in block.settings) > 1


def in_flight(block: BlockResult) -> list[tuple[int, int]]:
    return [(s.parallel_iterations or 1, s.in_flight) for s in block.sound if s.in_flight]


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
