"""Times several settings side by side, with no instrument, in short shuffled rounds."""

import contextlib
import gc
import os
import random
import time
from collections.abc import Iterator
from pathlib import Path

from loopbench.protocol.evidence import Times
from loopbench.protocol.jobs import Prints, TimingJob
from loopbench.worker.load import LoadMeter
from loopbench.worker.program.programs import LoadedProgram, ProgramCopy

MOST_ROUNDS = 1000
_COLD_S = 0.001  # a shorter call is slowed by the caches that another arm has left
_WARM_CALLS = 120  # TensorFlow runs a cheap op inline only after about 100 executions
_WARM_S = 0.02


def run(program: LoadedProgram, job: TimingJob, folder: Path) -> Times:
    prints: Prints = "keep" if job.keep_prints else "drop"
    shuffle = random.Random(f"{program.recipe.setup.seed} {folder.name}").shuffle
    arms = list(job.arms.items())
    shuffle(arms)  # the order of building affects memory layout, and so speed
    length = job.shortened.iterations if job.shortened else None
    copies = {
        name: program.copy(
            program.loop_settings(arm) if isinstance(arm, int) else arm, prints, length
        )
        for name, arm in arms
    }
    times: dict[str, list[list[int]]] = {name: [] for name in copies}
    cpu = dict.fromkeys(copies, 0)
    with _silenced():
        quickest = min([_warm_up(copy, job.call_s) for copy in copies.values()])
        calls = 2 if quickest < _COLD_S else 1
        gc.collect()
        gc.freeze()
        meter, names = LoadMeter(), list(copies)
        deadline = time.perf_counter() + job.seconds
        for _ in range(MOST_ROUNDS):
            shuffle(names)
            for name in names:
                before = time.process_time_ns()
                taken = _turn(copies[name], calls, bool(program.state))
                cpu[name] += (time.process_time_ns() - before) * taken[-1] // sum(taken)
                # Only the last call counts. Short rounds spread any drift evenly over the arms.
                times[name].append(taken[-1:])
            if time.perf_counter() > deadline:
                break
    return Times(nanoseconds=times, cpu_nanoseconds=cpu, load=meter.read(), shortened=job.shortened)


def _turn(copy: ProgramCopy, calls: int, resets: bool) -> list[int]:
    call, clock, taken = copy.call, time.perf_counter_ns, []
    for _ in range(calls):
        if resets:
            copy.reset()
        start = clock()
        call()
        taken.append(clock() - start)
    return taken


def _warm_up(copy: ProgramCopy, call_s: float) -> float:
    """The seconds that a call takes, roughly. The first call also builds, so it says little."""
    taken = _turn(copy, 1, True)
    while call_s < _WARM_S and len(taken) < _WARM_CALLS and sum(taken[1:]) < _WARM_S * 1e9:
        taken += _turn(copy, 1, True)
    return min(taken) / 1e9


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Prints still cost their time, but fill no disk."""
    kept = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    for descriptor in kept:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    try:
        yield
    finally:
        for descriptor, original in kept.items():
            os.dup2(original, descriptor)
