"""A recording's calls, as `record` gives them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loopbench.answers import Shown
from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.recording import Recording, read_recording
from loopbench.targets import words as on_recordings
from loopbench.targets.noting import on_ending
from loopbench.targets.resolving import OneCall

_IN_JSON = {"name", "source", "count", "seconds", "loops", "mode", "threads", "intra_threads"}


@dataclass(frozen=True)
class Call(OneCall):
    source: Source | None
    count: int
    seconds: float
    loops: list[BuiltLoop] = field(repr=False)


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
        return {
            "recording": str(self.path),
            "program": recording.program,
            "ended": recording.ended,
            "error": recording.error,
            "calls": [
                call.model_dump(mode="json", include={*_IN_JSON, "device", "unsaved"})
                for call in recording.calls
            ],
            "pipelines": [
                one.model_dump(mode="json", exclude={"saved", "surroundings"})
                for one in recording.pipelines
            ],
            "notes": list(notes(recording)),
        }


def notes(recording: Recording) -> Iterator[str]:
    for call in recording.calls:
        if call.unsaved:
            yield f"{on_recordings.placed(call)} cannot be recorded: {call.unsaved}"
        yield from map(on_recordings.spoken, call.notes)
    for one in recording.pipelines:
        if one.unsaved:
            yield f"{on_recordings.placed(one)} cannot be recorded: {one.unsaved}"
    if not recording.calls and not recording.pipelines:
        yield on_recordings.no_loop(recording)
    elif recording.calls and all(call.mode == "eager" for call in recording.calls):
        yield on_recordings.eager_only(recording.calls[0])
    yield from map(on_recordings.spoken, (*recording.notes, *on_ending(recording)))
    yield on_recordings.PRIVATE
