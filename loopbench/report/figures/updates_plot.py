"""How often each variable is updated in each iteration, where several ops update one."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from loopbench.findings.results import ExperimentResult
from loopbench.findings.updates import Updates
from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.style import (
    FAULT,
    MEASURED,
    Drawing,
    drawable,
    ink_on,
    short,
    short_apart,
)
from loopbench.wording import counted, first_few

_MOST_PANELS, _MOST_ROWS, _MOST_ITERATIONS = 4, 12, 24
_ROW = 0.26
_NOTE_CHARACTERS = 36
_KEYS = {MEASURED: "updated once", FAULT: "updated more than once"}


def updates_plot(experiment: ExperimentResult) -> Drawing | None:
    """Blocks that update otherwise stand beside the one that repeats most, as its contrast."""
    distinct = {_pattern(b.updates): b for b in reversed(experiment.blocks) if b.updates}
    blocks = [
        block for block in experiment.blocks if block is distinct.get(_pattern(block.updates))
    ]
    if not (sharing := [b for b in blocks if any(row.is_shared for row in b.updates)]):
        return None
    worst = max(sharing, key=lambda block: max(row.most for row in block.updates))
    blocks = choosing.spread_with(blocks, _MOST_PANELS, worst)
    panels = [_rows(block.updates) for block in blocks]
    iterations = _window(panels[[block is worst for block in blocks].index(True)], panels)
    names = [drawable(short_apart([_name(row, rows) for row in rows], 44)) for rows in panels]
    left = layout.EDGE + layout.CHARACTER * 1.1 * max(len(name) for each in names for name in each)
    figure, grid = layout.panels(
        [_ROW * len(rows) + 0.1 for rows in panels],
        1,
        left,
        top=0.4 + layout.LINE,
        gaps=(0, 0.4),
        right=layout.CHARACTER * _NOTE_CHARACTERS,
    )
    for (axes,), block, rows, labels in zip(grid, blocks, panels, names, strict=True):
        _draw(axes, rows, iterations)
        axes.set_yticks(range(len(rows)), labels)
        axes.xaxis.set_visible(block is blocks[-1])
        layout.title(axes, short(block.label, 70))
    layout.legend(figure, [Patch(color=fill, label=name) for fill, name in _KEYS.items()], 2)
    caption = (
        "How often each variable was updated in each iteration of one traced call. An empty place "
        "had no update in the graph."
    )
    drawn = [row for rows in panels for row in rows]
    if any(row.ops and not row.loop for row in drawn):
        caption += " Updates outside a loop are counted for the whole call, in the first place."
    if any(row.loop and row.loop.parent for row in drawn):
        caption += " An inner loop's counts are lower bounds, as a trace mixes its passes."
    if any(k not in iterations for row in drawn if row.loop for k in row.counts):
        caption += f" Shows iterations {iterations[0]:,} to {iterations[-1]:,}."
    if any(len(block.updates) > _MOST_ROWS for block in blocks):
        caption += f" Shows at most {_MOST_ROWS} rows, those with the most updates."
    return Drawing("updates", caption, figure)


def _pattern(rows: Sequence[Updates]) -> tuple[tuple[str, int, int], ...]:
    return tuple((row.variable, len(row.ops), row.most) for row in rows)


def _rows(every: Sequence[Updates]) -> list[Updates]:
    ranked = sorted(every, key=lambda row: (row.most, len(row.ops)), reverse=True)
    return sorted(ranked[:_MOST_ROWS], key=lambda row: row.variable)


def _window(worst: Sequence[Updates], panels: Sequence[Sequence[Updates]]) -> range:
    """The first iterations, or else those from the first with the most updates."""
    row = max(worst, key=lambda row: row.most)
    peak = max(row.counts, key=row.counts.__getitem__)
    start = 0 if peak < _MOST_ITERATIONS else peak - 2
    last = max(k for rows in panels for each in rows for k in each.counts)
    return range(start, min(last + 1, start + _MOST_ITERATIONS))


def _name(row: Updates, rows: Sequence[Updates]) -> str:
    """It says which loop a row is of, if the rows are not all of one."""
    if not row.ops or len({other.loop for other in rows if other.ops}) == 1:
        return row.variable
    if not row.loop:
        return f"{row.variable} (no loop)"
    return (
        f"{row.variable} (loop at line {row.loop.source.line})" if row.loop.source else row.variable
    )


def _draw(axes: Axes, rows: Sequence[Updates], iterations: range) -> None:
    for y, row in enumerate(rows):
        for k, count in row.counts.items():
            if (x := k if row.loop else iterations[0]) in iterations:
                fill = FAULT if count > 1 else MEASURED
                axes.barh(y, 0.86, 0.8, x - 0.43, color=fill)
                axes.text(x, y, str(count), color=ink_on(fill), ha="center", va="center_baseline")
        (note,) = drawable([_by_whom(row)])
        axes.text(1.01, y, note, transform=axes.get_yaxis_transform(), va="center", fontsize=8)
    axes.set(xlim=(iterations[0] - 0.6, iterations[-1] + 0.6), ylim=(len(rows) - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    if any(row.loop for row in rows):
        axes.set_xlabel("iteration")
    else:
        axes.set_xticks([0], ["the whole call"])


def _by_whom(row: Updates) -> str:
    if not row.ops:
        return "never updated"
    lines = first_few(dict.fromkeys(str(op.source) for op in row.ops if op.source), 1)
    return counted(len(row.ops), "op") + (
        f" at {short(lines, _NOTE_CHARACTERS - 9)}" if lines else ""
    )
