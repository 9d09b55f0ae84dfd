"""The answer of `record`: the calls and pipelines that a recording holds."""

from loopbench.findings.calls import Calls, notes
from loopbench.protocol.recording import RecordedCall, read_recording
from loopbench.report.document import BlankLine, Document, Row, Table, Text
from loopbench.wording import first_few, seconds

_MOST_LOOPS = 3


def recording_document(calls: Calls) -> Document:
    recording = read_recording(calls.path)
    rows: list[Row] = [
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
        (pipeline.name, pipeline.source and str(pipeline.source), None, None, "an input pipeline")
        for pipeline in recording.pipelines
    ]
    table = Table(("call", "called at", "count", "time", "loops"), rows)
    folder = Text(f"Recording: {calls.path}", wraps=False)
    return Document([table, BlankLine(), *map(Text, notes(recording)), folder])


def _loops(call: RecordedCall) -> str:
    if call.mode == "eager":
        return "eager"
    graded = {loop.gradient_of for loop in call.loops}
    forward = (
        f"{loop.source or loop.name}" + (" with its gradient" if loop.name in graded else "")
        for loop in call.loops
        if not loop.gradient_of
    )
    return first_few(dict.fromkeys(forward), _MOST_LOOPS)
