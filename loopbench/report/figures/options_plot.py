"""Each option of `tune`: its speed-up over the program as written, with the interval.

Each name stands above its row, so that the plot is narrow enough to be read whole on a phone.
"""

import bisect

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.style import (
    ADVISED,
    BAND,
    DOUBTFUL,
    FAULT,
    GREY,
    MEASURED,
    Drawing,
    drawable,
    short,
)
from loopbench.speed.options.answer import Option, Tuning

_WIDTH, _ROW, _BOTTOM = 4.4, 0.44, 0.5  # inches
_LONGEST_NAME, _ROOM = 48, 1.15
_DECADES = tuple(10.0**power for power in range(-3, 6))
_TICK_SETS = (  # from the finest to the coarsest
    tuple(tenths / 10 for tenths in range(5, 20)),
    (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7, 10),
    tuple(decade * digit for decade in _DECADES for digit in (1, 2, 5)),
    _DECADES,
)
_WIDEST = (1.9, 10, 200)  # the ratio of the axis's ends up to which each set's labels do not touch
_KINDS = {
    "advised": (ADVISED, "*", 12),
    "same result": (MEASURED, "o", 5.5),
    "other random numbers": (DOUBTFUL, "D", 5.5),
    "not the same result": (FAULT, "X", 7),
}
_KEYS_IN_A_ROW = 2


def options_plot(answer: Tuning) -> Drawing | None:
    if not (options := choosing.timed_options(answer)):
        return None
    has_script = any(option.on_script for option in options)
    names = drawable([_name(option, has_script) for option in options])
    kinds = [_kind(option, answer) for option in options]
    top = 0.15 + layout.LINE * (1 + len(set(kinds)) // _KEYS_IN_A_ROW)
    figure = Figure(figsize=(_WIDTH, height := top + _ROW * len(options) + _BOTTOM))
    side = layout.EDGE / _WIDTH
    figure.subplots_adjust(side, _BOTTOM / height, 1 - side, 1 - top / height)
    axes = figure.add_subplot()
    keys = {"as written": axes.axvline(1, color=GREY, linestyle="--", label="as written")}
    reached = [1.0]
    for row, (option, kind, name) in enumerate(zip(options, kinds, names, strict=True)):
        assert option.speedup
        axes.axhline(row, color=BAND, linewidth=1, zorder=0)
        behind = {"facecolor": "white", "linewidth": 0, "pad": 1}
        axes.text(0, row - 0.27, name, transform=axes.get_yaxis_transform(), bbox=behind)
        shade, marker, size = _KINDS[kind]
        style = {"color": shade, "marker": marker, "markersize": size, "linestyle": ""}
        keys.setdefault(kind, Line2D([], [], label=kind, **style))  # type: ignore[arg-type]
        axes.plot([option.speedup], [row], **style)  # type: ignore[arg-type]
        reached.append(option.speedup)
        if choosing.has_interval(option) and option.low and option.high:
            axes.hlines(row, option.low, option.high, color=shade)
            reached += [option.low, option.high]
    least, most = min(reached) / _ROOM, max(reached) * _ROOM
    axes.set(xscale="log", xlim=(least, most), ylim=(len(options) - 0.6, -0.6), yticks=[])
    axes.spines["left"].set_visible(False)
    ticks = _ticks(least, most)
    axes.set_xticks(ticks, [f"{tick:,g}x" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("speed-up over the program as written, log scale")
    layout.legend(figure, list(keys.values()), _KEYS_IN_A_ROW)
    caption = (
        "Each option was timed in fresh processes, and its bar is the confidence interval of its "
        "speed-up. An option with no bar had too few timings to give a narrow one."
    )
    if has_script:
        caption += " The speed-up is the script's own, except in a row marked as for one call."
    return Drawing("options", caption, figure)


def _ticks(least: float, most: float) -> list[float]:
    ticks = _TICK_SETS[bisect.bisect(_WIDEST, most / least)]
    return [tick for tick in ticks if least <= tick <= most]


def _name(option: Option, has_script: bool) -> str:
    name = short(option.name, _LONGEST_NAME)
    return f"{name} (one call)" if has_script and not option.on_script else name


def _kind(option: Option, answer: Tuning) -> str:
    if option is answer.best:
        return "advised"
    if option.result == "random_streams":
        return "other random numbers"
    return "same result" if option.same_result else "not the same result"
