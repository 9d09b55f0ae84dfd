"""Where the time of a step and of the whole run goes, and the last few steps as they ran."""

from collections.abc import Collection, Mapping

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from loopbench.journal.account import Account, LastSteps
from loopbench.journal.changed_times import ChangedTimes
from loopbench.protocol.journal import TIMED, Event, PartKind
from loopbench.report.choosing import time_unit
from loopbench.report.figures import layout
from loopbench.report.figures.style import (
    GREY,
    OTHER,
    PART_COLOURS,
    Drawing,
    drawable,
    ink_on,
    short,
)
from loopbench.speed.whole_run.advice import PARTS, percent
from loopbench.wording import counted, seconds

_LEAST_SHOWN, _LEAST_LABELLED = 0.002, 0.06  # shares of a bar
_BAR, _ROW = 0.5, 0.34
_UNTIMED = "eager ops and other Python"


def account_plot(account: Account) -> Drawing | None:
    bars = {"The whole run": {part.kind: part.seconds for part in account.parts}}
    if step := account.step:
        in_a_step = {part.kind: part.step_seconds for part in account.parts}
        bars = {f"A step (the mean of the {step.count - 1:,} after the first)": in_a_step, **bars}
    figure, rows = layout.panels([_BAR] * len(bars), 1, 0.25, 0.65, gaps=(0, 0.85))
    shown: set[PartKind] = set()
    for (axes,), (name, parts) in zip(rows, bars.items(), strict=True):
        layout.title(axes, f"{name}: {seconds(sum(parts.values()))}")
        shown.update(_stack(axes, parts))
    _legend(figure, shown)
    caption = (
        "The time of the program as it really ran, by kind. Tracing, compiling, graph calls and "
        "waits for a dataset are timed; the rest is shared out by sampling the Python stack."
    )
    return Drawing("account", caption, figure)


def changed_account_plot(changed: ChangedTimes) -> Drawing | None:
    """Both runs on one axis: their steps where those are alike, and else all after set-up."""
    in_step = bool(changed.of_step)
    bars = [changed.before.spent(in_step), changed.after.spent(in_step)]
    wholes = [sum(parts.values()) for parts in bars]
    if not min(wholes):
        return None
    figure, rows = layout.panels([_BAR] * 2, 1, 0.25, 0.65, gaps=(0, 0.35))
    shown: set[PartKind] = set()
    what = "a step" if in_step else "all after set-up"
    for (axes,), side, parts, whole in zip(rows, ("Before", "After"), bars, wholes, strict=True):
        layout.title(axes, f"{side}: {what} takes {seconds(whole)}")
        shown.update(_stack(axes, parts, max(wholes)))
    rows[0][0].xaxis.set_visible(False)
    _legend(figure, shown)
    return Drawing("account", f"The time of {what} in both runs, by kind, on one scale.", figure)


def _legend(figure: Figure, shown: Collection[PartKind]) -> None:
    keys = [Patch(color=PART_COLOURS[kind], label=PARTS[kind]) for kind in PARTS if kind in shown]
    layout.legend(figure, keys, min(len(keys), 5))


def _stack(axes: Axes, parts: Mapping[PartKind, float], axis_s: float = 0.0) -> list[PartKind]:
    whole, left = sum(parts.values()), 0.0
    axis_s = max(axis_s, whole)
    scale, unit = time_unit(axis_s)
    shown = [kind for kind, spent in parts.items() if spent >= _LEAST_SHOWN * whole]
    for kind, spent in parts.items():
        if kind in shown:
            axes.barh(0, spent * scale, left=left * scale, color=PART_COLOURS[kind], height=1)
        if spent >= _LEAST_LABELLED * axis_s:
            ink = ink_on(PART_COLOURS[kind])
            middle = (left + spent / 2) * scale
            axes.text(middle, 0, percent(spent / whole), ha="center", va="center", color=ink)
        left += spent
    axes.set(xlim=(0, axis_s * scale), ylim=(-0.5, 0.5), yticks=[], xlabel=unit)
    axes.spines["left"].set_visible(False)
    return shown


def steps_plot(account: Account) -> Drawing | None:
    if not (last := account.last_steps):
        return None
    lanes: dict[str, tuple[str, list[Event]]] = {}
    for bar in sorted(last.bars, key=lambda bar: (TIMED.index(bar.kind), bar.event)):
        name = f"{PARTS[bar.kind]} at {short(str(bar.source))}" if bar.source else PARTS[bar.kind]
        lanes.setdefault(name, (PART_COLOURS[bar.kind], []))[1].append(bar.event)
    lanes[_UNTIMED] = (OTHER, _gaps(last))  # nothing says which of the two filled a gap
    names = drawable(list(lanes))
    left = layout.CHARACTER * max(map(len, names)) + layout.EDGE
    figure, ((axes,),) = layout.panels([_ROW * len(lanes) + 0.2], 1, left, 0.65)
    began = last.edges[0]
    scale, unit = time_unit(last.edges[-1] - began)
    for row, (shade, events) in enumerate(lanes.values()):
        spans = [((event.start - began) * scale, event.seconds * scale) for event in events]
        axes.broken_barh(spans, (row - 0.35, 0.7), color=shade, linewidth=0.4)
    for edge in last.edges[1:-1]:
        axes.axvline((edge - began) * scale, color=GREY, linestyle="--", linewidth=0.8)
    axes.set(xlim=(0, (last.edges[-1] - began) * scale), ylim=(len(lanes) - 0.4, -0.6), xlabel=unit)
    axes.set_yticks(range(len(names)), names)
    layout.title(axes, f"The last {counted(len(last.edges) - 1, 'step').removeprefix('1 ')}")
    kinds = {bar.kind for bar in last.bars}
    keys: list[Artist] = [Patch(color=PART_COLOURS[k], label=PARTS[k]) for k in PARTS if k in kinds]
    keys.append(Patch(color=OTHER, label=_UNTIMED))
    if len(last.edges) > 2:
        keys.append(Line2D([], [], color=GREY, linestyle="--", label="the end of a step"))
    layout.legend(figure, keys, min(len(keys), 3))
    caption = (
        "What the program did in its last steps, in order. Any one step may differ from the mean "
        "that is given above."
    )
    return Drawing("steps", caption, figure)


def _gaps(last: LastSteps) -> list[Event]:
    gaps, reached = [], last.edges[0]
    for event in (*sorted(bar.event for bar in last.bars), Event(last.edges[-1], 0.0)):
        if event.start > reached:
            gaps.append(Event(reached, event.start - reached))
        reached = max(reached, event.end)
    return gaps
