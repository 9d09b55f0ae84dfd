"""Finds what the Python that drives TensorFlow costs: eager ops, Keras's calls, and its own."""

import statistics
from collections.abc import Iterator, Sequence

from loopbench.journal.account import by_line
from loopbench.journal.costs import Cost, RunCosts, recurring_s
from loopbench.journal.steps import Steps, is_on_few_rows, seconds_between
from loopbench.protocol.journal import Activity, Frame, Journal, Stack
from loopbench.protocol.loop_graph import Source
from loopbench.speed.whole_run.drags import CallOverhead, EagerWork, OwnPython, Wrap
from loopbench.thresholds import CHEAP_OP_S, DISPATCH_S, GRAPH_CALL_S, MOST_AROUND_AN_OP_S, MOSTLY

_FEWEST_CALLS = 3
_MOST_OF_IT, _NEARLY_ALL, _WORTH_NAMING = 0.6, 0.8, 0.15  # shares of the time in eager ops
_FEW_OPS = 16
_TINY_STEP = 2.0  # graph calls; wrapping a step that saves less than this gains next to nothing


def call_overheads(costs: RunCosts) -> Iterator[CallOverhead]:
    journal = costs.journal
    for keras in journal.activities:
        is_often = keras.kind == "keras" and keras.count >= _FEWEST_CALLS
        if not (is_often and costs.steps and is_on_few_rows(journal, keras)):
            continue
        start, end = keras.first_end.at, keras.last_end.at
        inner = [a for a in journal.activities if a.stack == keras.stack and _is_needed(a)]
        graphs = [activity for activity in inner if activity.kind == "graph"]
        callbacks = [
            c for c in costs.all if c.stack != keras.stack and _is_within(c.stack, keras.stack)
        ]
        needed_s = sum(seconds_between(a, start, end) for a in inner) + recurring_s(callbacks)
        later_s, later = keras.seconds - keras.first[0].seconds, keras.count - 1
        cost_s = seconds_between(keras, costs.steps.start, costs.steps.end)
        yield CallOverhead(
            source=journal.source_of(keras.stack),
            cost_s=cost_s * max(0.0, 1 - needed_s / later_s),
            saved_s=cost_s * max(0.0, 1 - (needed_s + later * GRAPH_CALL_S) / later_s),
            method=keras.name,
            call=journal.frames[keras.stack[-1]] if keras.stack else None,
            calls=keras.count,
            batches=sum(graph.count for graph in graphs) / keras.count,
            call_s=later_s / later,
            graph_s=sum(seconds_between(graph, start, end) for graph in graphs) / later,
        )


def _is_needed(activity: Activity) -> bool:
    """Whether the same work would be done without the dataset that Keras makes for each call."""
    if activity.kind == "input":
        return bool(activity.pipeline and activity.pipeline.is_users)
    return activity.kind in ("graph", "tracing", "compiling") and not activity.makes_dataset


def _is_within(stack: Stack, outer: Stack) -> bool:
    return stack[: len(outer)] == outer


def keras_own(costs: RunCosts) -> list[Cost]:
    """What Keras does between the graph calls of its fit, evaluate or predict."""
    return [
        cost
        for cost in costs.all
        if cost.sample and cost.stack in costs.in_keras and cost.kind != "graph"
    ]


def own_python(costs: RunCosts) -> Iterator[OwnPython]:
    loops = costs.journal.stacks_of("eager_loop")  # in a graph, their callbacks might overlap
    python = (cost for cost in costs.of("python") if cost.stack not in costs.in_keras)
    own = [c for c in python if not any(_is_within(c.stack, loop) for loop in loops)]
    if costs.steps and (cost_s := recurring_s(own)) and (lines := by_line(costs, own)):
        line_s = lines[0].step_seconds * costs.steps.later
        yield OwnPython(source=lines[0].source, cost_s=cost_s, saved_s=cost_s, line_s=line_s)


def eager_work(costs: RunCosts) -> Iterator[EagerWork]:
    journal, steps = costs.journal, costs.steps
    own = [
        c for c in costs.of("eager") if c.recurring_s and c.stack and c.stack not in costs.in_keras
    ]
    if not (steps and (cost_s := recurring_s(own))):
        return
    repeated = [a for a in journal.activities if a.kind == "op" and a.count > 1]
    counts = [(op, _later_count(op, steps)) for op in repeated if op.stack not in costs.in_keras]
    ops = sum(count for _, count in counts)
    work_s = sum(count * max(CHEAP_OP_S, _mean_s(op) - DISPATCH_S) for op, count in counts)
    wrap, frames = _what_to_wrap(costs, own)
    loops = [f for f in journal.frames_of(steps.anchor.stack) if f.loop and not f.is_callback]
    if steps.anchor.kind != "op" or (loops and not (wrap == "function" and frames[0].loop)):
        is_tiny = cost_s - work_s < _TINY_STEP * steps.later * GRAPH_CALL_S
        if is_tiny and loops and wrap != "switch":  # calling a graph in each step would cost more
            wrap, frames = "whole_loop", (loops[-1],)
        else:
            work_s += steps.later * GRAPH_CALL_S
    yield EagerWork(
        source=_line_to_change(journal, wrap, frames[0]),
        cost_s=cost_s,
        saved_s=max(0.0, min(cost_s - work_s, ops * MOST_AROUND_AN_OP_S)),
        wrap=wrap,
        frames=frames,
        ops=ops / steps.later,
    )


