"""The titles and the caption of `explain`'s timeline. Each claim is read from what is drawn."""

from collections.abc import Iterator, Sequence

from loopbench.findings.compared_calls import ComparedCall, Role
from loopbench.report.choosing import TimelineRows
from loopbench.speed.explanation import Cause, Explanation
from loopbench.wording import counted, listed, seconds, times

_NAMES: dict[Role, str] = {
    "written": "as written",
    "recommended": "as recommended",
    "fixed": "with the fix",
}
_SHARED: dict[Cause, str] = {"cores_saturated": "the cores", "python_lock": "the GIL"}
_PLAIN_OVERLAP = 1.2  # iterations at work


def title(call: ComparedCall, answer: Explanation) -> tuple[str, str]:
    own = sorted({loop.parallel_iterations for loop in answer.loops if loop.cause != "xla"})
    setting = call.parallel_iterations or listed(own)
    pool = counted(call.threads, "inter-op thread")
    name = _NAMES[call.role].capitalize()
    how = "Traced, which slows a call." if call.is_traced else "Predicted, not traced."
    if call.role == "fixed":
        how = "Predicted: the edit was not run."
    return f"{name}: parallel_iterations={setting}, {pool}", f"{how} {_figure(call, answer)}"


def _figure(call: ComparedCall, answer: Explanation) -> str:
    """The answer's own figure for this call, so that none is read off the axis."""
    written, best, fix = answer.as_written, answer.recommended, answer.fix
    whole = "whole " if call.timeline.iterations else ""
    if call.role == "fixed":
        assert fix and fix.over_written
        most = "at most " if fix.conditional else ""
        return f"A {whole}call would be {most}{times(fix.over_written)} faster."
    spent = best.seconds if call.role == "recommended" else written and written.seconds
    if not spent or not written or written.basis == "predicted":
        return ""
    is_exact = written.basis == "timed" and (call.role == "written" or best.confirmed)
    return f"Without tracing, a {whole}call takes {'' if is_exact else 'about '}{seconds(spent)}."


def caption(calls: Sequence[ComparedCall], answer: Explanation, rows: TimelineRows) -> str:
    return " ".join(_sentences(calls, answer, rows))


def _sentences(
    calls: Sequence[ComparedCall], answer: Explanation, rows: TimelineRows
) -> Iterator[str]:
    first = calls[0].timeline
    part = f"the first {counted(first.iterations, 'iteration')} of " if first.iterations else ""
    yield f"When each op runs in {part}a call, {listed(_NAMES[call.role] for call in calls)}."
    at_once = (f"{call.timeline.at_work(rows):.1f} {_NAMES[call.role]}" for call in calls)
    yield f"While any op runs, the mean number of {rows}s at work is {listed(at_once)}."
    if answer.cause in _SHARED and first.at_work(rows) >= _PLAIN_OVERLAP:
        yield f"Bars that overlap share {_SHARED[answer.cause]}, which makes each of them longer."
    if calls[0].critical:
        yield from _path(calls[0], answer, rows)
    else:
        yield "No critical path is marked, since the answer blames no chain of waiting ops."
    if any(call.shows_waits for call in calls):
        yield "A traced wait for input is drawn until the first op that needed it began."
    if answer.fix and not answer.race and all(call.role != "fixed" for call in calls):
        yield "The fix is not drawn, since its schedule cannot be predicted from this graph."
    if rows == "iteration":
        if sum(not loop.parent for loop in first.graph.loops.values()) > 1:
            yield "The outermost loops share the rows."
        if (first.rows(rows) < 0).any():
            yield "Ops outside a loop, or in an inner one, are left out."
    if any(call.is_traced for call in calls):
        yield "Tracing slows a call, and one call varies by chance, so do not read speed from it."
    if len({call.is_traced for call in calls}) > 1:
        against = ", so compare it with the dotted line" if calls[0].is_traced else ""
        yield f"A predicted schedule has none of that cost{against}."
    if calls[0].drifts:
        yield "Later iterations take a different time, so the whole call's gain is not that drawn."


def _path(call: ComparedCall, answer: Explanation, rows: TimelineRows) -> Iterator[str]:
    timeline, path = call.timeline, [op for path in call.critical for op in path]
    yield "Each op on the critical path waits for the one before it, at any setting."
    drawn = timeline.rows(rows)[path] >= 0
    if str(answer.blamed) in set(timeline.ops["source"].iloc[path][drawn]):
        yield f"The path runs through {answer.blamed}."
    elif answer.cause == "side_effect":
        yield f"It is the stateful op at {answer.blamed} that makes the next iteration wait."
    if call.is_traced and any(loop.parent for loop in timeline.graph.loops.values()):
        yield (
            "A trace does not say in which outer iteration an inner loop ran, so the path is "
            "approximate."
        )
