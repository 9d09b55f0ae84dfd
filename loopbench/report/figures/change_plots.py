"""Two runs on one axis: the time of their settings, and how far apart their results are."""

import math

from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from loopbench.findings.comparison import ComparedSetting
from loopbench.journal.changed_results import ChangedResults
from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.style import BAND, FAULT, GREY, MEASURED, Drawing, drawable, short

_MOST_ROWS = 24
_ROW = 0.24
_LEAST_EXCESS, _MOST_EXCESS = 1e-4, 1e6  # tolerances; the axis goes no further


def changed_times_plot(pairs: list[ComparedSetting]) -> Drawing | None:
    timed = [(p, p.before.time, p.after.time) for p in pairs if p.before.time and p.after.time]
    if not timed:
        return None
    most_changed = max(timed, key=lambda row: abs(math.log(row[1].value / row[2].value)))
    shown = choosing.spread_with(timed, _MOST_ROWS, most_changed)
    names = drawable([f"{short(p.label)}: {p.after.parallel_iterations}" for p, _, _ in shown])
    left = layout.CHARACTER * max(map(len, names)) + 0.55
    figure, ((axes,),) = layout.panels([_ROW * len(shown) + 0.25], 1, left, top=0.4)
    longest = max(time.value for _, *both in shown for time in both)
    scale, unit = choosing.time_unit(longest)
    keys = []
    for side, (label, shade, marker) in enumerate(
        (("before", GREY, "s"), ("after", MEASURED, "o"))
    ):
        rows = [row + 0.16 * (2 * side - 1) for row in range(len(shown))]
        times = [both[side] for _, *both in shown]
        lows, highs = (
            [scale * (getattr(t, end) or t.value) for t in times] for end in ("low", "high")
        )
        axes.hlines(rows, lows, highs, color=shade, linewidth=1)
        values = [scale * time.value for time in times]
        keys += axes.plot(values, rows, marker, color=shade, markersize=4, label=label)
    axes.set(xlim=(0, 1.25 * longest * scale), ylim=(len(shown) - 0.4, -0.6))
    axes.set_yticks(range(len(shown)), names)
    axes.set_xlabel(f"time per call ({unit})")
    layout.legend(figure, keys, 2)
    caption = (
        "The time of a call in each run, with a row for each value of parallel_iterations. Bars "
        "are confidence intervals within one run, and leave out the machine's drift."
    )
    if len(shown) < len(timed):
        caption += (
            f" Shows {len(shown)} of {len(timed):,} settings, with the one that changed most."
        )
    return Drawing("times", caption, figure)


def changed_results_plot(results: ChangedResults) -> Drawing | None:
    largest: dict[int, float] = {}
    for difference in results.differences:
        largest[difference.call + 1] = max(largest.get(difference.call + 1, 0), difference.excess)
    if len(largest) < 2:
        return None
    figure, ((axes,),) = layout.panels([1.9], 1, left=0.9, top=0.4)
    heights = {
        call: min(max(excess, _LEAST_EXCESS), _MOST_EXCESS) for call, excess in largest.items()
    }
    lowest, highest = min(0.1, *heights.values()) / 2, max(10, *heights.values()) * 2
    keys = [axes.axhspan(lowest, 1, color=BAND, zorder=0, label="within the tolerance")]
    lines: list[Line2D] = []
    for label, shade, is_beyond in (("the same", MEASURED, False), ("different", FAULT, True)):
        if calls := [call for call in heights if (largest[call] > 1) == is_beyond]:
            ys = [heights[call] for call in calls]
            lines += axes.plot(calls, ys, "o", color=shade, markersize=3.5, label=label)
    axes.set(yscale="log", ylim=(lowest, highest), xlabel="call", ylabel="difference (tolerances)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter("{x:,.12g}")
    axes.yaxis.set_minor_locator(NullLocator())
    layout.legend(figure, [*lines, *keys], 3)
    caption = (
        "How far apart the two runs are after each call that was compared, in its outputs or in a "
        "variable. Calls that gave identical results have no dot."
    )
    return Drawing("results", caption, figure)
