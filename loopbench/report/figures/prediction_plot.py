"""The predicted speed-up beside the measured one, and peak memory."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from loopbench.report.figures import layout
from loopbench.report.figures.layout import setting_axis, value_axis
from loopbench.report.figures.style import (
    ADVISED,
    MARKERS,
    MEASURED,
    MEASURED_TOO,
    PREDICTED,
    Drawing,
)
from loopbench.speed.explanation import PRICED_AT, Explanation
from loopbench.wording import TOO_NOISY, counted, listed, times

_REACH = 1.3  # an interval may stretch the axis by this factor, and beyond it runs off the panel


def prediction_plot(answer: Explanation) -> Drawing | None:
    swept = sorted(map(int, {*answer.predicted, *answer.measured}))
    if len(swept) < 2:
        return None
    figure, (row,) = layout.panels([2.4], 1 + bool(answer.peak_bytes), top=0.3 + 2 * layout.LINE)
    keys = _speedups(row[0], answer, swept)
    caption = (
        "The speed-up over parallel_iterations=1, by setting and by inter-op threads. A prediction "
        "uses only the graph and traces taken at 1, before any other setting was timed. "
    )
    caption += "Bars are confidence intervals." if answer.measured else "Nothing was timed."
    caption += _against_written(answer)
    if (fix := answer.fix) and fix.plotted and fix.over_written and not fix.threads:
        caption += " The fix does nearly as well at the program's own settings as at the star's."
    if any(gain.is_vague for gain in answer.estimates.values()):
        caption += f" A measurement that is {TOO_NOISY} is left out."
    if answer.peak_bytes:
        keys.append(_memory(row[1], answer, swept))
        caption += (
            " Peak memory is that of TensorFlow's tensors, measured in a fresh process for each "
            "setting."
        )
    layout.legend(figure, keys, 3)
    return Drawing("prediction", caption, figure)


def _against_written(answer: Explanation) -> str:
    """Why the answer's own gains are not to be found in the plot."""
    best, fix, gains = answer.recommended, answer.fix, []
    if not best.as_written and (best.over_written or 0) > 1:
        gains.append(f"{times(best.over_written or 1)} for the recommended setting")
    if fix and fix.over_written:
        gains.append(f"{times(fix.over_written)} for the fix")
    if not gains:
        return ""
    return f" The answer above compares with the program as written instead: {listed(gains)}."


def _speedups(axes: Axes, answer: Explanation, swept: list[int]) -> list[Artist]:
    keys: list[Artist] = []
    heights = [1.0]

    def line(points: dict[str, float], label: str, **style: object) -> None:
        if points:
            heights.extend(points.values())
            xs = list(map(int, points))
            keys.extend(axes.plot(xs, list(points.values()), label=label, **style))  # type: ignore[arg-type]

    pool = counted(answer.threads, "thread")
    known = {p: gain for p, gain in answer.estimates.items() if not gain.is_vague}
    measured = {p: gain.value for p, gain in known.items()}
    # A line across settings that were only predicted would pass for their measurement.
    joined = "-" if set(answer.predicted) <= set(answer.measured) else "none"
    line(measured, f"measured, {pool}", color=MEASURED, marker="o", markersize=4.5, ls=joined)
    line(answer.predicted, f"predicted, {pool}", color=PREDICTED, linestyle="--", zorder=3)
    for p, gain in known.items():
        if gain.low and gain.high:
            axes.vlines(int(p), gain.low, min(gain.high, 10 * gain.value), color=MEASURED)
            heights.append(min(gain.high, _REACH * gain.value))
    others = sorted({setting.threads for setting in answer.settings} - {answer.threads})
    for threads, marker in zip(others[-2:], MARKERS[1:], strict=False):
        timed = (
            setting
            for setting in answer.settings
            if setting.threads == threads and not setting.vague
        )
        gains = {str(setting.parallel_iterations): setting.speedup or 1.0 for setting in timed}
        label = f"measured, {counted(threads, 'thread')}"
        line(
            gains if len(gains) > 1 else {},
            label,
            color=MEASURED_TOO,
            marker=marker,
            fillstyle="none",
            linestyle="",
        )
    if (fix := answer.fix) and fix.plotted:
        swept = [*swept, PRICED_AT]
        point = {str(PRICED_AT): fix.plotted}
        line(
            point,
            f"predicted with the fix, {counted(max(answer.threads, PRICED_AT), 'thread')}",
            color=ADVISED,
            marker="*",
            markersize=10,
            linestyle="",
        )
    setting_axis(axes, swept)
    value_axis(axes, max(heights), max(heights), "speed-up over 1 (times)")
    return keys


def _memory(axes: Axes, answer: Explanation, swept: list[int]) -> Artist:
    most = max(answer.peak_bytes.values())
    scale, unit = (2**20, "MiB") if most >= 2**21 else (2**10, "KiB")
    peaks = [peak / scale for peak in answer.peak_bytes.values()]
    settings, label = list(map(int, answer.peak_bytes)), "measured peak memory"
    (line,) = axes.plot(settings, peaks, color=MEASURED, marker="D", markersize=4, label=label)
    setting_axis(axes, swept)
    value_axis(axes, max(peaks), max(peaks), f"peak memory ({unit})")
    return line
