"""The timing plot: the narrowest setting beside a wide one, on one time axis."""

import math

from loopbench.findings.results import ExperimentResult, SettingResult
from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.gantt import Rows, draw_gantt, length_s, outermost_iterations
from loopbench.report.sections import Plot
from loopbench.wording import times

_MOST_LANES = 5
_KEY_COLUMNS = 2


def timeline_plot(experiment: ExperimentResult) -> Plot | None:
    if not (block := choosing.most_parallel(experiment.blocks)):
        return None
    narrow, *others = choosing.traced(block)
    settings = [narrow, max(reversed(others), key=choosing.gain)] if others else [narrow]
    timelines = [setting.timeline for setting in settings if setting.timeline]
    lanes = timelines[0].lanes(_MOST_LANES)
    end_s = max(map(length_s, timelines))
    iterations = int(max(outermost_iterations(timeline).max() for timeline in timelines)) + 1
    counts: dict[Rows, int] = {"iteration": iterations} if iterations else {}
    counts["thread"] = int(max(timeline.ops["thread"].max() for timeline in timelines)) + 1
    figure, rows = layout.panels(
        [min(2.4, 0.3 + 0.14 * count) for count in counts.values()],
        len(settings),
        left=0.8,
        top=0.4 + layout.LINE * math.ceil((len(lanes) + 1) / _KEY_COLUMNS),
        gaps=(0.25, 0.15),
    )
    for row, (kind, count) in zip(rows, counts.items(), strict=True):
        for axes, timeline in reversed(list(zip(row, timelines, strict=True))):
            keys = draw_gantt(axes, timeline, kind, lanes, end_s)
            axes.set_ylim(count - 0.4 + count / 100, -0.6 - count / 100)
            axes.xaxis.set_visible(row is rows[-1])
            axes.yaxis.set_visible(axes is row[0])
    for axes, setting in zip(rows[0], settings, strict=True):
        timed = "" if setting is block.baseline else _timed(setting)
        layout.title(axes, f"parallel_iterations={setting.parallel_iterations}{timed}")
    layout.legend(figure, keys, _KEY_COLUMNS)
    caption = (
        f"When each op ran in one traced call ({block.label}), by iteration and by thread. A pale "
        "band spans an iteration, so bands that overlap in time were in flight together; a "
        "loop's last row is the test that ends it. "
        if iterations
        else f"When each op ran in one traced call ({block.label}), by thread. No graph loop ran. "
    )
    if len(timelines[0].graph.loops) > 1:
        caption += "The outermost loops share the rows; an inner loop's ops appear by thread only. "
    caption += "Every bar is at least a pixel wide. "
    caption += "A single traced call is slowed and varies by chance, so it is no measure of speed."
    return Plot("timeline", caption, figure)


def _timed(setting: SettingResult) -> str:
    gain = setting.speedup
    return f" (when timed: {times(gain.value)}, {gain.verdict})" if gain else ""
