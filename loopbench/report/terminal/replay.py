"""The answer of `replay` as lines of text."""

from collections.abc import Iterator

from loopbench.races.replays import Replay, ReplayAll
from loopbench.report.terminal.check import call_lines, wrapped
from loopbench.wording import value

_MOST_PRINTED = 60  # lines
_MOST_VARIABLES = 8
_EVIDENCE = {
    "prints": "what was printed",
    "trace": "the profiler's trace",
    "gates": "loopbench's own log of the ops that it forced, as the call is too long to trace",
}


def replay_lines(replay: Replay | ReplayAll) -> Iterator[str]:
    yield from _all_lines(replay) if isinstance(replay, ReplayAll) else _one_lines(replay)
    yield from call_lines(replay)


def _one_lines(replay: Replay) -> Iterator[str]:
    yield f"{replay.status}: {replay.order}"
    if replay.reason:
        yield from wrapped(replay.reason)
    if replay.status in ("forbidden", "failed"):
        return
    if replay.confirmed_by:
        yield f"  Confirmed by {_EVIDENCE[replay.confirmed_by]}."
    elif replay.observed not in (None, replay.order):
        yield f"  observed: {replay.observed}"
    if replay.iterations:
        yield f"  The call was shortened: its loops stop after {replay.iterations:,} iterations."
    printed = replay.printed.splitlines()
    yield from (f"    {line}" for line in printed[:_MOST_PRINTED])
    if len(printed) > _MOST_PRINTED:
        yield f"    and {len(printed) - _MOST_PRINTED:,} more lines; --json has them all"
    yield f"  result = {value(replay.result, 4000)}"
    for name, final in list(replay.variables.items())[:_MOST_VARIABLES]:
        yield f"  {name} ends as {value(final)}"


def _all_lines(replay: ReplayAll) -> Iterator[str]:
    yield (
        f"{replay.replayed:,} of {replay.allowed:,} allowed orders were forced, and "
        f"confirmed by {_EVIDENCE[replay.confirmed_by]}."
    )
    results = replay.results or []
    for result in results:
        yield f"  {'Each gave' if len(results) == 1 else 'Some gave'} {value(result)}"
    for failure in replay.failures:
        yield from _one_lines(failure)
