"""A recording's calls in the terminal."""

from collections.abc import Iterator

from loopbench.findings.calls import Calls, notes
from loopbench.protocol.recording import RecordedCall, read_recording
from loopbench.report.terminal.check import wrapped
from loopbench.report.terminal.columns import aligned
from loopbench.wording import first_few, seconds

_MOST_LOOPS = 3


def recording_lines(calls: Calls) -> Iterator[str]:
    recording = read_recording(calls.path)
    rows: list[tuple[object, ...]] = [
        (
            call.name,
            call.source and str(call.source),
            call.count,
            seconds(call.seconds),
            _loops(call),
        )
        for call in recording.calls
    ]
    rows += [
        (one.name, one.source and str(one.source), None, None, "an input pipeline")
        for one in recording.pipelines
    ]
    yield from aligned(("call", "called at", "count", "time", "loops"), rows, "")
    yield ""
    for note in notes(recording):
        yield from wrapped(note, "")
    yield f"Recording: {calls.path}"


def _loops(call: RecordedCall) -> str:
    if call.mode == "eager":
        return "eager"
    graded = {loop.gradient_of for loop in call.loops}
    forward = (
        f"{loop.source or loop.name}" + " with its gradient" * (loop.name in graded)
        for loop in call.loops
        if not loop.gradient_of
    )
    return first_few(dict.fromkeys(forward), _MOST_LOOPS)
