"""Measures how much of its time each Python callback computes, and holds the interpreter lock."""

import bisect
import contextlib
import statistics
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from loopbench.protocol.evidence import CallbackUse
from loopbench.worker.tf_private.patch_callbacks import wrapped_callbacks

_PROBE_SLEEP_S = 0.0002
_IDLE_WAKES = 20
_WORTH_PROBING = 0.05  # of a callback's time on a core; below it, the lock cannot matter


class _CallbackSpan(NamedTuple):
    start: float
    end: float
    thread_cpu: float
    process_cpu: float  # with that of any threads that work for the callback, such as BLAS's


def profile_callbacks(call: Callable[[], Any]) -> dict[str, CallbackUse]:
    """How each callback spends its time, by its token. The callbacks must run one at a time."""
    timed = _spans(call)
    on_core = {t: min(1.0, sum(s.thread_cpu for s in ss) / _seconds(ss)) for t, ss in timed.items()}
    locked = _locked_shares(call) if max(on_core.values(), default=0) > _WORTH_PROBING else {}
    return {
        token: CallbackUse(
            seconds=_seconds(spans),
            cpu=on_core[token],
            locked=locked.get(token, on_core[token]),
            cores=sum(span.process_cpu for span in spans) / _seconds(spans),
        )
        for token, spans in timed.items()
    }


def _seconds(spans: list[_CallbackSpan]) -> float:
    return max(1e-9, sum(span.end - span.start for span in spans))


def _spans(call: Callable[[], Any]) -> dict[str, list[_CallbackSpan]]:
    spans: dict[str, list[_CallbackSpan]] = defaultdict(list)

    def timed(token: str, callback: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **keywords: Any) -> Any:
            start, own, whole = time.perf_counter(), time.thread_time(), time.process_time()
            try:
                return callback(*arguments, **keywords)
            finally:
                whole, own = time.process_time() - whole, time.thread_time() - own
                spans[token].append(_CallbackSpan(start, time.perf_counter(), own, whole))

        return run

    with wrapped_callbacks(timed):
        call()
    return spans


def _locked_shares(call: Callable[[], Any]) -> dict[str, float]:
    """A probe thread tries to wake every 0.2 ms. It can only while no callback holds the lock."""
    with _probing() as wakes:
        while len(wakes) < _IDLE_WAKES:
            time.sleep(0.002)
        idle = wakes[:_IDLE_WAKES]
        by_token = _spans(call)
    period = statistics.median(b - a for a, b in zip(idle, idle[1:], strict=False))
    shares = {}
    for token, spans in by_token.items():
        woken = sum(bisect.bisect(wakes, s.end) - bisect.bisect(wakes, s.start) for s in spans)
        shares[token] = max(0.0, 1 - woken * period / _seconds(spans))
    return shares


@contextlib.contextmanager
def _probing() -> Iterator[list[float]]:
    wakes: list[float] = []
    done = threading.Event()

    def probe() -> None:
        while not done.is_set():
            time.sleep(_PROBE_SLEEP_S)
            wakes.append(time.perf_counter())

    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.1)  # the probe must find the lock free, not take it away
    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    try:
        yield wakes
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)
