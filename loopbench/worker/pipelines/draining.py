"""Drains a pipeline several times, and gathers what `pipelines.disorder` needs to judge it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from loopbench.errors import InputError
from loopbench.protocol.evidence import Drained, Reading, Reference, Traits
from loopbench.protocol.jobs import DrainJob
from loopbench.worker.pipelines.reference import NoReference, take_reference
from loopbench.worker.pipelines.samples import Recorder
from loopbench.worker.pipelines.streams import EagerFeed, Feed, GraphFeed
from loopbench.worker.program.programs import PipelineProgram, Program

_HELD_BYTES = 256 << 20


def drain(
    build: Callable[[], tuple[Any, tf.Graph | None]], drains: int, max_batches: int, threads: int
) -> Drained:
    """Raw evidence of `drains` passes, each over a fresh build and of `max_batches` at most.

    An error in the pipeline, or in one of its threads, is raised as itself.
    """

    def fresh() -> Feed:
        outputs, graph = build()
        return EagerFeed(outputs) if graph is None else GraphFeed(outputs, graph, threads)

    source = fresh()
    traits = source.traits()
    recorder = Recorder(traits)
    readings = [_read(source, recorder, max_batches)]
    del source  # it may hold a copy of all the data
    readings += [_read(fresh(), recorder, max_batches) for _ in range(drains - 1)]
    references: list[Reference] = []
    unknown = None
    try:
        readings, references = _with_references(fresh, traits, recorder, readings, max_batches)
    except NoReference as reason:
        unknown = str(reason)
    notes = list(dict.fromkeys(recorder.notes))
    return Drained(
        traits=traits, drains=readings, references=references, unknown=unknown, notes=notes
    )


def _with_references(
    fresh: Callable[[], Feed],
    traits: Traits,
    recorder: Recorder,
    readings: list[Reading],
    max_batches: int,
) -> tuple[list[Reading], list[Reference]]:
    """A reference counts only once a second reading has confirmed it."""
    source = fresh()
    reference = take_reference(source, traits, recorder, readings)
    if any(reading.agrees_with(reference.readings[0]) for reading in readings):
        return readings, [reference]
    if reference.agrees_with(take_reference(fresh(), traits, recorder, readings, search=False)):
        return readings, [reference]
    if not reference.agrees_with(take_reference(source, traits, recorder, readings, search=False)):
        raise NoReference(
            "two sequential drains differed, as with random augmentation or a shuffle in Python"
        )
    # Each build makes its own data, so a drain can be compared only with its own build.
    again, references = [], []
    for _ in readings:
        source = fresh()
        again.append(_read(source, recorder, max_batches))
        references.append(take_reference(source, traits, recorder, again[-1:]))
    recorder.notes.append(
        "The program makes different data each time it is called, before the pipeline sees it."
    )
    return again, references


def _read(source: Feed, recorder: Recorder, max_batches: int) -> Reading:
    """Holds batches and digests them afterwards: a slow reader would change order and rate."""
    reading = Reading(ended=True)
    held, held_bytes = [], 0
    with source.open() as stream:
        start = time.perf_counter()
        for count, batch in enumerate(stream):
            if count == max_batches:  # one more than asked for, to tell an end from a stop
                reading.ended = False
                break
            reading.seconds = time.perf_counter() - start
            held.append(batch)
            for part in batch:
                held_bytes += sum(map(len, part.flat)) if part.dtype == object else part.nbytes
            if held_bytes > _HELD_BYTES:
                recorder.notes.append("The rate includes the time taken to digest large batches.")
                while held:
                    recorder.add(reading, held.pop(0))
    for batch in held:
        recorder.add(reading, batch)
    return reading


def run(program: Program, job: DrainJob, folder: Path) -> Drained:
    setup = program.recipe.setup
    if not isinstance(program, PipelineProgram):
        raise InputError(
            f"{setup.program} returns batches for some params and not for these. "
            "Put them in an experiment of their own."
        )
    return drain(program.rebuild, job.drains, job.max_batches, setup.threads)
