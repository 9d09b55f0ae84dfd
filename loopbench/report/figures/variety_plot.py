"""How often each order came up, and how far the loop ran ahead against its setting."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from loopbench.findings.results import BlockResult, ExperimentResult
from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.block_lines import block_line, in_flight, lined_blocks
from loopbench.report.figures.layout import setting_axis, value_axis
from loopbench.report.figures.style import (
    FAULT,
    GREY,
    ORDERS,
    OTHER,
    Drawing,
    short,
)

_MOST_BARS = 10
_MOST_PIECES = 150
_MOST_OTHER_KEYS = 4


def variety_plot(experiment: ExperimentResult) -> Drawing | None:
    """Leaves out either half where it would show only a single order, or a single iteration."""
    varied = choosing.most_varied(experiment.blocks)
    if varied and all(len(printing.counts) < 2 for _, printing in varied.printed):
        varied = None
    swept = [block for block in experiment.blocks if len(in_flight(block)) > 1]
    lines = [(index, b) for index, b in lined_blocks(experiment) if len(in_flight(b)) > 1]
    if all(count == 1 for _, block in lines for _, count in in_flight(block)):
        lines = []
    if not varied and not lines:
        return None
    columns = 4 if all(len(block.label) < 25 for _, block in lines) else 2
    top = 0.4 + layout.LINE * math.ceil((len(lines) + _MOST_OTHER_KEYS) / columns)
    figure, (row,) = layout.panels(
        [2.1],
        bool(varied) + bool(lines),
        left=1.1,
        top=top,
        gaps=(1.5, 0),
        right=0 if lines else 1.0,
    )
    keys: list[Artist] = []
    captions = []
    if varied:
        keys += _frequencies(row[0], varied)
        captions.append(
            f"How often each order came up ({varied.label}): each bar holds all the calls at one "
            "setting, and each piece of it is one order, the most frequent first."
        )
        if (settings := len(varied.printed)) > _MOST_BARS:
            captions.append(f"Shows {_MOST_BARS} of {settings:,} settings.")
    if lines:
        keys += _run_ahead(row[-1], lines)
        captions.append(
            "How far the loop ran ahead: the most iterations seen in flight (started but not "
            "finished) at once, which parallel_iterations limits. It is read from the prints, or "
            "from the trace if nothing prints. Lines that agree lie on top of each other."
        )
        if len(lines) < len(swept):
            captions.append(f"Shows {len(lines)} of {len(swept):,} lines.")
    if keys:
        layout.legend(figure, keys, columns)
    return Drawing("variety", " ".join(captions), figure)


def _frequencies(axes: Axes, block: BlockResult) -> list[Artist]:
    settings = choosing.spread(block.printed, _MOST_BARS)
    used = set()
    for row, (_, printing) in enumerate(settings):
        ranked = printing.counts.most_common()
        allowed = [calls for order, calls in ranked if order not in printing.forbidden]
        pieces = [(calls, ORDERS[n % 2]) for n, calls in enumerate(allowed[:_MOST_PIECES])]
        pieces.append((sum(allowed[_MOST_PIECES:]), OTHER))
        pieces.append((sum(printing.counts[order] for order in printing.forbidden), FAULT))
        calls, fills = zip(*(piece for piece in pieces if piece[0]), strict=True)
        shares = np.array(calls) / len(printing.calls.output_of)
        spans = list(zip(np.cumsum(shares) - shares, shares, strict=True))
        axes.broken_barh(spans, (row - 0.35, 0.7), facecolors=fills, linewidth=0)
        axes.text(1.02, row, f"{len(ranked):,} seen", va="center", fontsize=8)
        used |= set(fills)
    axes.set_yticks(range(len(settings)), [f"{s.parallel_iterations:,}" for s, _ in settings])
    axes.set(xlim=(0, 1), ylim=(len(settings) - 0.5, -0.5), xticks=[0, 0.5, 1])
    axes.set(xlabel="share of calls", ylabel="parallel_iterations")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    layout.title(axes, f"Orders, {short(block.label, 40)}")
    named = {
        ORDERS[0]: "an order",
        ORDERS[1]: "the next order",
        OTHER: "all rarer orders",
        FAULT: "forbidden orders",
    }
    return [Patch(color=fill, label=name) for fill, name in named.items() if fill in used]


def _run_ahead(axes: Axes, blocks: Sequence[tuple[int, BlockResult]]) -> list[Artist]:
    lines = [in_flight(block) for _, block in blocks]
    swept = sorted({p for line in lines for p, _ in line})
    setting_axis(axes, swept)
    most = max(count for line in lines for _, count in line)
    value_axis(axes, 1, 1.15 * most, "iterations in flight", whole=True)
    keys: list[Artist] = [
        block_line(axes, index, block.label, *zip(*line, strict=True))
        for (index, block), line in zip(blocks, lines, strict=True)
    ]
    keys += axes.plot(
        swept, swept, "--", color=GREY, linewidth=1, zorder=1, label="the setting's limit"
    )
    layout.title(axes, "Running ahead")
    return keys
