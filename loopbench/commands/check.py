"""`loopbench check`: can the result vary, and why?"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from loopbench.commands import check_script
from loopbench.commands.check_calls import among_others, check_calls
from loopbench.commands.check_graph import check_call
from loopbench.commands.pipelines import with_pipelines
from loopbench.protocol.recording import read_recording
from loopbench.races import whole
from loopbench.races.answer import Check, Ground
from loopbench.races.verdicts import may_hide_a_race
from loopbench.report.documents.check import check_document
from loopbench.report.terminal import terminal_text
from loopbench.targets.opening import one_setting, open_program, opened
from loopbench.targets.program import Program
from loopbench.targets.recording import Wanted
from loopbench.targets.resolving import TargetName
from loopbench.targets.validation import require_iterations, require_parallel_iterations

# Each of these asks about a script that differs from the one that `python` runs, or about a part.
_NARROWING = ("call", "threads", "intra_threads", "scope")


def check(
    target: TargetName,
    parallel_iterations: int | None = None,
    *,
    iterations: int | None = None,
    seed: int = 0,
    say: Callable[[str], None] = lambda text: None,
    **overrides: Any,
) -> Check:
    """With no `parallel_iterations`, each loop keeps its own. Orders are forced on a copy whose
    loops stop after `iterations`; without it, only a long call is shortened."""
    require_parallel_iterations(parallel_iterations)
    require_iterations(iterations)
    found = one_setting(target, seed, **overrides)
    is_narrow = parallel_iterations or any(getattr(found.experiment, key) for key in _NARROWING)
    if found.is_script and not is_narrow:
        with opened(found, seed, check_script.WANTED, say) as (script, workers):
            return check_script.check_script(script, workers, iterations)
    wanted = Wanted(found.kind != "function", "all", every_graph=bool(found.experiment.call))
    with opened(found, seed, wanted, say) as (program, _):
        answer = with_pipelines(_of_calls(program, parallel_iterations, iterations), program)
    if answer.verdict != "cannot_vary":
        return answer
    return replace(answer, assumed=(*answer.assumed, Ground("one_call")))


def _of_calls(program: Program, setting: int | None, iterations: int | None) -> Check | None:
    """For every call with a loop, unless one was named. None for an input pipeline."""
    first = check_call(program, setting, iterations)
    if not (first and program.call) or program.experiment.call:
        return first
    others = check_calls(program, program.call.others, setting, iterations)
    doubts = [*others.left_out, *whole.of_recording(read_recording(program.root))]
    return whole.of_calls([among_others(first, program), *others.answers], doubts)


def assert_schedule_independent(
    target: TargetName, parallel_iterations: int | None = None, **overrides: Any
) -> Check:
    """Raises AssertionError if the result depends on the schedule, or if some of what could was
    not tried. It says nothing of seeds or inputs.

    Unless `call` picks one, it checks every call with a loop that the program makes, and every
    input pipeline that it reads.
    """
    __tracebackhide__ = True
    require_parallel_iterations(parallel_iterations)
    with open_program(target, eager=True, pipelines="all", **overrides) as program:
        of_calls = _of_calls(program, parallel_iterations, None)
        answer = with_pipelines(of_calls, program, schedule_only=True)
    if _fails(answer):
        raise AssertionError(terminal_text(check_document(answer)))
    return answer


def _fails(answer: Check) -> bool:
    if any(pipeline.verdict == "varies" for pipeline in answer.pipelines):
        return True
    if not answer.calls:
        causes = (cause for pipeline in answer.pipelines for cause in pipeline.causes)
        is_unsound = any(cause.race or cause.symptom == "mismatched" for cause in causes)
        unread = any(pipeline.error for pipeline in answer.pipelines)
        return unread or is_unsound or answer.verdict == "mismatched"
    is_left_out = any(doubt.kind == "left_out" for doubt in answer.doubts)
    return is_left_out or any(map(_depends_on_schedule, answer.calls))


def _depends_on_schedule(call: Check) -> bool:
    """Or may, and was not tried. Rounding inside an op is possible in so many graphs that it
    counts only once it has been seen."""
    if call.races or (call.unforced and call.unforced.op.gap != "xla_random"):
        return True
    has_gap = any(op.may_race for op in call.unvouched)
    return has_gap or (may_hide_a_race(call) and not call.orders_tried)
