"""What `replay` answers, and how a forced call is confirmed."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from loopbench.answers import Answer
from loopbench.protocol.evidence import Access, ForcedCall, Trace
from loopbench.races import words

ReplayStatus = Literal["replayed", "forbidden", "unconfirmed", "failed"]
Confirmation = Literal["prints", "trace", "gates"]


@dataclass(frozen=True)
class Replay(Answer):
    """`failed` means that the program raised in this order."""

    status: ReplayStatus
    """`replayed`: the order was forced, and seen to happen. `forbidden`: it cannot happen, so
    nothing was forced. `unconfirmed`: the call stalled, or ran other ops. `failed`: the program
    raised in this order."""
    order: str
    """The order that was asked for."""
    observed: str | None = None
    """The order that was seen."""
    confirmed_by: Confirmation | None = None
    """What vouches for the order: the `prints`, the profiler's `trace`, or only the log of
    loopbench's own `gates`, if the call is too long to profile."""
    result: Any = None
    """What the call returned."""
    variables: dict[str, Any] = field(default_factory=dict)
    """The variables, as the call left them."""
    reason: str | None = None
    """Why the status is not `replayed`, such as which op waits for which."""
    printed: str = ""
    """What the call printed."""
    iterations: int | None = None
    """The length of the loops, if the order was forced on a shortened copy."""


@dataclass(frozen=True)
class ReplayAll(Answer):
    status: ReplayStatus
    """With `--all`: `replayed` if every order was forced and seen to happen."""
    allowed: int
    """How many orders can happen."""
    replayed: int
    """How many of them were forced, and seen to happen."""
    confirmed_by: Confirmation
    """What vouches for the orders, as for a single one."""
    results: list[Any] | None
    """The distinct results; null if the calls did not all start from one state."""
    failures: list[Replay]
    """The orders that were not replayed. It gives up after a few."""
    reason: str | None = None
    """Why the status is not `replayed`."""


def judged(replay: Replay, call: ForcedCall) -> Replay:
    """Adds the call's outcome, and takes the status back unless what was observed is the order."""
    replay = dataclasses.replace(replay, result=call.result, variables=call.variables)
    if replay.observed == replay.order:
        return replay
    if call.stalled:
        reason = words.STALLED
    else:
        reason = words.NO_EVIDENCE if call.ran is None else words.OTHER_STEPS
    return dataclasses.replace(replay, status="unconfirmed", confirmed_by=None, reason=reason)


def step_evidence(call: ForcedCall) -> Confirmation:
    """Only the gates' own log can vouch for a call that is too long to trace."""
    return "trace" if isinstance(call.trace, Trace) else "gates"


def traced_steps(call: ForcedCall, planned: Sequence[Access]) -> list[Access] | None:
    """The planned steps as the profiler saw them start; None if it contradicts the gates' log.

    The profiler knows only a step's innermost iteration. The log adds the outer ones.
    """
    logged = list(planned) if call.ran is None else call.ran
    if not isinstance(call.trace, Trace):
        return logged

    def as_traced(step: Access) -> tuple[str, int]:
        return step[0], step[1][-1] if step[1] else 0

    wanted = set(map(as_traced, planned))
    steps = [step for step in logged if as_traced(step) in wanted]
    seen = [row for row in call.trace.rows() if row in wanted]
    return steps if seen == list(map(as_traced, steps)) else None
