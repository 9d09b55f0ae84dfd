"""Keeps a journal: starts the sampler, times what the hooks report, and writes it all up."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from loopbench.errors import wants_traceback
from loopbench.protocol.journal import (
    Activity,
    CallEntry,
    Event,
    Journal,
    Mark,
    MarkerKind,
    Sample,
    VariablesEntry,
)
from loopbench.protocol.loop_graph import Source
from loopbench.worker.journal import stacks
from loopbench.worker.journal.frames import FrameTable, eager_switch
from loopbench.worker.journal.ledger import Ledger, Site
from loopbench.worker.journal.sampler import Sampler, is_setting_up
from loopbench.worker.journal.stacks import Look, RawStack, StackReader
from loopbench.worker.sources import excerpts, places_of

_MOST_THREADS = 8
# Watching an op takes a tenth as long as a small op does. So ops are watched in bursts, and those
# in between are only counted.
_FIRST_BURST, _BURST, _BURST_EVERY_S = 4000, 400, 0.5

T = TypeVar("T")


class CallResults(Protocol):
    def written_up(self, sites: Sequence[Site]) -> tuple[list[CallEntry], list[VariablesEntry]]: ...


class JournalKeeper:
    def __init__(self, program_file: Callable[[], str], on_op: Callable[[bool], None]) -> None:
        """`on_op` is told whether an eager op is the first at its place. It may raise."""
        self.program_file, self._on_op = program_file, on_op
        self.reader = StackReader(program_file)
        self._began = time.perf_counter()
        self._main = Ledger(self._began)
        self._ledgers: dict[int, Ledger | None] = {threading.get_ident(): self._main}
        self.sampler = Sampler(self.reader, self._ledgers, self._allow_next_burst)
        self.summaries: CallResults | None = None  # once TensorFlow is imported
        self.ops_to_watch, self.ops_passed = _FIRST_BURST, 0
        self._burst, self._burst_ops = Counter[Site](), 0
        self._burst_at = time.monotonic()
        self._op_places: set[RawStack] = set()

    def start(self) -> None:
        self.sampler.start()

    def stop(self) -> None:
        self.sampler.stop()

    def _ledger(self) -> Ledger | None:
        """None on a thread of TensorFlow's own, where callbacks run."""
        thread = threading.get_ident()
        if thread not in self._ledgers:
            own = (t for t in threading.enumerate() if type(t).__name__ != "_DummyThread")
            has_room = sum(map(bool, self._ledgers.values())) < _MOST_THREADS
            follows = has_room and any(t.ident == thread for t in own)
            self._ledgers[thread] = ledger = Ledger(self._began) if follows else None
            if ledger:
                ledger.sampled = (ledger.now(), 0.0)
        return self._ledgers[thread]

    def free_ledger(self) -> Ledger | None:
        """This thread's, unless its time is being booked to something else already."""
        ledger = self._ledgers.get(threading.get_ident()) or self._ledger()
        return None if not ledger or ledger.inside or ledger.is_away else ledger

    def look(self) -> Look:
        return self.reader.look(sys._getframe(2))

    def here(self) -> RawStack:
        return self.reader.look(sys._getframe(2)).stack

    @contextlib.contextmanager
    def own_work(self) -> Iterator[None]:
        """The journal's clock stands still meanwhile, and nothing is booked."""
        if not (ledger := self._ledger()) or ledger.is_away:
            yield
            return
        ledger.is_away, start = True, time.perf_counter()
        try:
            yield
        finally:
            ledger.leave_out(time.perf_counter() - start)
            ledger.is_away = False

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        """Own work that the journal can do without. An error in it must not reach the program."""
        with self.own_work():
            try:
                yield
            except Exception:
                if wants_traceback():
                    raise

    @property
    def is_away(self) -> bool:
        """Whether this thread is doing loopbench's own work."""
        return bool((ledger := self._ledgers.get(threading.get_ident())) and ledger.is_away)

    @staticmethod
    def timed(ledger: Ledger, site: Site, run: Callable[[], T]) -> T:
        ledger.inside, start = site, ledger.now()
        try:
            return run()
        finally:
            ledger.book(site, start, ledger.now() - start)
            ledger.inside = None

    def marked(self, kind: MarkerKind, name: str, run: Callable[[], T]) -> T:
        if not (ledger := self.free_ledger()):
            return run()
        site, start = ledger.site(kind, name, self.here()), ledger.now()
        try:
            return run()
        finally:
            ledger.book(site, start, ledger.now() - start)

    def keras_run(self, name: str, run: Callable[[], T]) -> T:
        """Only the outermost is the program's own call."""
        if not (ledger := self.free_ledger()):
            return run()
        outer = ledger.keras_run

        def named() -> T:
            ledger.keras_run = name
            try:
                return run()
            finally:
                ledger.keras_run = outer

        is_keras_own = outer and self.look().inner & stacks.RUNS_MODEL
        return named() if is_keras_own else self.marked("keras", name, named)

    # Eager ops

    def watch_op(self, name: str | bytes, run: Callable[[], T]) -> T:
        self.ops_to_watch -= 1
        if self.ops_passed:
            self._count_passed_ops()
        self._burst_ops += 1
        if not (ledger := self.free_ledger()) or is_setting_up(look := self.look()):
            return run()
        name = name.decode() if isinstance(name, bytes) else name
        site = ledger.site("op", name, look.stack, look.depth)
        is_new = site.stack not in self._op_places
        self._op_places.add(site.stack)
        self._on_op(is_new)
        start = ledger.now()
        result = run()  # if it raises, TensorFlow may run the op again by its slow path
        ledger.book(site, start, ledger.now() - start)
        self._burst[site] += 1
        return result

    def _count_passed_ops(self) -> None:
        """They are taken to be like the burst before them, for as long as its lines were seen."""
        burst, self._burst = self._burst, Counter()
        going_on = {site: count for site, count in list(burst.items()) if count > 1}
        places = {site.stack for site in going_on}
        samples = reversed((self._ledger() or self._main).samples)
        seen = next((sample[0] for sample in samples if sample[3] in places), 0.0)
        for site, count in going_on.items() if self.ops_passed else ():
            site.count += count * self.ops_passed / max(1, self._burst_ops)
            site.seen_until = seen
        self.ops_passed = self._burst_ops = 0

    def _allow_next_burst(self) -> None:
        if time.monotonic() - self._burst_at >= _BURST_EVERY_S:
            self._burst_at = time.monotonic()
            self.ops_to_watch = max(self.ops_to_watch, _BURST)

    # The end

    def journal(self, call_names: Mapping[Hashable, str], stopped: bool) -> Journal:
        """Ends the keeping. The journal is that of the thread which drove TensorFlow."""
        ledger = max(filter(None, list(self._ledgers.values())), key=self._driving_s)
        end = ledger.mark()
        self.stop()
        self._count_passed_ops()
        table = FrameTable(self.reader.codes)
        sites = [site for site in list(ledger.sites.values()) if site.first_end]
        activities = [_activity(site, table, call_names) for site in sites]
        samples = [Sample(*raw[:3], table.stack(raw[3]), *raw[4:]) for raw in ledger.samples]
        feeding = [(table.stack(raw), looks) for raw, looks in self.sampler.feeding.items()]
        switch = eager_switch({code.co_filename for code in list(self.reader.codes.values())})
        calls, variables = self.summaries.written_up(sites) if self.summaries else ([], [])
        called = (site.definition for site in sorted(sites, key=lambda site: -site.seconds))
        lines = [switch, *_telling_lines(activities, samples, table), *called]
        return Journal(
            end=end,
            stopped=stopped,
            frames=table.frames,
            activities=activities,
            samples=samples,
            feeding=feeding,
            calls=calls,
            variables=variables,
            eager_switch=switch,
            excerpts=excerpts(places_of(lines)),
        )

    def _driving_s(self, ledger: Ledger) -> float:
        """The main thread counts double, since a thread that loads its data runs ops too."""
        eager_s = sum(sample[1] for sample in ledger.samples if sample[2] == "eager")
        return (sum(ledger.totals) + eager_s) * (2 if ledger is self._main else 1)


