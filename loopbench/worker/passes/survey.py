"""The first look at a program: what it holds, and what it executes.

It runs on one thread, with parallel_iterations at 1 in every loop. Each op of the trace then
belongs to a known iteration of every loop around it, and no two ops or printed records overlap.
"""

import contextlib
import hashlib
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.comparing import are_identical
from loopbench.graph.effects import OpEffect, listed_effect
from loopbench.graph.lengths import can_trace, is_slow, looping_s
from loopbench.protocol.evidence import (
    BuiltOp,
    BuiltPrints,
    CallbackUse,
    Clocks,
    Control,
    EagerRun,
    GraphRun,
    Listed,
    PipelineRun,
    Survey,
    TooLong,
    Trace,
    XlaRun,
)
from loopbench.protocol.extent import Cut
from loopbench.protocol.files import EXECUTED_GRAPH_FILE, STDERR_FILE
from loopbench.protocol.jobs import ListJob, SurveyJob
from loopbench.protocol.loop_graph import LoopGraph
from loopbench.stats.timings import is_busy
from loopbench.worker.failures import describe
from loopbench.worker.graphdef import executed
from loopbench.worker.graphdef.built_prints import built_prints
from loopbench.worker.graphdef.conditions import ENDLESS
from loopbench.worker.graphdef.node_reader import NodeReader
from loopbench.worker.load import LoadMeter
from loopbench.worker.passes.probes.callbacks import profile_callbacks
from loopbench.worker.passes.probes.eager_ops import EagerWatch
from loopbench.worker.passes.probes.meters import captured, clocked
from loopbench.worker.passes.probes.tracing import trace
from loopbench.worker.program.programs import LoadedProgram, PipelineProgram, ProgramCopy
from loopbench.worker.saved.programs import EagerLoop, ReplayedProgram
from loopbench.worker.sources import is_installed

_LONGEST_CONTROLLED_S = 2.0
_LONGEST_CONTROLLED_CUT_S = 0.3  # a control's four whole calls would outlast the survey
_TRACING_S = 2.5  # after which no further trace is begun
_RETRACING_S = 1.0  # the same, for the extra traces of a busy machine


class FirstCall:
    """Makes a copy's first call, which is the one that shows the executed graph."""

    def __init__(self, copy: ProgramCopy, folder: Path, traced: bool, cut: Cut | None) -> None:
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


def run(program: LoadedProgram, job: SurveyJob, folder: Path) -> Survey:
    if isinstance(program, PipelineProgram):
        return Survey(
            execution=PipelineRun(),
            modules=_own_modules(),
            excerpts=program.excerpts([], []),
            defined_at=program.defined_at,
        )
    if isinstance(program, EagerLoop):
        eager = EagerRun(loop=program.call.source, hidden_loop=False)
        return Survey(execution=eager, call_s=program.call.seconds / max(1, program.call.count))
    catalogue, swept = program.catalogue, program.swept
    loops = catalogue.built_loops() if catalogue else []
    first = _first_call(program, job, folder)
    copy = first.copy
    result, call_s = program.describe(program.arrays(first.value)), first.clocks.wall_s
    execution: GraphRun | EagerRun | XlaRun
    if program.compiled_at:
        execution = XlaRun(asked_at=program.compiled_at, ops=_compiled_ops(program))
    elif catalogue:
        execution = _graph_run(program, job, first)
        call_s = min(traced.wall_s for traced in execution.traces)
        if job.keep_graph and first.partitions:
            (folder / EXECUTED_GRAPH_FILE).write_bytes(first.partitions[0].SerializeToString())
    else:
        execution = _eager_run(program, copy)
    prints = catalogue.prints if catalogue else ()
    nodes = execution.graph.nodes.values() if isinstance(execution, GraphRun) else ()
    return Survey(
        execution=execution,
        loops=loops,
        swept=swept,
        state=sorted(program.state),
        messages=[site.added_message + site.own_message for site in prints],
        built_prints=built_prints(catalogue, nodes) if catalogue else BuiltPrints(),
        modules={} if isinstance(program, ReplayedProgram) else _own_modules(),
        excerpts=program.excerpts([n.source for n in loops], [n.source for n in nodes if n.loop]),
        call_s=call_s,
        printed_bytes=first.printed_bytes,
        result=result,
        extent=job.extent,
        cut=first.cut,
        defined_at=program.defined_at,
        own_threads=program.recipe.own_pools.get("inter"),
        own_intra_threads=program.recipe.own_pools.get("intra"),
    )


def listing(program: LoadedProgram, job: ListJob, folder: Path) -> Listed:
    catalogue = program.catalogue
    return Listed(
        loops=catalogue.built_loops() if catalogue else [],
        ops=[
            BuiltOp(
                name=site.path,
                op=site.node.op,
                loop=site.loop,
                source=site.source,
                variables=site.variables,
            )
            for site in (catalogue.sites.values() if catalogue else ())
        ],
        variables=program.trainable_variables(),
    )


