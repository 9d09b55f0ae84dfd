"""The order plot: single calls at several settings, one above the other."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from matplotlib.figure import Figure

from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult, ExperimentResult, SettingResult
from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.lane_drawing import NO_ITERATION, draw_lanes, room_for
from loopbench.report.figures.style import Drawing, drawable, short, short_apart
from loopbench.wording import listed

_MOST_SETTINGS = 3


@dataclass(frozen=True)
class _Panel:
    block: str
    settings: tuple[int | None, ...]
    call: str
    events: Sequence[tuple[str, int]]
    one_loop: bool

    def title(self, room: int) -> str:
        """The block's label gives way if there are not this many characters to spare."""
        setting = f"parallel_iterations={listed(self.settings)}"
        block = short(self.block, max(12, room - len(setting + self.call) - 4))
        return f"{setting}, {block}: {self.call}"


def order_plot(experiment: ExperimentResult) -> Drawing | None:
    if not (block := choosing.main_block(experiment)):
        return None
    if choosing.shows_ops(experiment, block):
        return _of_ops(block, choosing.op_lanes(experiment, block))
    return _of_prints(experiment, block)


def _of_prints(experiment: ExperimentResult, block: BlockResult) -> Drawing:
    """One order at each lower setting, and all the telling ones at the highest."""
    *lower, highest = choosing.spread(block.printed, _MOST_SETTINGS)
    shown = [
        (block, setting, printing, choosing.most_telling_order(block, printing))
        for setting, printing in lower
    ]
    for each in (block, *choosing.contrasts(experiment, block)):
        setting, printing = each.printed[-1]
        telling = choosing.telling_orders(each, printing)
        shown += [(each, setting, printing, named) for named in telling]
    orders = [named.order for *_, named in shown]
    lanes = choosing.print_lanes(experiment)
    caption = (
        "The prints of single calls, from left to right, with a row for each label. The first "
        "(cold) call of a session can behave differently from later ones. Where several orders are "
        "allowed, calls also differ by chance."
    )
    if len(lanes) < (labels := len({event.label for order in orders for event in order})):
        caption += f" Shows the {len(lanes)} most frequent of {labels:,} labels."
    if not all(printing.numbered for _, printing in (*lower, highest)):
        caption += " Iterations are not known here: the k-th print with each label is numbered k."
    panels = [_panel_of_prints(*call) for call in shown]
    return _plot(panels, lanes, "label", caption, len(experiment.settings))


def _panel_of_prints(
    block: BlockResult, setting: SettingResult, printing: Printing, named: choosing.NamedOrder
) -> _Panel:
    graph = setting.timeline.graph if setting.timeline else None
    one_loop = graph and len({graph.nesting(n.loop)[:1] for n in graph.prints if n.loop}) == 1
    events = [(label, (*iteration, NO_ITERATION)[0]) for label, iteration in named.order]
    known = bool(one_loop) and printing.numbered
    return _Panel(block.label, (setting.parallel_iterations,), named.name, events, known)


def _of_ops(block: BlockResult, lanes: list[str]) -> Drawing | None:
    timelines = choosing.spread(choosing.traced(block), _MOST_SETTINGS)
    if len(timelines[0][1].events(lanes)) < 2:
        return None
    panels = []
    for setting, timeline in timelines:
        ops = timeline.ops[timeline.ops["op"].isin(lanes)]
        iterations = ops["iteration"].where(ops["loop"] != "", NO_ITERATION)
        events = list(zip(ops["op"].tolist(), iterations.tolist(), strict=True))
        loops = [timeline.graph.loops[name] for name in ops["loop"].unique() if name]
        one_loop = len(loops) == 1 and loops[0].parent is None
        call = "a shortened call" if timeline.iterations else "the traced call"
        panels.append(_Panel(block.label, (setting.parallel_iterations,), call, events, one_loop))
    caption = (
        f"The ops of {timelines[0][1].shown}, from left to right in the order in which they "
        "started. The rows are the ops in scope that took the most time. A number is "
        "an iteration of the op's innermost loop."
    )
    return _plot(panels, lanes, "op", caption, len(block.settings))


def _plot(
    panels: list[_Panel], lanes: list[str], kind: str, caption: str, settings: int
) -> Drawing:
    shown = len({(panel.block, panel.settings) for panel in panels})
    if shown < settings:
        caption += f" Shows {shown} of {settings:,} settings."
    panels = list(_merged(panels))
    widest = max(reversed(panels), key=lambda p: (p.block == panels[0].block, len(p.events)))
    names = drawable(short_apart(lanes))
    left = 0.5 + 1.1 * layout.CHARACTER * min(max(map(len, names), default=1), 40)
    room = room_for(layout.WIDTH - left - layout.EDGE)
    if crowded := len(widest.events) > room:
        call = f"the first {room} {'ops' if kind == 'op' else 'prints'} of {widest.call}"
        panels.append(replace(widest, call=call, events=widest.events[:room]))
    return Drawing("order", caption, _figure(panels, lanes, kind, left, crowded))


def _merged(panels: Sequence[_Panel]) -> Iterator[_Panel]:
    for _, group in itertools.groupby(panels, lambda p: (p.block, p.call, p.events)):
        same = list(group)
        yield replace(same[0], settings=tuple(p for panel in same for p in panel.settings))


def _figure(
    panels: Sequence[_Panel], lanes: Sequence[str], kind: str, left: float, crowded: bool
) -> Figure:
    height = 0.1 + len(lanes) * (0.45 if crowded and len(lanes) <= 4 else 0.24)
    figure, rows = layout.panels(
        [height] * len(panels), 1, left, bottom=0.65, gaps=(0, 0.9 if crowded else 0.36)
    )
    longest = max(len(panel.events) for panel in panels)
    for (axes,), panel in zip(rows, panels, strict=True):
        draw_lanes(axes, panel.events, lanes, panel.one_loop)
        axes.set_ylabel(kind)
        layout.title(axes, panel.title(int((layout.WIDTH - left) / layout.CHARACTER)))
        if not crowded:  # one axis serves all the panels
            axes.set_xlim(0.3, longest + 0.7)
            axes.xaxis.set_visible(panel is panels[-1])
    return figure
