"""Knows which task started which, to find the thread that stands at the user's line."""

from itertools import pairwise
from typing import NamedTuple


class _Task(NamedTuple):
    thread: int
    is_other_program: bool


class Lineage:
    def __init__(self) -> None:
        self._starters: dict[int, int] = {}  # for each new thread or process, the one behind it
        self._other_programs: set[int] = set()  # the processes that have called exec
        self._refused: list[_Task] = []  # the refused thread, then its starter, and so on

    def note_start(self, thread: int, starter: int) -> None:
        """On a busy machine a task can run, and even end, before its starter reports it."""
        self._starters[thread] = starter
        if self._refused and self._refused[-1].thread == thread:
            self._refused += self._with_starters(starter)

    def note_exec(self, thread: int) -> None:
        self._other_programs.add(thread)

    def note_refusal(self, thread: int) -> None:
        self._refused = self._with_starters(thread)

    def forget(self, thread: int) -> None:
        self._starters.pop(thread, None)
        self._other_programs.discard(thread)

    def thread_at_fault(self) -> int | None:
        """A line in another program, such as curl, is that of the thread which started it."""
        thread = self._refused[0].thread if self._refused else None
        for task, starter in pairwise(self._refused):
            if task.is_other_program:
                thread = starter.thread
        return thread

    def _with_starters(self, thread: int) -> list[_Task]:
        threads = [thread]
        while threads[-1] in self._starters:
            threads.append(self._starters[threads[-1]])
        return [_Task(each, each in self._other_programs) for each in threads]
