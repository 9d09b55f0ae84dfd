"""Each option of `tune`: its speed-up over the program as written, with the interval."""

from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.style import GREY, Drawing, colour, drawable, short
from loopbench.speed.options.answer import Option, Tuning

_ROW, _LONGEST_NAME, _ROOM = 0.32, 52, 1.15
_TICKS = (0.03, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20, 50)
_DECADES = tuple(10.0**power for power in range(-3, 6))
_WIDE = 60  # ratio of the axis's ends, from which the finer ticks would touch
_KINDS = {
    "advised": (colour(2), "*", 12),
    "same result": (colour(0), "o", 5.5),
    "other random numbers": (colour(1), "D", 5.5),
    "not the same result": (colour(5), "X", 7),
}
_KEYS_IN_A_ROW = 3


def options_plot(answer: Tuning) -> Drawing | None:
    if not (options := choosing.timed_options(answer)):
        return None
    has_script = any(option.on_script for option in options)
    names = drawable([_name(option, has_script) for option in options])
    left = layout.CHARACTER * max(map(len, names)) + layout.EDGE
    kinds = [_kind(option, answer) for option in options]
    top = 0.3 + layout.LINE * (1 + len(set(kinds)) // _KEYS_IN_A_ROW)
    figure, ((axes,),) = layout.panels([_ROW * (len(options) + 1)], 1, left, top)
    keys = {"as written": axes.axvline(1, color=GREY, linestyle="--", label="as written")}
    reached = [1.0]
    for row, (option, kind) in enumerate(zip(options, kinds, strict=True)):
        assert option.speedup
        shade, marker, size = _KINDS[kind]
        style = {"color": shade, "marker": marker, "markersize": size, "linestyle": ""}
        keys.setdefault(kind, Line2D([], [], label=kind, **style))  # type: ignore[arg-type]
        axes.plot([option.speedup], [row], **style)  # type: ignore[arg-type]
        reached.append(option.speedup)
        if choosing.has_interval(option) and option.low and option.high:
            axes.hlines(row, option.low, option.high, color=shade)
            reached += [option.low, option.high]
    least, most = min(reached) / _ROOM, max(reached) * _ROOM
    axes.set(xscale="log", xlim=(least, most), ylim=(len(options) - 0.3, -0.7))
    ticks = _ticks(least, most)
    axes.set_xticks(ticks, [f"{tick:,g}x" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(names)), names)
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
    if most / least > _WIDE:
        return [tick for tick in _DECADES if least <= tick <= most]
    ticks = [tick for tick in _TICKS if least <= tick <= most]
    return ticks if len(ticks) > 2 else [t / 10 for t in range(5, 20) if least <= t / 10 <= most]


def _name(option: Option, has_script: bool) -> str:
    name = short(option.name, _LONGEST_NAME)
    return f"{name} (one call)" if has_script and not option.on_script else name


def _kind(option: Option, answer: Tuning) -> str:
    if option is answer.best:
        return "advised"
    if option.result == "random_streams":
        return "other random numbers"
    return "same result" if option.same_result else "not the same result"
