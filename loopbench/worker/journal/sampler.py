"""A thread that looks at what the program is doing, 20 to 80 times a second.

It needs the GIL to look. Python would make it wait up to 5 ms for that, or until an op lets go of
it, and nearly every look would then fall on an op. So Python's switch interval is made short, but
only while no other thread runs Python, since then it changes nothing for the program.
"""

import _thread
import gc
import os
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from types import FrameType

from loopbench.protocol.journal import PartKind
from loopbench.worker.journal import stacks
from loopbench.worker.journal.ledger import Ledger
from loopbench.worker.journal.stacks import Look, RawStack, StackReader

_GAP_S = (0.006, 0.018)  # drawn at random, so that it keeps in time with no step
# Each look holds the program up, so the gaps grow while the program does nothing new.
_LOOKS_TO_DOUBLE, _MOST_STRETCH = 60, 4.0
_SHORT_SWITCH_S = 1e-5
_ALONE_FOR_S = 0.25  # since another thread last ran Python
_MOST_FEEDERS = 256


class Sampler:
    def __init__(
        self,
        reader: StackReader,
        ledgers: Mapping[int, Ledger | None],
        on_tick: Callable[[], None],
    ) -> None:
        self._reader, self._ledgers, self._on_tick = reader, ledgers, on_tick
        self.builds_graphs: Callable[[], bool] = lambda: False  # eager execution is off
        self.feeding = Counter[RawStack]()
        self._random = random.SystemRandom()
        self._wanted, self._running = _thread.allocate_lock(), _thread.allocate_lock()
        self._own_switch_s, self._short_switch_s = sys.getswitchinterval(), 0.0
        self._others: dict[int, tuple[int, int]] = {}
        self._crowded_at = 0.0
        self._stretch, self._sites = 1.0, 0
        self._pid = os.getpid()

    def start(self) -> None:
        self._wanted.acquire()
        self._running.acquire()
        _started.append(self)
        # It is no `threading` thread, so a script that joins all its threads does not meet it.
        _thread.start_new_thread(self._run, ())

    def stop(self) -> None:
        if self in _started and os.getpid() == self._pid:
            _started.remove(self)
            self._wanted.release()
            self._running.acquire()

    def _run(self) -> None:
        try:
            while not self._wanted.acquire(timeout=self._random.uniform(*_GAP_S) * self._stretch):
                self.restore_switching()
                # Before Python 3.11.8, a collection inside _current_frames can deadlock. It would
                # also run the program's finalisers on this thread.
                collects = gc.isenabled()
                gc.disable()
                try:
                    self._sample(sys._current_frames())
                finally:
                    if collects:
                        gc.enable()
                self._on_tick()
                self._pace()
                if time.monotonic() - self._crowded_at > _ALONE_FOR_S:
                    self._shorten_switching()
        finally:
            self.restore_switching()
            self._running.release()

    def _pace(self) -> None:
        sites = sum(len(ledger.sites) for ledger in list(self._ledgers.values()) if ledger)
        longer = min(_MOST_STRETCH, self._stretch + 1 / _LOOKS_TO_DOUBLE)
        self._stretch, self._sites = longer if sites == self._sites else 1.0, sites

    def _shorten_switching(self) -> None:
        self._own_switch_s = sys.getswitchinterval()
        sys.setswitchinterval(_SHORT_SWITCH_S)
        self._short_switch_s = sys.getswitchinterval()

    def restore_switching(self) -> None:
        if sys.getswitchinterval() == self._short_switch_s:  # else the program has set its own
            sys.setswitchinterval(self._own_switch_s)

    def _sample(self, frames: dict[int, FrameType]) -> None:
        del frames[_thread.get_ident()]
        awaits_input = False
        for thread, frame in frames.items():
            if ledger := self._ledgers.get(thread):
                self._book(ledger, frame)
                awaits_input |= bool(ledger.inside and ledger.inside.kind in ("input", "graph"))
        if awaits_input:
            self._note_feeders(frames)
        places = {thread: (id(frame.f_code), frame.f_lasti) for thread, frame in frames.items()}
        moved = [thread for thread in places if places[thread] != self._others.get(thread)]
        main = next(iter(self._ledgers))
        if any(thread != main for thread in moved):
            self._crowded_at = time.monotonic()
        self._others = places

    def _book(self, ledger: Ledger, frame: FrameType) -> None:
        if ledger.is_away:
            return
        now, timed = ledger.now(), sum(ledger.totals)
        (then, timed_then), ledger.sampled = ledger.sampled, (now, timed)
        if ledger.inside:
            return
        look = self._reader.look(frame)
        kind = _kind(look, self.builds_graphs())
        # A look that came late stands for all that time, as when a long call held the GIL.
        seconds = max(min(now - then, _GAP_S[1] * self._stretch), now - then - (timed - timed_then))
        forced = kind == "eager" and bool(look.outer & stacks.CALLS_GRAPH)
        ledger.add_sample((now, seconds, kind, look.stack, forced))

    def _note_feeders(self, frames: Mapping[int, FrameType]) -> None:
        for frame in frames.values():
            look = self._reader.look(frame)
            is_known = look.stack in self.feeding or len(self.feeding) < _MOST_FEEDERS
            if look.stack and look.outer & stacks.FEEDS and is_known:
                self.feeding[look.stack] += 1


def is_setting_up(look: Look) -> bool:
    return bool(look.inner & stacks.IMPORTS or (look.inner | look.outer) & stacks.SETS_UP)


def _kind(look: Look, builds_graphs: bool) -> PartKind:
    inner = look.inner
    if is_setting_up(look):
        return "setup"
    if inner & stacks.FEEDS:
        return "input"
    if inner & stacks.BUILDS_GRAPH:
        return "tracing"
    if inner & stacks.CALLS_GRAPH and not inner & (stacks.KERNEL | stacks.MODEL):
        return "graph"
    if inner & (stacks.TENSORFLOW | stacks.MODEL):
        return "tracing" if builds_graphs else "eager"
    return "input" if (inner | look.outer) & stacks.PRODUCES else "python"


_started: list[Sampler] = []


def _in_forked_child() -> None:
    for sampler in _started:
        sampler.restore_switching()


os.register_at_fork(after_in_child=_in_forked_child)