def _activity(site: Site, table: FrameTable, call_names: Mapping[Any, str]) -> Activity:
    assert site.first_end
    last = [Event(*event) for event in list(site.last)]
    return Activity(
        kind=site.kind,
        name=site.name,
        stack=table.stack(site.stack),
        count=round(site.count),
        seconds=site.seconds,
        first=site.first,
        last=last,
        first_end=site.first_end,
        last_end=Mark(max(last[-1].end, site.seen_until), site.totals_at_last),
        call=call_names.get(site.call_key),
        is_session=site.is_session,
        compiled=site.compiled,
        traces=site.traces,
        pipeline=site.pipeline,
    )


def _telling_lines(
    activities: list[Activity], samples: list[Sample], table: FrameTable
) -> Iterator[Source | None]:
    """The lines that an answer may name, those that matter most first."""
    weighed = [(a.seconds, a.stack) for a in activities]
    weighed += [(sample.seconds, sample.stack) for sample in samples if sample.kind != "setup"]
    seconds: dict[int, float] = {}
    for spent, stack in weighed:
        for place in stack:
            seconds[place] = seconds.get(place, 0.0) + spent
    for activity in sorted(activities, key=lambda activity: -activity.seconds)[:3]:
        if traces := activity.traces:
            yield from (traces.made_at, traces.unrolled.loop.header if traces.unrolled else None)
            yield traces.added_at
        if activity.pipeline:
            yield from (stage.source for stage in activity.pipeline.stages)
    yield from (table.frames[place].source for place in sorted(seconds, key=lambda p: -seconds[p]))
