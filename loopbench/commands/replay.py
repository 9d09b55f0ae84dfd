"""`loopbench replay`: makes an order happen on the real runtime, and confirms that it did."""

import itertools
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopbench.commands.forcing import Forcing, survey_first_call
from loopbench.errors import InputError
from loopbench.execution.runner import Progress
from loopbench.graph.body import Unmodelled
from loopbench.graph.lengths import cut_for
from loopbench.graph.unrolled import Unrolled
from loopbench.logs.prints import Output, read_calls
from loopbench.orders.events import Event, Order, order_text, parse_order
from loopbench.orders.model import OrderModel
from loopbench.protocol.evidence import Access, Failed, ForcedCall, Survey
from loopbench.protocol.files import STDERR_FILE
from loopbench.protocol.jobs import ObserveJob
from loopbench.races.accesses import FREE, SERIAL, Accesses, last_iteration, names_accesses
from loopbench.races.replays import Replay, ReplayAll, judged, step_evidence, traced_steps
from loopbench.races.words import UNFORCED
from loopbench.targets.opening import open_program
from loopbench.targets.program import Program
from loopbench.targets.resolving import TargetName
from loopbench.targets.validation import require_iterations, require_parallel_iterations
from loopbench.wording import count_text

MOST_ORDERS = 50_000
MOST_SLOW_ORDERS = 2_000  # where each order needs a trace, or a process of its own
_MOST_FAILURES = 5
_MOST_RESULTS = 20
_TRACE_S = 0.05
_SHARE_OF_TIMEOUT = 0.1  # that one job should take


def replay(
    target: TargetName,
    order: str | None = None,
    parallel_iterations: int | None = None,
    *,
    all_orders: bool = False,
    ops: bool = False,
    iterations: int | None = None,
    progress: Progress = lambda *_: None,
    **overrides: Any,
) -> Replay | ReplayAll:
    """Forces an order of prints, a witness from `check`, or with `all_orders` each allowed order.

    With `ops`, or if the program has no print, the events are its ops in `scope`. Loops stop after
    `iterations`; without it, a witness is forced on the same shortened copy as in `check`.
    """
    require_parallel_iterations(parallel_iterations)
    require_iterations(iterations)
    if (order is not None) == all_orders:
        raise InputError('Give either an order, as in --order "i i x x", or --all.')
    if order is not None and not (isinstance(order, str) and order.strip()):
        raise InputError(f'The order is {order!r}. Write it as text, such as "i i x x".')
    with open_program(target, every_graph=True, prints=not ops, **overrides) as program:
        answer = replay_program(program, order, parallel_iterations, ops, progress, iterations)
        return program.signed(answer)


def replay_program(
    program: Program,
    order: str | None,
    parallel_iterations: int | None,
    ops: bool = False,
    progress: Progress = lambda *_: None,
    iterations: int | None = None,
) -> Replay | ReplayAll:
    """With no order, forces each allowed one."""
    survey, folder = survey_first_call(program, iterations or _length_for(program, order))
    try:
        if survey.cut and survey.cut.error:
            raise Unmodelled(f"it fails if its loops end early ({survey.cut.error})")
        if order is not None and names_accesses(order, survey):
            answer = _replay_accesses(program, survey, folder, order, parallel_iterations)
        else:
            # The copy that was asked for is the program whose orders are meant.
            meant = survey.model_copy(update={"cut": None}) if iterations else survey
            events = EventReplays(program, meant, folder, parallel_iterations, ops)
            if order is None:
                return events.each(progress)
            answer = events.given(order)
        return replace(answer, iterations=survey.iterations)
    except Unmodelled as error:
        name = program.name
        raise InputError(f"No order of {name} can be forced: {error}.") from None


def _length_for(program: Program, order: str | None) -> int | None:
    last, usual = last_iteration(order or ""), cut_for(program.extent)
    if last is not None and usual and last < usual:
        return usual
    least = cut_for(program.extent, exact=True)
    return least and max(least, (last or 0) + 2)


def _replay_accesses(
    program: Program, survey: Survey, folder: Path, text: str, setting: int | None
) -> Replay:
    accesses = Accesses(Unrolled.of_survey(survey), survey.loop_settings(setting))
    if not accesses.steps:
        raise Unmodelled("the order names uses of shared state, and a call has none")
    if (text := text.strip()) in (SERIAL, FREE):
        named = planned = accesses.steps if text == SERIAL else accesses.steps[:1]
    else:
        named = accesses.parse(text)
        text, planned = accesses.text(named), accesses.completed(named)
        if violation := accesses.forbidden(named):
            return Replay("forbidden", text, reason=str(violation))
    forcing = Forcing(program, survey, folder, accesses.labels, accesses.settings)
    result = forcing.attempt([planned], trace=text != FREE)[0]
    if isinstance(result, Failed):
        return Replay("failed", text, reason=result.error)
    call = result.calls[0]
    if text == FREE:
        return judged(Replay("replayed", text, text, reason=UNFORCED), call)
    seen = traced_steps(call, planned)
    if seen is not None:
        seen = list(filter(set(named).__contains__, seen))
    observed = None if seen is None else text if seen == named else accesses.text(seen)
    return judged(Replay("replayed", text, observed, step_evidence(call)), call)