def _graph_run(program: LoadedProgram, job: SurveyJob, first: FirstCall) -> GraphRun:
    assert program.catalogue
    copy = first.copy
    reader = NodeReader(program.definition, program.origins)
    graph = executed.loop_graph(first.partitions, program.catalogue, reader, copy.captured())
    meter = LoadMeter()
    traces = [first.trace] if first.trace else _traces(copy, first.ops, job.traces, meter)
    if first.trace and job.first_call_only:
        return GraphRun(graph=graph, traces=traces, first_call_only=True)
    call_s = min(traced.wall_s for traced in traces)
    whole_s = max(call_s, looping_s(job.extent)) if job.extent else call_s
    controlled = job.control and whole_s < (
        _LONGEST_CONTROLLED_CUT_S if first.cut else _LONGEST_CONTROLLED_S
    )
    short, calls_python = call_s < _LONGEST_CONTROLLED_S, "python" in program.state
    return GraphRun(
        graph=graph,
        traces=traces,
        first_call_only=bool(first.trace),
        unprofiled=_unprofiled(copy) if job.measure_costs and short else None,
        callbacks=_callbacks(copy, first.partitions) if job.measure_costs and calls_python else {},
        load=(first.load if first.trace else meter.read()),
        control=_control(program, whole_s) if controlled else None,
    )


def _compiled_ops(program: LoadedProgram) -> LoopGraph:
    """XLA shows no executed graph, so these are the call and its arguments, with no edges."""
    reader = NodeReader(program.definition, program.origins)
    needed = enumerate(program.needed_ops(reader))
    nodes = (replace(node, name=f"{node.op}_{number}", inputs=()) for number, node in needed)
    return reader.graph({node.name: node for node in nodes})


def _eager_run(program: LoadedProgram, copy: ProgramCopy) -> EagerRun:
    copy.reset()
    watch = EagerWatch(program.recipe.file)
    traced = trace(lambda: watch.call(lambda: captured(copy.call)), ())
    return EagerRun(
        loop=watch.loop,
        hidden_loop=isinstance(traced, Trace) and traced.looped,
        too_long=traced if isinstance(traced, TooLong) else None,
        ops=watch.graph(),
    )


def _own_modules() -> dict[str, str]:
    """Digests of the files beside the program that it imported, to tell later if they changed."""
    files = (
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    )
    root = str(Path.cwd())
    own = (
        Path(f) for f in files if isinstance(f, str) and f.startswith(root) and not is_installed(f)
    )
    return {
        file.relative_to(root).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in own
        if file.is_relative_to(root)
    }


def _traces(
    copy: ProgramCopy, ops: set[str], usual: int, meter: LoadMeter
) -> list[Trace | TooLong]:
    traces: list[Trace | TooLong] = []

    def wants_another() -> bool:
        load = meter.read()
        if len(traces) < usual:
            return load.wall_s < _TRACING_S
        # On a busy machine, some op of a long trace is pre-empted in each of the usual few.
        return len(traces) < 2 * usual - 1 and load.wall_s < _RETRACING_S and is_busy([load])

    while wants_another():
        copy.reset()
        traces.append(trace(lambda: captured(copy.call), ops, warm=True))
        if isinstance(traces[-1], TooLong):
            break
    return traces


def _unprofiled(copy: ProgramCopy) -> Clocks:
    """The clocks of a typical call without the profiler, which shows what the profiler costs."""
    calls: list[Clocks] = []
    while len(calls) < 150 and sum(call.wall_s for call in calls) < 0.1:
        copy.reset()
        calls.append(clocked(copy.call))
    return sorted(calls, key=lambda call: call.wall_s)[(len(calls) - 1) // 2]


def _callbacks(copy: ProgramCopy, partitions: list[Any]) -> dict[str, CallbackUse]:
    def call() -> None:
        copy.reset()
        copy.call()

    profiles = profile_callbacks(call)
    nodes = (node for partition in partitions for node in partition.node if "token" in node.attr)
    tokens = {node.name: node.attr["token"].s.decode() for node in nodes}
    return {name: profiles[token] for name, token in tokens.items() if token in profiles}


def _control(program: LoadedProgram, call_s: float) -> Control:
    """Calls the untouched program beside a copy, to see if copying changed its time or result."""
    copies = {"untouched": program.untouched(), "copy": program.copy({}, "keep")}
    fastest = dict.fromkeys(copies, np.inf)
    results = {}
    for _ in range(2 + min(8, int(0.03 / call_s))):
        for name, copy in copies.items():
            copy.reset()
            start = time.perf_counter()
            value = copy.call()
            fastest[name] = min(fastest[name], time.perf_counter() - start)
            results[name] = program.arrays(value)
    same = None if program.state else are_identical(results["copy"], results["untouched"])
    return Control(untouched_s=fastest["untouched"], copy_s=fastest["copy"], same_result=same)


def _first_call(program: LoadedProgram, job: SurveyJob, folder: Path) -> FirstCall:
    """Makes the first call of a serial copy, with its loops shortened if the job asks for that.

    The ops after a loop may fail if it ends early. The whole call is then traced if it is short
    enough. Otherwise the shortened call is traced as far as it gets.
    """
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
    # A shortened call could wait for ever for what the missing iterations would have queued.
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
    # TensorFlow gives the executed graph only for a call that ends. The graph is the same for any
    # limit, so it is taken from a call whose limit is never reached.
    whole = program.copy(serial, "capture", ENDLESS)
    whole.reset()
    shown = whole.first_call()
    (folder / STDERR_FILE).write_bytes(b"")
    copy = program.copy(serial, "capture", cut.iterations)

    def call() -> None:
        with contextlib.suppress(tf.errors.OpError):
            copy.call()

    return FirstCall(replace(copy, call=call, first_call=lambda: shown), folder, False, cut)
