"""The books of one thread: its clock, what it did and how long that took."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from loopbench.protocol.journal import (
    TIMED,
    Compiled,
    Event,
    Mark,
    MarkerKind,
    PartKind,
    Pipeline,
    TimedKind,
    Traces,
)
from loopbench.protocol.loop_graph import Source
from loopbench.worker.journal.stacks import RawStack

_MOST_SITES = 256  # of each kind; further places share one site, which has no line
_FIRST_EVENTS = 4
_LAST_EVENTS = 32
_MOST_SAMPLES = 2048
_TOTAL_OF: dict[str, int] = {kind: place for place, kind in enumerate(TIMED)}

RawSample = tuple[float, float, PartKind, RawStack, bool]  # as a Sample


@dataclass(slots=True, eq=False)
class Site:
    """An Activity while the program runs."""

    kind: TimedKind | MarkerKind
    name: str
    stack: RawStack
    count: float = 0
    seconds: float = 0.0
    first: list[Event] = field(default_factory=list)
    last: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_LAST_EVENTS))
    first_end: Mark | None = None
    totals_at_last: tuple[float, ...] = ()
    seen_until: float = 0.0  # for an op that went on after it was last watched
    is_session: bool = False
    compiled: Compiled = "nothing"
    call_key: Any = None  # of the first graph call that it made
    definition: Source | None = None  # of the function that it called first
    warm_s: float | None = None  # its latest call that built nothing
    traces: Traces | None = None
    pipeline: Pipeline | None = None


class Ledger:
    def __init__(self, began: float) -> None:
        self._origin = began  # moves on by the length of loopbench's own work
        self.inside: Site | None = None  # the timed activity that is under way; it takes all
        self.is_away = False  # loopbench is doing work of its own
        self.keras_run = ""  # one line of `fit` also runs `evaluate`, which has sites of its own
        self.totals = [0.0] * len(TIMED)
        self.sites: dict[tuple[Any, ...], Site] = {}
        self._counts = Counter[str]()
        self.samples: list[RawSample] = []
        self.sampled = (0.0, 0.0)  # the clock at the last sample, and the timed total then

    def now(self) -> float:
        return time.perf_counter() - self._origin

    def mark(self) -> Mark:
        return Mark(self.now(), tuple(self.totals))

    def leave_out(self, seconds: float) -> None:
        self._origin += seconds

    def site(
        self, kind: TimedKind | MarkerKind, name: str, stack: RawStack, depth: int = 0
    ) -> Site:
        """`depth` tells apart the ops that one line of the user's runs."""
        key: tuple[Any, ...] = (kind, name, stack, depth, self.keras_run)
        if (site := self.sites.get(key)) is None:
            if self._counts[kind] >= _MOST_SITES:
                key, name, stack = (kind,), "", ()
            self._counts[kind] += 1
            site = self.sites.setdefault(key, Site(kind, name, stack))
        return site

    def book(self, site: Site, start: float, seconds: float) -> None:
        """This runs for every event, so it must be quick."""
        if (place := _TOTAL_OF.get(site.kind)) is not None:
            self.totals[place] += seconds
        site.count += 1
        site.seconds += seconds
        site.last.append((start, seconds))
        site.totals_at_last = tuple(self.totals)
        if len(site.first) < _FIRST_EVENTS:
            site.first.append(Event(start, seconds))
            site.first_end = site.first_end or Mark(start + seconds, site.totals_at_last)

    def add_sample(self, sample: RawSample) -> None:
        samples = self.samples
        if samples and sample[2] == "setup" and samples[-1][2:] == sample[2:]:
            sample = (sample[0], sample[1] + samples.pop()[1], *sample[2:])
        samples.append(sample)
        if len(samples) >= _MOST_SAMPLES:
            self._thin()

    def _thin(self) -> None:
        """Merges neighbours that are light, so that the samples stay evenly spread in time."""
        light_s = 4 * sum(sample[1] for sample in self.samples) / _MOST_SAMPLES
        kept: list[RawSample] = []
        for sample in self.samples:
            if kept and kept[-1][1] + sample[1] <= light_s:
                kept[-1] = (kept[-1][0], kept[-1][1] + sample[1], *kept[-1][2:])
            else:
                kept.append(sample)
        self.samples = kept
