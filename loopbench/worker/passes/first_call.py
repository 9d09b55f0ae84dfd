"""A survey's first call: of a copy with every window at 1, shortened if the program bears that."""

import contextlib
from dataclasses import replace
from pathlib import Path

import tensorflow as tf

from loopbench.graph.effects import OpEffect, listed_effect
from loopbench.graph.lengths import can_trace, is_slow
from loopbench.protocol.extent import Cut
from loopbench.protocol.files import STDERR_FILE
from loopbench.protocol.jobs import SurveyJob
from loopbench.worker.failures import describe
from loopbench.worker.graphdef.conditions import ENDLESS
from loopbench.worker.passes.probes.meters import LoadMeter, captured, clocked
from loopbench.worker.passes.probes.tracing import trace
from loopbench.worker.program.programs import Copy, Program


class FirstCall:
    """Makes a copy's first call, which is the one that shows the executed graph."""

    def __init__(self, copy: Copy, folder: Path, traced: bool, cut: Cut | None) -> None:
        self.copy, self.cut = copy, cut
        self.ops: set[str] = set()
        copy.reset()

        def call() -> None:
            self.value, self.partitions = captured(copy.first_call) if traced else copy.first_call()
            self.ops.update(node.name for graph in self.partitions for node in graph.node)

        before = (folder / STDERR_FILE).stat().st_size
        meter = LoadMeter()
        self.trace = trace(call, self.ops) if traced else None
        self.clocks = self.trace or clocked(call)
        self.load = meter.read()
        self.printed_bytes = (folder / STDERR_FILE).stat().st_size - before


def first_call(program: Program, job: SurveyJob, folder: Path) -> FirstCall:
    """What follows a loop may not bear its ending early. The whole call is then traced if it can
    be, and else the shortened one as far as it gets."""
    catalogue, extent = program.catalogue, job.extent
    loops = catalogue.loops.values() if catalogue else ()
    serial = {loop.name: 1 for loop in loops if not loop.compiled}

    def attempt(iterations: int | None) -> FirstCall:
        slow = bool(extent and is_slow(extent, iterations))
        traced = (job.first_call_only or slow) and bool(catalogue) and not program.compiled_at
        copy = program.copy(serial, "capture", iterations)
        return FirstCall(copy, folder, traced, Cut(iterations) if iterations else None)

    if not (catalogue and extent and job.iterations):
        return attempt(job.iterations)
    # It might wait for ever for what the missing iterations would have put in the queue.
    effects = {listed_effect(site.node.op) for site in catalogue.sites.values()}
    if {OpEffect("write", "queue"), OpEffect("take", "queue")} <= effects and can_trace(extent):
        return attempt(None)
    try:
        return attempt(job.iterations)
    except tf.errors.OpError as error:
        cut = Cut(job.iterations, describe(error))
    (folder / STDERR_FILE).write_bytes(b"")
    if can_trace(extent) and not is_slow(extent):
        return attempt(None)
    # Only a call that ends hands out its graph, and that does not depend on the limit.
    whole = program.copy(serial, "capture", ENDLESS)
    whole.reset()
    shown = whole.first_call()
    (folder / STDERR_FILE).write_bytes(b"")
    copy = program.copy(serial, "capture", cut.iterations)

    def call() -> None:
        with contextlib.suppress(tf.errors.OpError):
            copy.call()

    return FirstCall(replace(copy, call=call, first_call=lambda: shown), folder, False, cut)
