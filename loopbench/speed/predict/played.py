"""The schedule behind a prediction, in the form of a trace, so that it can be drawn as one."""

import heapq
from typing import NamedTuple

from loopbench.graph.effects import is_plumbing
from loopbench.graph.unrolled import LoopSettings
from loopbench.protocol.evidence import Trace
from loopbench.protocol.extent import OWN_OPS
from loopbench.speed.predict import schedule
from loopbench.speed.predict.costs import Use
from loopbench.speed.predict.prediction import Model
from loopbench.speed.predict.waits import Needs


class Edit(NamedTuple):
    """What an edit of the program's code would change in its model."""

    needs: Needs | None = None  # what each step would then wait for
    removed: frozenset[str] = frozenset()  # the ops that would no longer run


class Played(NamedTuple):
    trace: Trace
    rows: dict[int, int]  # of the trace, by step


def played(model: Model, settings: LoopSettings, threads: int, edit: Edit | None = None) -> Played:
    """Of the iterations that the survey traced."""
    edit, steps, costs = edit or Edit(), model.unrolled.steps, model.traced_costs
    removed = {n for n, step in enumerate(steps) if step.access[0] in edit.removed}
    if removed:
        costs = costs.copy()
        costs.change(dict.fromkeys(removed, Use(0.0, 0.0, 1.0, 0.0)))
    needs = model.waits.limited_by(edit.needs or model.waits.unlimited, settings)
    spans = schedule.spans(needs, costs, threads, model.cores)
    working = (
        n
        for n, step in enumerate(steps)
        if step.live and step.node and not is_plumbing(step.node) and OWN_OPS not in step.node.name
    )
    shown = sorted((n for n in working if n not in removed), key=spans.__getitem__)
    names = {name: op for op, name in enumerate(dict.fromkeys(steps[n].access[0] for n in shown))}
    origin = spans[shown[0]][0] if shown else 0.0
    trace = Trace(
        names=list(names),
        op=[names[steps[n].access[0]] for n in shown],
        iteration=[steps[n].iteration[-1] if steps[n].iteration else 0 for n in shown],
        thread=_threads([spans[n] if n in costs.uses else None for n in shown]),
        start=[round(1e9 * (spans[n][0] - origin)) for n in shown],
        duration=[round(1e9 * (spans[n][1] - spans[n][0])) for n in shown],
    )
    return Played(trace, {step: row for row, step in enumerate(shown)})


def _threads(spans: list[tuple[float, float] | None]) -> list[int]:
    """Gives each costly step the lowest thread that is free. Cheap ones, which are None, hold no
    thread in the model, and go with the first."""
    free: list[int] = []
    busy: list[tuple[float, int]] = []
    threads = []
    for span in spans:
        thread = 0
        if span:
            while busy and busy[0][0] <= span[0]:
                heapq.heappush(free, heapq.heappop(busy)[1])
            thread = heapq.heappop(free) if free else len(busy)
            heapq.heappush(busy, (span[1], thread))
        threads.append(thread)
    return threads