def _later_count(op: Activity, steps: Steps) -> float:
    is_in_steps = op.first[0].start < steps.end and op.last_end.at > steps.start
    return op.count * steps.later / steps.count if is_in_steps else 0.0


def _mean_s(op: Activity) -> float:
    """Its first run also makes its kernel. Of many, the slowest may have lost its core."""
    later = sorted(event.seconds for event in op.last if event != op.first[0]) or [0.0]
    return statistics.mean(later[:-1] if len(later) > _FEW_OPS else later)


def slowest_eager_loop(costs: RunCosts) -> EagerWork | None:
    """It ignores parallel_iterations, even where Python's own share of its time is small."""
    loops = (a for a in costs.journal.activities if a.kind == "eager_loop" and a.stack)
    if not (loop := max(loops, key=lambda activity: activity.seconds, default=None)):
        return None
    frame, switch = costs.journal.frames[loop.stack[-1]], costs.journal.eager_switch
    return EagerWork(
        source=switch or frame.source,
        cost_s=loop.seconds,
        saved_s=0.0,
        once=True,
        wrap="switch" if switch else "expression",
        frames=(frame,),
        ops=None,
    )


def _line_to_change(journal: Journal, wrap: Wrap, frame: Frame) -> Source:
    lines = {
        "switch": journal.eager_switch,
        "function": frame.definition,
    }
    is_loop = wrap in ("loop", "whole_loop")
    return frame.loop.header if is_loop and frame.loop else lines.get(wrap) or frame.source


def _what_to_wrap(costs: RunCosts, own: Sequence[Cost]) -> tuple[Wrap, tuple[Frame, ...]]:
    journal, whole_s = costs.journal, recurring_s(own)

    def share(some: Sequence[Cost]) -> float:
        return recurring_s(some) / whole_s

    def under(outer: Stack) -> list[Cost]:
        return [cost for cost in own if _is_within(cost.stack, outer)]

    heaviest = max(
        {cost.stack for cost in own}, key=lambda stack: (share(under(stack)), len(stack))
    )
    forced = [cost for cost in own if cost.sample and cost.sample.forced]
    by_keras = [cost for stack in journal.stacks_of("keras") for cost in under(stack)]
    if journal.eager_switch and max(share(forced), share(by_keras)) >= MOSTLY:
        return "switch", (journal.frames[heaviest[-1]],)
    for stack in journal.stacks_of("eager_loop"):
        if stack and share(under(stack)) >= _NEARLY_ALL:
            return "expression", (journal.frames[stack[-1]],)
    by_function: dict[Source | None, tuple[Frame, list[Cost]]] = {}
    for cost in own:
        if frame := _function_to_wrap(costs, cost.stack):
            by_function.setdefault(frame.definition, (frame, []))[1].append(cost)
    ranked = sorted(by_function.values(), key=lambda pair: -share(pair[1]))
    named = [pair for pair in ranked if share(pair[1]) >= _WORTH_NAMING]
    if sum(share(inside) for _, inside in named) >= _MOST_OF_IT:
        return "function", tuple(frame for frame, _ in named)
    outer = _down_to_the_step(costs, heaviest)
    frame = journal.frames[outer[-1]]
    is_one_line = share(under(outer)) >= _NEARLY_ALL and frame.expression.endswith(")")
    has_tape = any(a.kind == "gradient" and a.count > 1 for a in journal.activities)
    return "expression" if not frame.loop or (is_one_line and not has_tape) else "loop", (frame,)


def _down_to_the_step(costs: RunCosts, stack: Stack) -> Stack:
    """The frames as far as the innermost that is in a loop, short of any that a library calls."""
    frames = costs.journal.frames_of(stack)
    own = next((n for n, frame in enumerate(frames) if n and frame.is_callback), len(frames))
    looping = (n for n in range(own) if frames[n].loop)
    return stack[: max(looping, default=own - 1) + 1]


def _function_to_wrap(costs: RunCosts, stack: Stack) -> Frame | None:
    """The outermost function that a loop calls, and that holds no loop over the steps itself.

    One that can be traced as it stands is preferred. A layer's `call` is left to its caller.
    """
    assert costs.steps
    frames, anchor = costs.journal.frames_of(stack), costs.steps.anchor
    driving = [f for f in costs.journal.frames_of(anchor.stack) if f.loop and not f.is_callback]
    holder = driving[-1].definition if driving and anchor.kind != "op" else None
    below = max((n for n, f in enumerate(frames) if holder and f.definition == holder), default=0)
    found = []
    for depth, frame in enumerate(frames[1:], 1):
        if frame.is_callback:
            break
        if depth > below and frame.definition and any(outer.loop for outer in frames[:depth]):
            found.append(frame)
    return next((frame for frame in found if not frame.needs_values), found[-1] if found else None)
