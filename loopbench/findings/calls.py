"""A recording's calls, as `record` gives them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import field_serializer

from loopbench.answers import AsJson, Shown
from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.recording import (
    Ending,
    RecordedCall,
    RecordedPipeline,
    Recording,
    read_recording,
)
from loopbench.targets import words as on_recordings
from loopbench.targets.noting import on_ending
from loopbench.targets.resolving import OneCall

_SHOWN_OF_A_CALL = {
    *("name", "source", "count", "seconds", "loops", "mode"),
    *("threads", "intra_threads", "device", "unsaved"),
}


@dataclass(frozen=True)
class Call(OneCall):
    source: Source | None
    count: int
    seconds: float
    loops: list[BuiltLoop] = field(repr=False)


@dataclass(frozen=True)
class RecordingJson(AsJson):
    recording: Path
    program: str
    ended: Ending
    error: str | None
    calls: list[RecordedCall]
    pipelines: list[RecordedPipeline]
    notes: list[str]

    @field_serializer("calls")
    def _shown_of_calls(self, calls: list[RecordedCall]) -> list[dict[str, Any]]:
        return [call.model_dump(mode="json", include=_SHOWN_OF_A_CALL) for call in calls]

    @field_serializer("pipelines")
    def _shown_of_pipelines(self, pipelines: list[RecordedPipeline]) -> list[dict[str, Any]]:
        return [
            pipeline.model_dump(mode="json", exclude={"saved", "surroundings"})
            for pipeline in pipelines
        ]


class Calls(Shown):
    """A sequence of the calls with loops. It is a target, and so is each of them."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def _recording(self) -> Recording:
        return read_recording(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __iter__(self) -> Iterator[Call]:
        for call in self._recording.calls:
            yield Call(self, call.name, call.source, call.count, call.seconds, call.loops)

    def __len__(self) -> int:
        return len(self._recording.calls)

    def __getitem__(self, place: int) -> Call:
        return list(self)[place]

    def __repr__(self) -> str:
        return f"<loopbench recording of {', '.join(call.name for call in self) or 'no loop'}>"

    def to_json(self) -> dict[str, Any]:
        recording = self._recording
        return RecordingJson(
            recording=self.path,
            program=recording.program,
            ended=recording.ended,
            error=recording.error,
            calls=recording.calls,
            pipelines=recording.pipelines,
            notes=list(notes(recording)),
        ).to_json()


def notes(recording: Recording) -> Iterator[str]:
    for call in recording.calls:
        if call.unsaved:
            yield f"{on_recordings.placed(call)} cannot be recorded: {call.unsaved}"
        yield from map(on_recordings.spoken, call.notes)
    for pipeline in recording.pipelines:
        if pipeline.unsaved:
            yield f"{on_recordings.placed(pipeline)} cannot be recorded: {pipeline.unsaved}"
    if not recording.calls and not recording.pipelines:
        yield on_recordings.no_loop(recording)
        if recording.for_account and recording.tensorflow:
            yield on_recordings.ACCOUNTED
    elif recording.calls and all(call.mode == "eager" for call in recording.calls):
        yield on_recordings.eager_only(recording.calls[0])
    yield from map(on_recordings.spoken, (*recording.notes, *on_ending(recording)))
    yield on_recordings.PRIVATE
