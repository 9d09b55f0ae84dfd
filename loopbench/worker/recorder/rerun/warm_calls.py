"""Times a call that the script makes only once or twice, by making it again."""

import contextlib
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopbench.comparing import digest
from loopbench.protocol.journal import Event
from loopbench.worker.journal.summaries import Variables, assign
from loopbench.worker.recorder.rerun.results import arrays_in
from loopbench.worker.tf_private.eager import array_behind
from loopbench.worker.tf_private.patch_callbacks import wrapped_callbacks

_REPEATS_S, _MOST_REPEATS = 0.7, 400
_SLOWEST, _SLACK_S = 3.0, 2.0  # a repeat is stuck after so many times the script's call, plus this
_MOST_HELD_BYTES = 64 << 20
# A repeat has left out work if the script's callbacks alone took so many times as long, plus this.
_IDLE_TIMES, _COLD_CALLBACKS_S = 10, 0.02
Values = Sequence[tuple[Any, np.ndarray]]  # each after its variable


def values_of(variables: Variables, session: Any) -> Values:
    """Copies of them all, or of none if they are too large."""
    arrays = ((variable, array_behind(value)) for variable, value in variables.read(session))
    found = [(variable, array) for variable, array in arrays if array is not None]
    if sum(array.nbytes for _, array in found) > _MOST_HELD_BYTES:
        return []
    return [(variable, array.copy()) for variable, array in found]


def outcome_of(outputs: Any, start: Values, variables: Variables, session: Any) -> set[str]:
    """Digests of what a call gave, and of the variables that it found, as it has left them."""
    held = {id(variable) for variable, _ in start}
    left = [value for v, value in variables.read(session) if id(v) in held] if held else []
    places = (f"{n} {digest(array)}" for n, array in enumerate(arrays_in(left)))
    return {*map(digest, arrays_in(outputs)), *places}


@contextlib.contextmanager
def timing_callbacks(events: list[Event]) -> Iterator[None]:
    """Adds each Python callback that runs meanwhile."""

    def timed(_: str, callback: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            start = time.perf_counter()
            try:
                return callback(*args)
            finally:
                events.append(Event(start, time.perf_counter() - start))

        return call

    with wrapped_callbacks(timed):
        yield


def covered_s(events: Sequence[Event]) -> float:
    """Callbacks that overlap hold a call up only once."""
    total = reached = 0.0
    for event in sorted(events):
        total += max(0.0, event.end - max(event.start, reached))
        reached = max(reached, event.end)
    return total


def has_ended_within(work: Callable[[], None], seconds: float) -> bool:
    """A call that waits on an emptied queue cannot be interrupted, only left behind."""
    (thread := threading.Thread(target=work, daemon=True)).start()
    thread.join(seconds)
    return not thread.is_alive()


@dataclass
class RareCall:
    again: Callable[[], Any]
    session: Any
    seconds: float  # that it took in the script
    start: Values  # from just before it
    outcome: set[str]
    callbacks_s: float  # of its `seconds`
    is_stuck: bool = False  # a repeat of it has not ended

    def warm_s(
        self, variables: Variables, own_work: Callable[[], AbstractContextManager[None]]
    ) -> float | None:
        """It comes after all results have been noted. None if the call cannot be repeated, or if
        its repeats find nothing left to do."""
        # A loop that has run until its variables converged would have nothing left to do.
        now = {id(variable): array for variable, array in values_of(variables, self.session)}
        changed = [
            (v, array) for v, array in self.start if not np.array_equal(array, now.get(id(v), ()))
        ]
        seconds: list[float] = []
        last: list[set[str]] = []  # the outcomes of the last two repeats
        until = time.monotonic() + _REPEATS_S

        def once() -> Any:
            for variable, array in changed:
                assign(variable, array, self.session)
            start = time.perf_counter()
            outputs = self.again()
            seconds.append(time.perf_counter() - start)
            return outputs

        def repeat() -> None:
            with own_work(), contextlib.suppress(Exception):  # such as at the end of its input
                while len(seconds) < _MOST_REPEATS and (not seconds or time.monotonic() < until):
                    once()
                for _ in range(2 if seconds[-1] < _REPEATS_S else 0):
                    last.append(outcome_of(once(), self.start, variables, self.session))

        patience_s = 3 * _REPEATS_S + _SLOWEST * self.seconds + _SLACK_S
        self.is_stuck = not has_ended_within(repeat, patience_s)
        # New input or random numbers change the outcome each time, an emptied source only once.
        if not seconds or (len(last) == 2 and last[0] == last[1] and self.outcome - last[0]):
            return None
        warm_s = statistics.median(seconds[len(seconds) // 4 :])
        return None if self.callbacks_s > _IDLE_TIMES * warm_s + _COLD_CALLBACKS_S else warm_s
