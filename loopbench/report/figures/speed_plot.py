"""Time and speed-up against parallel_iterations, with their intervals."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from loopbench.findings.results import BlockResult, ExperimentResult
from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.block_lines import block_line, is_timed, lined_blocks
from loopbench.report.figures.layout import setting_axis, value_axis
from loopbench.report.figures.style import BAND, Drawing, colour
from loopbench.stats.speedup import Estimate
from loopbench.thresholds import MARGIN
from loopbench.wording import TOO_NOISY

_Line = tuple[int, str, list[tuple[int, Estimate]]]
_REACH = 2  # an interval may stretch an axis by this factor, and beyond it runs off the panel


def speed_plot(experiment: ExperimentResult) -> Drawing | None:
    lined = [(index, block) for index, block in lined_blocks(experiment) if is_timed(block)]
    if not lined:
        return None
    blocks, timed = [block for _, block in lined], list(filter(is_timed, experiment.blocks))
    times = [
        (index, b.label, [(s.parallel_iterations or 1, s.time) for s in b.settings if s.time])
        for index, b in lined
    ]
    gains = [(index, block.label, _known_gains(block)) for index, block in lined]
    columns = 4 if max(len(block.label) for block in blocks) < 25 else 2
    top = 0.25 + layout.LINE * math.ceil((len(blocks) + 1) / columns)
    figure, ((left, right),) = layout.panels([2.3], 2, left=0.8, top=top, gaps=(0.85, 0))
    scale, unit = choosing.time_unit(max(time.value for *_, line in times for _, time in line))
    keys = _draw(left, times, scale, f"time per call ({unit})")
    _draw(right, gains, 1, "speed-up (times)")
    if right.get_ylim()[1] < 2:  # close up, or the intervals would be too short to see
        ends = np.clip(right.dataLim.intervaly, *right.get_ylim())
        right.set_ylim(min(0.85, 0.95 * ends[0]), max(1.15, 1.05 * ends[1]))
    margin = f"within {MARGIN - 1:.0%} of the baseline"
    keys.append(right.axhspan(1 / MARGIN, MARGIN, color=BAND, zorder=0, label=margin))
    layout.legend(figure, keys, columns)
    caption = (
        "The time of a call with no tracing, and the speed-up over each line's lowest setting (its "
        "baseline). Bars are confidence intervals, and a very wide one runs off the panel. A "
        "setting is faster only if its whole bar is above the grey band."
    )
    if any(s.speedup and s.speedup.is_vague for block in blocks for s in block.settings):
        caption += f" A speed-up that is {TOO_NOISY} is left out."
    if len(blocks) < len(timed):
        caption += f" Shows {len(blocks)} of {len(timed):,} lines, including the headline's."
    return Drawing("speed", caption, figure)


def _known_gains(block: BlockResult) -> list[tuple[int, Estimate]]:
    gains = ((s.parallel_iterations or 1, s.speedup) for s in block.settings)
    return [(p, gain) for p, gain in gains if gain and not gain.is_vague]


def _draw(axes: Axes, lines: Sequence[_Line], scale: float, label: str) -> list[Artist]:
    points = [point for *_, line in lines for point in line]
    swept = [p for p, _ in points]
    setting_axis(axes, swept)
    most = max(min(e.high or e.value, e.value * _REACH) for _, e in points)
    least = min(max(e.low or e.value, e.value / _REACH) for _, e in points)
    value_axis(axes, least * scale, most * scale, label)
    keys: list[Artist] = []
    for place, (index, name, line) in enumerate(lines):
        # Side by side at each setting, or one interval would hide another.
        shift = min(max(swept) / min(swept), 32) ** (0.011 * (place - (len(lines) - 1) / 2))
        xs = [p * shift for p, _ in line]
        keys.append(block_line(axes, index, name, xs, [e.value * scale for _, e in line]))
        lows = [(e.low or e.value) * scale for _, e in line]
        highs = [min(e.high or e.value, 10 * most) * scale for _, e in line]
        axes.vlines(xs, lows, highs, color=colour(index), linewidth=1)
    return keys
