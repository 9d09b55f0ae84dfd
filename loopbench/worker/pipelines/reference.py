"""Learns a pipeline's source order and true pairs, from a drain of its sequential copy."""

import time
from collections import Counter
from dataclasses import replace

import tensorflow as tf

from loopbench.errors import ProgramError
from loopbench.protocol.pipeline import Reading, Reference, Traits
from loopbench.worker.pipelines.samples import Recorder
from loopbench.worker.pipelines.streams import Change, Feed

_SEARCH_S = 2.0  # how long to read on, for samples that a shuffle fetched from far ahead
FAILURES = (tf.errors.OpError, ValueError, ProgramError)


class NoReference(Exception):
    """Source positions cannot be known. The message is the reason, as a clause."""


def take_reference(
    source: Feed,
    traits: Traits,
    recorder: Recorder,
    drains: list[Reading],
    search: bool = True,
    frozen: bool = False,
) -> Reference:
    """Reads past the length of `drains`; with `search`, on until all their samples are found."""
    stages = traits.stages or []
    if any(stage.kind == "shared_producer" for stage in stages):
        raise NoReference(
            "several queues take turns at one producer, so each gets only some of its samples"
        )
    # Later ops may insist on full batches; then do without the last one.
    for keep_remainder in (True, False) if traits.drops_remainder else (False,):
        readings: list[Reading] = []
        chosen = (n for n, one in enumerate(stages) if keep_remainder or one.kind != "last_batch")
        change = Change(frozenset(chosen), frozen, patience_s=patience_s(drains))
        try:
            for producer in range(traits.producers):
                reading = _read(
                    source, replace(change, producer=producer), recorder, drains, search
                )
                if not any(_same_data(reading, earlier) for earlier in readings):
                    readings.append(reading)
        except FAILURES as error:
            failure = error
        else:
            return Reference(readings, complete=keep_remainder or not traits.drops_remainder)
    raise NoReference(f"its sequential copy failed with {type(failure).__name__}")


def patience_s(drains: list[Reading]) -> float:
    """How long a copy's queue may take over one batch, before it is taken to be stuck."""
    return 10 + 10 * max(drain.seconds for drain in drains)


def _same_data(one: Reading, other: Reading) -> bool:
    return one.columns == other.columns if one.ended or other.ended else one.agrees_with(other)


def _read(
    source: Feed,
    change: Change,
    recorder: Recorder,
    drains: list[Reading],
    search: bool,
) -> Reading:
    longest = max(len(drain.batches) for drain in drains)
    endless = not all(drain.ended for drain in drains)
    wanted: Counter[tuple[int, int]] = Counter()
    for drain in drains if endless else ():
        wanted |= Counter((i, value) for i, column in enumerate(drain.columns) for value in column)
    missing = wanted.total()
    reading, deadline = Reading(), float("inf")
    with source.open(change) as stream:
        for batch in stream:
            recorder.add(reading, batch)
            for i, column in enumerate(reading.columns if missing else ()):
                for value in column[len(column) - reading.batches[-1] :]:
                    if wanted[i, value] > 0:
                        wanted[i, value] -= 1
                        missing -= 1
            # Twice as far as the drains went, since each full batch may bring a short one.
            if len(reading.batches) > 2 * longest + 1:
                deadline = min(deadline, time.monotonic() + _SEARCH_S)
                if not search or (endless and not missing) or time.monotonic() > deadline:
                    return reading
    reading.ended = True
    return reading
