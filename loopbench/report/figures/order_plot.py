"""The order plot: single calls at several settings, one above the other."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from matplotlib.figure import Figure

from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult, ExperimentResult, SettingResult
from loopbench.orders.events import Order
from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.lane_drawing import NO_ITERATION, draw_lanes, room_for
from loopbench.report.figures.style import drawable, short, short_apart
from loopbench.report.sections import Plot
from loopbench.wording import listed

_MOST_SETTINGS = 3
_MOST_LANES = 7
_USUAL_OP_LANES = 4
_Call = tuple[str, Order]  # what it is called, and its order


@dataclass(frozen=True)
class _Panel:
    block: str
    windows: tuple[int | None, ...]
    call: str
    events: Sequence[tuple[str, int]]
    one_loop: bool

    def title(self, room: int) -> str:
        """The block's label gives way if there are not this many characters to spare."""
        window = f"parallel_iterations={listed(self.windows)}"
        block = short(self.block, max(12, room - len(window + self.call) - 4))
        return f"{window}, {block}: {self.call}"


def order_plot(experiment: ExperimentResult) -> Plot | None:
    printing = choosing.most_varied(experiment.blocks)
    tracing = choosing.most_parallel(experiment.blocks)
    if tracing and (experiment.experiment.scope or not printing):
        return _of_ops(tracing, _MOST_LANES if experiment.experiment.scope else _USUAL_OP_LANES)
    return _of_prints(experiment, printing) if printing else None


def _of_prints(experiment: ExperimentResult, block: BlockResult) -> Plot:
    settings = choosing.spread(block.printed, _MOST_SETTINGS)
    panels: list[_Panel] = []
    for number, (setting, printing) in enumerate(settings):
        ahead = _furthest_ahead(block, printing)
        calls = [] if ahead and number < len(settings) - 1 else _first_and_last(printing)
        calls += [call for call in ahead if call[1] not in (order for _, order in calls)]
        panels += _panels(block, setting, printing, calls)
    for other in _contrasts(experiment, block):
        setting, printing = other.printed[-1]
        panels += _panels(other, setting, printing, _first_and_last(printing))
    counts = Counter(label for panel in panels for label, _ in panel.events)
    lanes = sorted(label for label, _ in counts.most_common(_MOST_LANES))
    caption = (
        "The prints of single calls, from left to right, with a row for each label. The first "
        "(cold) call of a session can behave differently from later ones, so both are shown where "
        "they differ. Where several orders are allowed, calls also differ by chance."
    )
    if len(lanes) < len(counts):
        caption += f" Shows the {len(lanes)} most frequent of {len(counts):,} labels."
    if not all(printing.numbered for _, printing in settings):
        caption += " Iterations are not known here: the k-th print with each label is numbered k."
    return _plot(panels, lanes, "label", caption, len(experiment.settings))


def _contrasts(experiment: ExperimentResult, shown: BlockResult) -> list[BlockResult]:
    """The same program with the fewest threads, and in each other mode."""
    alike = (block for block in experiment.blocks if block.printed)
    by_threads = sorted(alike, key=lambda block: -block.planned.threads)
    fewest = {b.settings[0].mode: b for b in by_threads if b.planned.params == shown.planned.params}
    return [block for block in fewest.values() if block is not shown]


def _first_and_last(printing: Printing) -> list[_Call]:
    calls = printing.sessions[0]
    first, last = (printing.order_of[printing.calls.output_of[n]] for n in (0, calls - 1))
    if first == last:
        return [(f"calls 1 and {calls:,}" if calls > 1 else "call 1", first)]
    return [("call 1 (cold)", first), (f"call {calls:,}", last)]


def _furthest_ahead(block: BlockResult, printing: Printing) -> list[_Call]:
    model, most = block.model, printing.in_flight or 1
    if not model or most == 1:
        return []
    order = next(order for order in printing.counts if model.in_flight(order) == most)
    return [(f"a call with {most:,} iterations at once", order)]


def _panels(
    block: BlockResult, setting: SettingResult, printing: Printing, calls: list[_Call]
) -> Iterator[_Panel]:
    graph = setting.timeline.graph if setting.timeline else None
    one_loop = graph and len({graph.nesting(n.loop)[:1] for n in graph.prints if n.loop}) == 1
    for call, order in calls:
        events = [(label, (*iteration, NO_ITERATION)[0]) for label, iteration in order]
        known = bool(one_loop) and printing.numbered
        yield _Panel(block.label, (setting.parallel_iterations,), call, events, known)


def _of_ops(block: BlockResult, most_lanes: int) -> Plot | None:
    settings = choosing.spread(choosing.traced(block), _MOST_SETTINGS)
    timelines = [(s.parallel_iterations, s.timeline) for s in settings if s.timeline]
    lanes = timelines[0][1].lanes(most_lanes)
    if len(timelines[0][1].events(lanes)) < 2:
        return None
    panels = []
    for window, timeline in timelines:
        ops = timeline.ops[timeline.ops["op"].isin(lanes)]
        iterations = ops["iteration"].where(ops["loop"] != "", NO_ITERATION)
        events = list(zip(ops["op"].tolist(), iterations.tolist(), strict=True))
        loops = [timeline.graph.loops[name] for name in ops["loop"].unique() if name]
        one_loop = len(loops) == 1 and loops[0].parent is None
        call = "a shortened call" if timeline.iterations else "the traced call"
        panels.append(_Panel(block.label, (window,), call, events, one_loop))
    caption = (
        f"The ops of {timelines[0][1].shown}, from left to right in the order in which they "
        f"started. The rows are the ops in scope that took the most time, {most_lanes} at most. A "
        "number is an iteration of the op's innermost loop."
    )
    return _plot(panels, lanes, "op", caption, len(block.settings))


def _plot(panels: list[_Panel], lanes: list[str], kind: str, caption: str, settings: int) -> Plot:
    shown = len({(panel.block, panel.windows) for panel in panels})
    if shown < settings:
        caption += f" Shows {shown} of {settings:,} settings."
    panels = list(_merged(panels))
    widest = max(reversed(panels), key=lambda p: (p.block == panels[0].block, len(p.events)))
    names, _ = drawable(short_apart(lanes))
    left = 0.5 + 1.1 * layout.CHARACTER * min(max(map(len, names), default=1), 40)
    room = room_for(layout.WIDTH - left - layout.EDGE)
    if crowded := len(widest.events) > room:
        call = f"the first {room} {'ops' if kind == 'op' else 'prints'} of {widest.call}"
        panels.append(replace(widest, call=call, events=widest.events[:room]))
    return Plot("order", caption, _figure(panels, lanes, kind, left, crowded))


def _merged(panels: Sequence[_Panel]) -> Iterator[_Panel]:
    for _, group in itertools.groupby(panels, lambda p: (p.block, p.call, p.events)):
        same = list(group)
        yield replace(same[0], windows=tuple(w for panel in same for w in panel.windows))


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
