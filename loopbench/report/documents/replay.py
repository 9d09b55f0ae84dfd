"""The answer of `replay`: whether the order was forced, and what the call then gave."""

from collections.abc import Iterator

from loopbench.races.replays import Replay, ReplayAll
from loopbench.report.document import Document, Group, Part, Preformatted, Section, Text
from loopbench.report.documents.caveats import call_notes
from loopbench.wording import value

_MOST_PRINTED = 60  # lines
_MOST_VARIABLES = 8
_LONGEST_RESULT = 4000
_EVIDENCE = {
    "prints": "what was printed",
    "trace": "the profiler's trace",
    "gates": "loopbench's own log of the ops that it forced, as the call is too long to trace",
}


def replay_document(replay: Replay | ReplayAll) -> Document:
    sections = _all_orders(replay) if isinstance(replay, ReplayAll) else [_one_order(replay)]
    return Document([*sections, *call_notes(replay)])


def _one_order(replay: Replay) -> Section:
    parts: list[Part] = [Text(replay.reason or "")]
    if replay.status not in ("forbidden", "failed"):
        parts += _outcome(replay)
    return Section(parts, f"{replay.status}: {replay.order}")


def _outcome(replay: Replay) -> Iterator[Part]:
    if replay.confirmed_by:
        yield Text(f"Confirmed by {_EVIDENCE[replay.confirmed_by]}.")
    elif replay.observed not in (None, replay.order):
        yield Text(f"observed: {replay.observed}", wraps=False)
    if replay.iterations:
        yield Text(
            f"The call was shortened: its loops stop after {replay.iterations:,} iterations."
        )
    printed = replay.printed.splitlines()
    if (more := len(printed) - _MOST_PRINTED) > 0:
        printed[_MOST_PRINTED:] = [f"and {more:,} more lines; --json has them all"]
    yield Group([Preformatted(printed)], indented=True)
    variables = list(replay.variables.items())[:_MOST_VARIABLES]
    finals = [f"{name} ends as {value(final)}" for name, final in variables]
    yield Preformatted([f"result = {value(replay.result, _LONGEST_RESULT)}", *finals])


def _all_orders(replay: ReplayAll) -> list[Section]:
    title = (
        f"{replay.replayed:,} of {replay.allowed:,} allowed orders were forced, and "
        f"confirmed by {_EVIDENCE[replay.confirmed_by]}."
    )
    results = replay.results or []
    lead = "Each gave" if len(results) == 1 else "Some gave"
    gave = Preformatted([f"{lead} {value(result)}" for result in results])
    return [Section([gave], title), *map(_one_order, replay.failures)]
