"""Decides what is worth telling of a recording, and of the call or pipeline that was chosen."""

from collections.abc import Iterator, Sequence

from loopbench.protocol import notes
from loopbench.protocol.evidence import Called
from loopbench.protocol.notes import NamedPlace, Note
from loopbench.protocol.recording import RecordedCall, RecordedPipeline, Recording
from loopbench.thresholds import COPY_SLACK_S, UNLIKE_CALLS


def on_ending(recording: Recording) -> Iterator[Note]:
    program = recording.program
    if recording.wrote:
        yield notes.WroteFiles(program=program)
    if recording.ended == "stopped":
        yield notes.StoppedEarly(
            program=program, seconds=recording.seconds, in_place=recording.in_place
        )
    elif recording.ended in ("interrupted", "cut") or recording.error:
        yield notes.Unfinished(program=program, ended=recording.ended, error=recording.error)


def on_call(
    recording: Recording,
    call: RecordedCall,
    rehearsed: Called | None,
    tensorflow: str | None,
    asked: bool,
) -> Iterator[Note]:
    """`tensorflow` is this machine's version, and `asked` says that the user named the call, or
    that it was chosen for its prints."""
    if rehearsed:
        yield notes.Repeated(
            call=_named_place(call),
            count=call.count,
            device=call.device,
            reproduced=rehearsed.reproduced,
            unsteady=tuple(node.place for node in rehearsed.unsteady),
        )
        yield from _on_later_calls(call, rehearsed)
    if call.device != "CPU":
        yield notes.OtherDevice(device=call.device)
    if recording.tensorflow != tensorflow:
        yield notes.OtherTensorFlow(recorded=recording.tensorflow, here=tensorflow)
    yield from (*recording.notes, *call.notes)
    looping = [other for other in recording.calls if other is not call and other.holds == "loop"]
    yield from _on_other_calls(looping, asked or call.holds != "loop")


def on_pipeline(recording: Recording, pipeline: RecordedPipeline, asked: bool) -> Iterator[Note]:
    yield notes.PipelineChosen(source=pipeline.source, asked=asked)
    if others := [other for other in recording.pipelines if other is not pipeline]:
        yield notes.OtherPipelines(pipelines=tuple(map(_named_place, others)))


def on_loops_aside(calls: Sequence[RecordedCall]) -> Iterator[Note]:
    """Each function once, however often it was traced."""
    first = {(call.name.partition("-")[0], call.source): call for call in reversed(calls)}
    if first:
        yield notes.LoopsAside(calls=tuple(map(_named_place, reversed(first.values()))))


def _on_later_calls(call: RecordedCall, rehearsed: Called) -> Iterator[Note]:
    waits = notes.BatchKept() in call.notes  # only the real calls do
    if call.typical_s and rehearsed.warm and call.device == "CPU" and not waits:
        quick, slow = sorted((call.typical_s, rehearsed.seconds))
        if slow > UNLIKE_CALLS * quick + 10 * COPY_SLACK_S:
            yield notes.UnlikeLaterCalls(seconds=rehearsed.seconds, later_s=call.typical_s)


def _on_other_calls(calls: Sequence[RecordedCall], asked: bool) -> Iterator[Note]:
    if graphs := [call for call in calls if call.mode != "eager"]:
        yield notes.OtherCalls(calls=tuple(map(_named_place, graphs)), asked=asked)
    if eager := [call for call in calls if call.mode == "eager"]:
        sources = tuple(call.source for call in eager)
        yield notes.EagerLoops(sources=sources, seconds=sum(call.seconds for call in eager))


def _named_place(part: RecordedCall | RecordedPipeline) -> NamedPlace:
    return NamedPlace(name=part.name, source=part.source)