class EventReplays:
    def __init__(
        self, program: Program, survey: Survey, folder: Path, setting: int | None, ops: bool
    ) -> None:
        self._program, self._survey, self._setting = program, survey, setting
        stderr = (folder / STDERR_FILE).read_bytes()
        scope = program.experiment.scope or ""
        self._model = model = OrderModel(survey, None if ops else stderr, scope, own_prints=True)
        if not model.events:
            raise Unmodelled(model.unknown or "a call runs no prints or ops to put in order")
        self._allowed = model.at(setting)
        self._messages: list[str] | None = None
        self._steps: dict[Event, Access] = {}
        self._forcing: Forcing | None = None  # an eager program has one order, and needs no gates
        if model.unrolled:
            self._messages = sorted({node.message or "" for node in model.unrolled.graph.prints})
            found = [model.unrolled.steps[number].access for number in model.steps]
            self._steps = dict(zip(model.events, found, strict=True))
            gated = dict.fromkeys(name for name, _ in found)
            self._forcing = Forcing(program, survey, folder, gated, survey.loop_settings(setting))
        surveyed = read_calls(stderr, self._messages).outputs[0].records
        # Prints whose text and place do not give their iteration away leave it to the profiler.
        self._needs_trace = model.identify(surveyed, setting) is None

    def given(self, text: str) -> Replay:
        order = parse_order(text, self._model.events)
        if violation := self._allowed.forbidden(order):
            return Replay("forbidden", order_text(order), reason=str(violation))
        return self._forced([order])[0]

    def each(self, progress: Progress) -> ReplayAll:
        state = set(self._survey.state)
        alone = "other" in state or not self._forcing  # nothing puts a queue or an iterator back
        count = self._count(MOST_SLOW_ORDERS if alone or self._needs_trace else MOST_ORDERS)
        job_s = _SHARE_OF_TIMEOUT * self._program.timeout
        call_s = self._survey.call_s + (_TRACE_S if self._needs_trace else 0)
        size = int(job_s / call_s)
        orders = self._allowed.listing()
        waiting: list[Order] = []
        failures: list[Replay] = []
        results: dict[str, Any] = {}
        replayed = 0
        while len(failures) < _MOST_FAILURES:
            waiting += itertools.islice(
                orders, max(0, (1 if alone else max(1, size)) - len(waiting))
            )
            if not waiting:
                break
            start = time.monotonic()
            replays = self._forced(waiting)
            size = int(len(replays) * min(8, job_s / (time.monotonic() - start)))
            del waiting[: len(replays)]
            for replay in replays:
                if replay.status == "replayed":
                    replayed += 1
                    results.setdefault(json.dumps(replay.result), replay.result)
                else:
                    failures.append(replay)
            progress("forcing orders", replayed + len(failures), count)
        return ReplayAll(
            status=failures[0].status if failures else "replayed",
            allowed=count,
            replayed=replayed,
            confirmed_by="trace" if self._needs_trace else "prints",
            results=[*results.values()][:_MOST_RESULTS]
            if alone or state <= {"variables"}
            else None,
            failures=failures,
            reason=failures[0].reason if failures else None,
        )

    def _count(self, most: int) -> int:
        if (count := self._allowed.count) is None:
            raise Unmodelled(self._allowed.unknown)
        if count > most:
            raise InputError(
                f"This setting allows {count_text(count)} orders, and --all forces at most "
                f"{most:,}. Use a lower -p or fewer iterations, or pick some with "
                "`loopbench orders --sample 5`."
            )
        return count

    def _forced(self, orders: Sequence[Order]) -> list[Replay]:
        """The first few of the orders, and at least one."""
        if self._forcing is None:
            seen, folder = self._program.run(ObserveJob(parallel_iterations=1, sessions=[1]))
            calls = [ForcedCall(result=seen.results[0])]
        else:
            planned = [[self._steps[event] for event in order] for order in orders]
            result, folder = self._forcing.attempt(planned, trace=self._needs_trace)
            if isinstance(result, Failed):
                if len(orders) > 1:
                    return self._forced(orders[: len(orders) // 2])
                return [Replay("failed", order_text(orders[0]), reason=result.error)]
            calls = result.calls
        printed = read_calls((folder / STDERR_FILE).read_bytes(), self._messages)
        outputs = (printed.outputs[place] for place in printed.output_of)
        return list(map(self._confirmed, orders, calls, outputs))

    def _confirmed(self, order: Order, call: ForcedCall, output: Output) -> Replay:
        if self._needs_trace:
            events = {step: event for event, step in self._steps.items()}
            steps = traced_steps(call, [self._steps[event] for event in order]) or ()
            observed: Order | None = tuple(events[step] for step in steps if step in events)
        else:
            observed = self._model.identify(output.records, self._setting)
        replay = Replay(
            "replayed",
            order_text(order),
            order_text(observed) if observed else None,
            step_evidence(call) if self._needs_trace else "prints",
            printed=output.raw,
        )
        return judged(replay, call)
