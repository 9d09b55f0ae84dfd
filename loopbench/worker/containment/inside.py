"""What loopbench's own code can ask of the supervisor, from inside a contained run.

In a run that is not contained, these functions do nothing.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from loopbench.protocol.containment import FileChanges
from loopbench.worker.containment.layer_folder import (
    CUT_OFF,
    DESCRIBE,
    REWIND,
    UNCONTAINED,
    LayerFolder,
)
from loopbench.worker.containment.stacks import Stacks

_scratch: Path | None = None  # set in a process whose files are contained
_stacks: Stacks | None = None  # set in a process that may be refused something


def note_contained(scratch: Path) -> None:
    global _scratch
    _scratch = scratch


def show_stacks_on_signal(scratch: Path) -> None:
    global _stacks
    (_stacks := Stacks(scratch)).show_on_signal()


def note_converted_lines(lines: Iterable[tuple[str, int, str, int]]) -> None:
    if _stacks:
        _stacks.note_converted(lines)


def uncontained(path: Path) -> Path:
    """A name for an absolute path that reaches the real disk."""
    return Path(UNCONTAINED + str(path)) if _scratch else path


def layer_folder() -> LayerFolder | None:
    return LayerFolder(uncontained(_scratch)) if _scratch else None


def file_changes() -> FileChanges:
    if not (layer := layer_folder()):
        return FileChanges()
    os.rmdir(DESCRIBE)
    return FileChanges.model_validate(json.loads(layer.description.read_bytes()))


def cut_off() -> bool:
    """What a script saves or sends once it has been stopped is half done, so none of it may reach
    a cache or the network. False if the run is not contained."""
    if _scratch:
        os.rmdir(CUT_OFF)
    return _scratch is not None


def rewind_files() -> None:
    """Puts the program's files back as they were when this was first called."""
    if _scratch:
        os.rmdir(REWIND)
