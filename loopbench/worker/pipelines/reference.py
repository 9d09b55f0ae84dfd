"""Learns a pipeline's source order and true pairs, from a drain of its sequential copy."""

import math
import time
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace

import tensorflow as tf

from loopbench.errors import ProgramError
from loopbench.protocol.pipeline import PipelineReading, Reference, Traits, Unreferenced
from loopbench.worker.pipelines.samples import SampleNumbering
from loopbench.worker.pipelines.streams import Feed, PipelineChange

_SEARCH_S = 2.0  # how long to read on, for samples that a shuffle fetched from far ahead
FAILURES = (tf.errors.OpError, ValueError, ProgramError)


class NoReference(Exception):
    """Source positions cannot be known."""

    def __init__(self, reason: Unreferenced) -> None:
        self.reason = reason


def take_reference(
    source: Feed,
    traits: Traits,
    numbering: SampleNumbering,
    drains: list[PipelineReading],
    search: bool = True,
    frozen: bool = False,
    until: float = math.inf,
) -> Reference:
    """Reads past the length of `drains`; with `search`, on until all their samples are found.
    It stops early once the monotonic clock passes `until`."""
    stages = traits.stages or []
    if any(stage.kind == "shared_producer" for stage in stages):
        raise NoReference(Unreferenced("shared_producer"))
    wanted = _WantedSamples(drains, traits, search)
    longest = max(len(drain.batches) for drain in drains)
    # Later ops may insist on full batches; then do without the last one.
    for keep_remainder in (True, False) if traits.drops_remainder else (False,):
        readings: list[PipelineReading] = []
        chosen = (
            n for n, stage in enumerate(stages) if keep_remainder or stage.kind != "last_batch"
        )
        change = PipelineChange(frozenset(chosen), frozen, patience_s=patience_s(drains))
        try:
            for producer in range(traits.producers):
                reading = _read(
                    source, replace(change, producer=producer), numbering, wanted, longest, until
                )
                if not any(_same_data(reading, earlier) for earlier in readings):
                    readings.append(reading)
        except FAILURES as error:
            failure = error
        else:
            return Reference(readings, complete=keep_remainder or not traits.drops_remainder)
    raise NoReference(Unreferenced("copy_failed", type(failure).__name__))


def patience_s(drains: list[PipelineReading]) -> float:
    """How long a copy's queue may take over one batch, before it is taken to be stuck."""
    return 10 + 10 * max(drain.seconds for drain in drains)


def _same_data(reading: PipelineReading, other: PipelineReading) -> bool:
    return (
        reading.columns == other.columns
        if reading.ended or other.ended
        else reading.agrees_with(other)
    )


class _WantedSamples:
    """What the drains delivered, and a reference should therefore read on to find."""

    def __init__(self, drains: list[PipelineReading], traits: Traits, search: bool) -> None:
        self.search, self._by_tensor = search, traits.can_mismatch
        self.endless = not all(drain.ended for drain in drains)
        self.counts: Counter[Hashable] = Counter()
        for drain in drains if self.endless else ():
            self.counts |= Counter(self.keys(drain.columns))

    def keys(self, columns: list[list[int]]) -> Iterable[Hashable]:
        """Tensors that came apart are never found together, so each is looked for by itself."""
        if self._by_tensor:
            return ((n, value) for n, column in enumerate(columns) for value in column)
        return zip(*columns, strict=True)


def _read(
    source: Feed,
    change: PipelineChange,
    numbering: SampleNumbering,
    wanted: _WantedSamples,
    longest: int,
    until: float,
) -> PipelineReading:
    left, missing = wanted.counts.copy(), wanted.counts.total()
    reading = PipelineReading()
    with source.open(change) as stream:
        for batch in stream:
            numbering.add(reading, batch)
            latest = [column[len(column) - reading.batches[-1] :] for column in reading.columns]
            for key in wanted.keys(latest) if missing else ():
                if left[key] > 0:
                    left[key] -= 1
                    missing -= 1
            # Twice as far as the drains went, since each full batch may bring a short one.
            if len(reading.batches) > 2 * longest + 1:
                until = min(until, time.monotonic() + _SEARCH_S)
                if not wanted.search or (wanted.endless and not missing):
                    return reading
            if time.monotonic() > until:
                return reading
    reading.ended = True
    return reading
