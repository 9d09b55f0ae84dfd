"""A recording's calls, as `record` gives them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from loopbench.answers import AsJson, Shown
from loopbench.protocol.evidence import BuiltLoop, Message, Mode
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.recording import Ending, Recording, read_recording
from loopbench.targets import words as on_recordings
from loopbench.targets.noting import on_ending
from loopbench.targets.resolving import OneCall

J = TypeVar("J", "CallJson", "PipelineJson")


@dataclass(frozen=True)
class Call(OneCall):
    source: Source | None
    count: int
    seconds: float
    loops: list[BuiltLoop] = field(repr=False)


@dataclass(frozen=True)
class CallJson:
    name: str
    """Its name, for `--call`."""
    source: Source | None
    """The line that made the call."""
    count: int
    """How often the program made it."""
    seconds: float
    """The time of all those calls."""
    loops: list[BuiltLoop]
    """The loops in its graph."""
    mode: Mode
    """Whether it is a tf.function, a Session.run or an eager loop."""
    threads: int | None
    """The program's inter-op threads; null if it left them to TensorFlow."""
    intra_threads: int | None
    """The program's intra-op threads; null if it left them to TensorFlow."""
    device: str
    """Where it ran. It is measured on the CPU in any case."""
    unsaved: str | None
    """Why it could not be saved, and what to do; null if it was saved."""


@dataclass(frozen=True)
class PipelineJson:
    name: str
    """Its name, for `--call`."""
    source: Source | None
    """The line of its last stage."""
    mode: Literal["session", "eager"]
    """Whether a Session read it, or eager code."""
    unsaved: str | None
    """Why it could not be saved, and what to do; null if it was saved."""


@dataclass(frozen=True)
class RecordingJson(AsJson):
    recording: Path
    """The recording's folder, which the other commands take as a target."""
    program: str
    """What was recorded."""
    ended: Ending
    """How the program ended. `stopped`: loopbench stopped it once it only repeated itself.
    `interrupted`: by Ctrl-C. `exited`: by sys.exit. `failed`: it raised. `cut`: it crashed or was
    killed."""
    error: str | None
    """The program's error."""
    calls: list[CallJson]
    """Each tf.function and Session.run that has a loop."""
    pipelines: list[PipelineJson]
    """The input pipelines that it read."""
    notes: list[str]
    """Remarks on the recording."""


def _shown(kind: type[J], stored: Message) -> J:
    return kind(**{shown.name: getattr(stored, shown.name) for shown in fields(kind)})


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
            calls=[_shown(CallJson, call) for call in recording.calls],
            pipelines=[_shown(PipelineJson, pipeline) for pipeline in recording.pipelines],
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
