"""Times a call that the script makes only once or twice, by making it again."""

import statistics
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopbench.worker.journal.summaries import Variables, assign
from loopbench.worker.tf_private.eager import array_behind

_REPEATS_S, _MOST_REPEATS = 0.7, 400
_SLOWEST, _SLACK_S = 3.0, 2.0  # a repeat is stuck after so many times the script's call, plus this
_MOST_HELD_BYTES = 64 << 20
Values = Sequence[tuple[Any, np.ndarray]]  # each after its variable


def values_of(variables: Variables, session: Any) -> Values:
    """Copies of them all, or of none if they are too large."""
    arrays = ((variable, array_behind(value)) for variable, value in variables.read(session))
    found = [(variable, array) for variable, array in arrays if array is not None]
    if sum(array.nbytes for _, array in found) > _MOST_HELD_BYTES:
        return []
    return [(variable, array.copy()) for variable, array in found]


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
    is_stuck: bool = False  # a repeat of it has not ended

    def warm_s(
        self, variables: Variables, own_work: Callable[[], AbstractContextManager[None]]
    ) -> float | None:
        """It comes after all results have been noted. None if the call cannot be repeated."""
        # A loop that has run until its variables converged would have nothing left to do.
        now = {id(variable): array for variable, array in values_of(variables, self.session)}
        changed = [
            (v, array) for v, array in self.start if not np.array_equal(array, now.get(id(v), ()))
        ]
        seconds: list[float] = []
        until = time.monotonic() + _REPEATS_S

        def repeat() -> None:
            with own_work():
                while len(seconds) < _MOST_REPEATS and (not seconds or time.monotonic() < until):
                    try:
                        for variable, array in changed:
                            assign(variable, array, self.session)
                        start = time.perf_counter()
                        self.again()
                    except Exception:  # such as a call that has used up its input
                        return
                    seconds.append(time.perf_counter() - start)

        patience_s = _REPEATS_S + _SLOWEST * self.seconds + _SLACK_S
        self.is_stuck = not has_ended_within(repeat, patience_s)
        return statistics.median(seconds[len(seconds) // 4 :]) if seconds else None
