"""`loopbench replay`: makes an order happen on the real runtime."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from loopbench.errors import InputError
from loopbench.execution.tasks import Result
from loopbench.experiment.targets import TargetName
from loopbench.graph.shared_state import shared_state
from loopbench.graph.unrolled import Unmodelled, Unrolled
from loopbench.races.accesses import FREE, SERIAL, Accesses, names_accesses
from loopbench.races.replays import Replay, ReplayAll, judged, step_evidence, traced_steps
from loopbench.workflows.forcing import Forcing, require_window, survey_first_call, windows_of
from loopbench.workflows.one_program import OneProgram, one_program
from loopbench.workflows.replay_events import EventReplays

_UNFORCED = "No order was forced, so another call may give another result."


def replay(
    target: TargetName,
    order: str | None = None,
    parallel_iterations: int | None = None,
    *,
    all_orders: bool = False,
    ops: bool = False,
    progress: Callable[[int, int], None] = lambda done, allowed: None,
    **overrides: Any,
) -> Replay | ReplayAll:
    """Forces an order of prints, a witness from `check`, or with `all_orders` each allowed order.

    With `ops`, or if the program has no print, the events are its ops in `scope`.
    """
    require_window(parallel_iterations)
    if (order is not None) == all_orders:
        raise InputError('Give either an order, as in --order "i i x x", or --all.')
    if order is not None and not (isinstance(order, str) and order.strip()):
        raise InputError(f'The order is {order!r}. Write it as text, such as "i i x x".')
    with one_program(target, **overrides) as program:
        return replay_program(program, order, parallel_iterations, ops, progress)


def replay_program(
    program: OneProgram,
    order: str | None,
    parallel_iterations: int | None,
    ops: bool = False,
    progress: Callable[[int, int], None] = lambda done, allowed: None,
) -> Replay | ReplayAll:
    """With no order, forces each allowed one."""
    survey, folder = survey_first_call(program)
    try:
        if order is not None and names_accesses(order, survey):
            return _replay_accesses(program, survey, folder, order, parallel_iterations)
        events = EventReplays(program, survey, folder, parallel_iterations, ops)
        return events.each(progress) if order is None else events.one(order)
    except Unmodelled as error:
        name = program.target.experiment.program
        raise InputError(f"No order of {name} can be forced: {error}.") from None


def _replay_accesses(
    program: OneProgram, survey: Result, folder: Path, text: str, window: int | None
) -> Replay:
    unrolled = Unrolled.of_survey(survey)
    accesses = Accesses(unrolled, shared_state(unrolled.graph), windows_of(survey, window))
    if not accesses.steps:
        raise Unmodelled("the order is one of accesses to shared state, and a call has none")
    if (text := text.strip()) in (SERIAL, FREE):
        named = planned = accesses.steps if text == SERIAL else accesses.steps[:1]
    else:
        named = accesses.parse(text)
        text, planned = accesses.text(named), accesses.completed(named)
        if violation := accesses.forbidden(named):
            return Replay("forbidden", text, reason=str(violation))
    forcing = Forcing(program, survey, folder, accesses.labels, accesses.windows)
    result = forcing.attempt([planned], trace=text != FREE)[0]
    if error := forcing.program_error(result):
        return Replay("failed", text, reason=error)
    call = result["calls"][0]
    if text == FREE:
        return judged(Replay("replayed", text, text, reason=_UNFORCED), call)
    seen = traced_steps(call, planned)
    if seen is not None:
        seen = list(filter(set(named).__contains__, seen))
    observed = None if seen is None else text if seen == named else accesses.text(seen)
    return judged(Replay("replayed", text, observed, step_evidence(call)), call)
