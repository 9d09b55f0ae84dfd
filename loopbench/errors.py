"""The errors that loopbench raises on purpose. Each message names the place, cause and fix."""

import difflib
import os
from collections.abc import Iterable


class LoopbenchError(Exception):
    """Base of every error that the command line shows without a traceback."""

    exit_status = 1


class InputError(LoopbenchError):
    """Something the user gave cannot be used."""

    exit_status = 2


class NeedsArrays(InputError):
    """A function cannot be called until `--input` gives it arrays that it takes."""


class ProgramError(LoopbenchError):
    """The measured program raised, crashed or ran out of time."""


class InternalError(LoopbenchError):
    """loopbench itself failed, and not the program or the input."""

    exit_status = 3


def wants_traceback() -> bool:
    return os.environ.get("LOOPBENCH_TRACEBACK") == "1"


def own_fault(task: str, cause: object) -> str:
    return (
        f"loopbench could not {task}. This is a limit or a bug of loopbench, not a fault in your "
        f"code or data: {cause}"
    )


def did_you_mean(word: str, known: Iterable[str], most: int = 1) -> str:
    """A sentence with the nearest known words, led by a space; empty if none is near."""
    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word.casefold(), by_folded, n=most, cutoff=0.5)
    return f" Did you mean {' or '.join(by_folded[name] for name in near)}?" if near else ""
