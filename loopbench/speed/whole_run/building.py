"""Finds the graphs that are built again and again, or that are far larger than they need be."""

from collections import Counter
from collections.abc import Iterator, Sequence

from loopbench.journal.costs import Cost, RunCosts, recurring_s, total_s
from loopbench.protocol.journal import Activity, Change, Journal, Stack, Traces
from loopbench.speed.whole_run.drags import GraphGrowth, Retraces, Unrolling
from loopbench.thresholds import LOOP_TRACE_S, MOSTLY

_FEWEST_TRACES = 3  # a function that makes variables is traced twice
_FEWEST_OF_KERAS = 5  # it also traces for a smaller last batch, and then for any size


def needless_building(costs: RunCosts) -> Iterator[Retraces | Unrolling | GraphGrowth]:
    by_stack: dict[Stack, list[Cost]] = {}
    for cost in costs.of("tracing", "compiling"):
        by_stack.setdefault(cost.stack, []).append(cost)
    for group in by_stack.values():
        built = [cost.activity for cost in group if cost.activity]
        traced = [activity for activity in built if activity.traces]
        for activity in traced:
            yield from _unrolling(costs, activity, group)
        most = max(traced, key=lambda activity: activity.count, default=None)
        if most and most.traces and most.count >= _FEWEST_TRACES:
            again = _growth if most.traces.added_at else _retraces
            yield from again(costs, most, most.traces, group)
        else:
            compiled = (a for a in built if a.kind == "compiling" and a.count >= _FEWEST_TRACES)
            for activity in compiled:
                yield from _retraces(costs, activity, _reshaping(costs.journal, activity), group)


def _unrolling(costs: RunCosts, traced: Activity, group: Sequence[Cost]) -> Iterator[Unrolling]:
    if not (traced.traces and (loop := traced.traces.unrolled) and loop.share >= MOSTLY):
        return
    # A Session's graph is built before any run, and each kind of run optimises it anew.
    cost_s = sum(cost.once_s for cost in (costs.of("tracing") if traced.is_session else group))
    yield Unrolling(
        source=loop.loop.header,
        cost_s=cost_s,
        saved_s=cost_s * loop.share * (1 - 1 / loop.iterations) - LOOP_TRACE_S,
        once=True,
        unrolled=loop,
        is_session=traced.is_session,
    )


def _growth(
    costs: RunCosts, extended: Activity, traces: Traces, group: Sequence[Cost]
) -> Iterator[GraphGrowth]:
    cost_s = recurring_s(costs.of("tracing"))
    yield GraphGrowth(
        source=traces.added_at,
        cost_s=cost_s,
        saved_s=cost_s,
        ops=traces.added_ops,
        times=extended.count,
    )


def _retraces(
    costs: RunCosts, built: Activity, traces: Traces, group: Sequence[Cost]
) -> Iterator[Retraces]:
    journal = costs.journal
    here = [activity for activity in journal.activities if activity.stack == built.stack]
    is_keras = any(activity.kind == "keras" for activity in here)
    is_remade = traces.remade >= built.count / 2
    once = not any(cost.activity is built and cost.recurring_s for cost in group)
    if not (is_remade or traces.changes) or (is_keras and traces.of_dataset):
        return
    # A new model for each fold or trial has to be traced, and so has its first of each shape.
    if once and (traces.new_variables or (is_keras and built.count < _FEWEST_OF_KERAS)):
        return
    cost_s = total_s(group) if once else recurring_s(group)
    if built.is_session and not once:
        cost_s = recurring_s(costs.of("tracing"))
    calls = [activity for activity in here if activity.kind == "graph"]
    yield Retraces(
        source=(is_remade and traces.made_at) or journal.source_of(built.stack),
        cost_s=cost_s,
        saved_s=cost_s * (1 - once / built.count),
        once=once,
        function=built.name,
        traces=built.count,
        calls=max((call.count for call in calls), default=built.count),
        call=journal.frames[built.stack[-1]] if built.stack else None,
        change=None if is_remade else _commonest(traces.changes),
        is_session=built.is_session,
        is_compiled=any(call.compiled != "nothing" for call in calls),
        is_keras=is_keras or built.name.startswith("one_step_on_data"),
        only_compiles=built.kind == "compiling",
        new_variables=traces.new_variables,
    )


def _commonest(changes: Sequence[Change]) -> Change:
    counts = Counter((change.argument, change.how) for change in changes)
    alike = [c for c in changes if (c.argument, c.how) == counts.most_common(1)[0][0]]
    shapes = dict.fromkeys(shape for change in alike for shape in change.shapes)
    return alike[0].model_copy(update={"shapes": tuple(shapes)})


def _reshaping(journal: Journal, compiled: Activity) -> Traces:
    """How the inputs changed, of a function that XLA compiles for each shape."""
    own = [
        call.inputs
        for call in journal.calls
        if journal.activities[call.activity].stack == compiled.stack
    ]
    if len({tuple(x.shape for x in inputs) for inputs in own}) < _FEWEST_TRACES:
        return Traces(changes=[Change(argument="", position=0, how="size")])
    columns = (dict.fromkeys(x.shape for x in column) for column in zip(*own, strict=False))
    changes = (
        Change(argument="", position=position, how="shape", shapes=tuple(shapes))
        for position, shapes in enumerate(columns)
        if len(shapes) > 1
    )
    return Traces(changes=list(changes))
