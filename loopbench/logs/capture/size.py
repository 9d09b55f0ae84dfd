"""Refuses a log that could not be parsed, from its text alone and without keeping any."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from loopbench.errors import InputError
from loopbench.logs import words
from loopbench.logs.record import MAX_RECORD_CHARS

# What parsing takes in memory, measured on logs of short records.
_BYTES_PER_RECORD = 250
_BYTES_PER_CHARACTER = 4
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_size(chunks: Iterable[str]) -> None:
    """Raises InputError at the first chunk that makes a line too long, or the log too large."""
    free = free_memory()
    characters = newlines = records = open_line = 0
    for chunk in chunks:
        ends = [place for mark in "\n\r" if (place := chunk.find(mark)) >= 0]
        open_line += min(ends, default=len(chunk))
        if open_line > MAX_RECORD_CHARS:
            raise InputError(words.too_long(newlines + 1))
        if ends:
            open_line = len(chunk) - 1 - max(map(chunk.rfind, "\n\r"))
        lines = chunk.count("\n")
        newlines += lines
        characters += len(chunk)
        # Torn prints share a line, and the rows of a matrix share a record.
        closed = chunk.count("]")
        records += max(lines, closed - chunk.count("][") if closed > lines else 0)
        if records * _BYTES_PER_RECORD + characters * _BYTES_PER_CHARACTER > free:
            raise InputError(words.would_not_fit(characters, free))


def free_memory() -> int:
    """The bytes that this process can still take, by the machine's limit, its own or Docker's."""
    process = psutil.Process()
    limits = [psutil.virtual_memory().available]
    if hasattr(process, "rlimit"):  # not on macOS or Windows
        own = (process.rlimit(kind)[0] for kind in (psutil.RLIMIT_DATA, psutil.RLIMIT_AS))
        limits += [limit for limit in own if limit != psutil.RLIM_INFINITY]
    with suppress(OSError, ValueError):  # It holds `max` if there is no limit.
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    return min(limits)
