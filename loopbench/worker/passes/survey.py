"""The first look at a program: what it holds, and one iteration at a time, what it executes.

It runs with every window at 1 and one thread, so each op of the trace belongs to a known iteration
of every loop around it, and the ops' times and printed records follow one another.
"""

import hashlib
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from loopbench.comparing import are_identical
from loopbench.graph.lengths import looping_s
from loopbench.protocol.evidence import (
    BuiltOp,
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
from loopbench.protocol.files import EXECUTED_GRAPH_FILE
from loopbench.protocol.jobs import ListJob, SurveyJob
from loopbench.stats.timings import is_busy
from loopbench.worker.graphdef import executed
from loopbench.worker.graphdef.node_reader import NodeReader
from loopbench.worker.passes.first_call import FirstCall, first_call
from loopbench.worker.passes.probes.callbacks import profile_callbacks
from loopbench.worker.passes.probes.eager_ops import EagerWatch
from loopbench.worker.passes.probes.meters import LoadMeter, captured, clocked
from loopbench.worker.passes.probes.tracing import trace
from loopbench.worker.program.programs import Copy, PipelineProgram, Program
from loopbench.worker.saved.programs import EagerLoop, Replayed
from loopbench.worker.sources import is_installed

_LONGEST_CONTROLLED_S = 2.0
_LONGEST_CONTROLLED_CUT_S = 0.3  # its four whole calls would outlast the rest of the survey
_TRACING_S = 2.5  # after which no further trace is begun
_RETRACING_S = 1.0  # the same, for the extra traces of a busy machine


def run(program: Program, job: SurveyJob, folder: Path) -> Survey:
    if isinstance(program, PipelineProgram):
        return Survey(
            execution=PipelineRun(), modules=_own_modules(), excerpts=program.excerpts([], [])
        )
    if isinstance(program, EagerLoop):
        eager = EagerRun(loop=program.call.source, hidden_loop=False)
        return Survey(execution=eager, call_s=program.call.seconds / max(1, program.call.count))
    catalogue, swept = program.catalogue, program.swept
    loops = catalogue.built_loops() if catalogue else []
    first = first_call(program, job, folder)
    copy = first.copy
    result, call_s = program.describe(program.arrays(first.value)), first.clocks.wall_s
    execution: GraphRun | EagerRun | XlaRun
    if program.compiled_at:
        execution = XlaRun(asked_at=program.compiled_at)
    elif catalogue:
        execution = _graph_run(program, job, first)
        call_s = min(one.wall_s for one in execution.traces)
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
        modules={} if isinstance(program, Replayed) else _own_modules(),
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


def listing(program: Program, job: ListJob, folder: Path) -> Listed:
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


def _graph_run(program: Program, job: SurveyJob, first: FirstCall) -> GraphRun:
    assert program.catalogue
    copy = first.copy
    reader = NodeReader(program.definition.library.function, program.origins)
    graph = executed.loop_graph(first.partitions, program.catalogue, reader, copy.captured())
    meter = LoadMeter()
    traces = [first.trace] if first.trace else _traces(copy, first.ops, job.traces, meter)
    if first.trace and job.first_call_only:
        return GraphRun(graph=graph, traces=traces, first_call_only=True)
    call_s = min(one.wall_s for one in traces)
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


def _eager_run(program: Program, copy: Copy) -> EagerRun:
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


def _traces(copy: Copy, ops: set[str], usual: int, meter: LoadMeter) -> list[Trace | TooLong]:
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


def _unprofiled(copy: Copy) -> Clocks:
    """The clocks of a typical call without the profiler, which shows what the profiler costs."""
    calls: list[Clocks] = []
    while len(calls) < 150 and sum(call.wall_s for call in calls) < 0.1:
        copy.reset()
        calls.append(clocked(copy.call))
    return sorted(calls, key=lambda call: call.wall_s)[(len(calls) - 1) // 2]


def _callbacks(copy: Copy, partitions: list[Any]) -> dict[str, CallbackUse]:
    def call() -> None:
        copy.reset()
        copy.call()

    profiles = profile_callbacks(call)
    nodes = (node for partition in partitions for node in partition.node if "token" in node.attr)
    tokens = {node.name: node.attr["token"].s.decode() for node in nodes}
    return {name: profiles[token] for name, token in tokens.items() if token in profiles}


def _control(program: Program, call_s: float) -> Control:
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
