"""Looks after a recording's folder while a recorder writes it."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from loopbench.execution import endings, surroundings
from loopbench.execution.leftovers import scratch_folder
from loopbench.journal.steps import find_steps
from loopbench.protocol.files import UNFINISHED
from loopbench.protocol.journal import JOURNAL_FILE, read_journal
from loopbench.protocol.recording import (
    DATA_FOLDER,
    RECORDING_FILE,
    Aside,
    is_recording,
    read_recording,
    write_recording,
)
from loopbench.targets.schema import Experiment

_SHORTEST_SECRET = 6
_FEWEST_STEPS, _LEAST_STEPS_S = 3, 0.5  # that a program which did not finish must have made


def has_calls(folder: Path) -> bool:
    """Whether the folder holds a recording of a call that came to its end, or of a pipeline. For
    an account, some steps will do."""
    if not is_recording(folder):
        return False
    recording = read_recording(folder)
    if any(call.count for call in recording.calls) or any(p.saved for p in recording.pipelines):
        return True
    if not (journal := recording.for_account and read_journal(folder)):
        return False
    if recording.ended == "finished":
        return bool(journal.activities)
    steps = find_steps(journal)
    return bool(
        steps and steps.count >= _FEWEST_STEPS and steps.end - steps.start >= _LEAST_STEPS_S
    )


@contextlib.contextmanager
def hearing_recorder(folder: Path) -> Iterator[Path]:
    """Gives a private folder for a recorder's Aside, and reads that once the recorder has ended.

    A recording that could not be written is removed, and that error replaces any other.
    """
    with scratch_folder() as private:
        Aside.make_room(private)
        try:
            yield private
        finally:
            aside = Aside.read(private)
            surroundings.remember(folder, aside.environments)
            if aside.errno:
                clear(folder)
                raise endings.full_disk(folder, aside.errno) from None


def finish(folder: Path, wrote: bool, experiment: Experiment) -> None:
    """Adds what only the parent knows, and takes any secret out of the program's error."""
    recording = read_recording(folder)
    variables = (environment.values() for environment in surroundings.remembered(folder).values())
    secrets = [*experiment.args, *(value for values in variables for value in values if value)]
    found = {
        "wrote": wrote,
        "in_place": experiment.in_place and not experiment.to_end,
        "error": without_secrets(recording.error, secrets),
        "complaint": without_secrets(recording.complaint, secrets),
    }
    write_recording(folder, recording.model_copy(update=found))


def without_secrets(text: str | None, words: Sequence[str]) -> str | None:
    """`words` are a script's arguments, or the values of its environment."""
    secrets = [word.partition("=")[2] if word.startswith("-") else word for word in words]
    for secret in sorted(secrets, key=len, reverse=True):
        if text and len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "…")
    return text


def clear(folder: Path) -> None:
    """Removes a recording, and leaves anything that the program itself wrote beside it."""
    digest = "[0-9a-f]" * 64
    data = (f"{DATA_FOLDER}/{digest}", f"{DATA_FOLDER}/{UNFINISHED}")
    for pattern in (RECORDING_FILE, JOURNAL_FILE, UNFINISHED, *data):
        for file in folder.glob(pattern):
            file.unlink()
    with contextlib.suppress(OSError):
        (folder / DATA_FOLDER).rmdir()
