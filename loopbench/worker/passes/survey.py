"""The first look at a program: what it holds, and one iteration at a time, what it executes.

It runs with every window at 1 and one thread, so each op of the trace belongs to a known iteration
of every loop around it, and the ops' times and printed records follow one another.
"""

import dataclasses
import functools
import hashlib
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from loopbench.protocol.jobs import EXECUTED_GRAPH_FILE, STDERR_FILE, Job
from loopbench.protocol.loop_graph import CALLBACKS, Source
from loopbench.worker.probes.callbacks import profile_callbacks
from loopbench.worker.probes.meters import LoadMeter, captured
from loopbench.worker.probes.tracing import trace
from loopbench.worker.program import executed, fingerprints
from loopbench.worker.program.programs import Copy, PipelineProgram, Program
from loopbench.worker.program.sources import is_installed, jit_source, source_of

_LONGEST_CONTROLLED_S = 2.0
_TRACING_S = 2.5  # after which no further trace is begun


def run(program: Program, job: Job, folder: Path) -> dict[str, Any]:
    reply = _contents(program)
    if isinstance(program, PipelineProgram) or job.options.get("build_only"):
        return reply
    catalogue = program.catalogue
    loops = catalogue.loops.values() if catalogue else ()
    copy = program.copy({loop.name: 1 for loop in loops if not loop.compiled}, "capture")
    copy.reset()
    if catalogue and not program.compiled_at and job.options.get("first_call_only"):
        return reply | _first_call_traced(program, copy, folder)
    printed_before, start = (folder / STDERR_FILE).stat().st_size, time.perf_counter()
    value, partitions = copy.first_call()
    reply["call_s"] = time.perf_counter() - start
    reply["printed_bytes"] = (folder / STDERR_FILE).stat().st_size - printed_before
    reply["result"] = program.describe(program.arrays(value))
    if catalogue is None:
        return reply | _eager_loops(program, copy)
    if not partitions:
        return reply
    reply["graph"] = executed.loop_graph_json(partitions, catalogue)
    meter = LoadMeter()
    reply["traces"] = _traces(copy, partitions, job.options.get("traces", 1))
    reply["call_s"] = min(one["wall_s"] for one in reply["traces"])
    if job.options.get("untraced") and reply["call_s"] < _LONGEST_CONTROLLED_S:
        reply["untraced"] = _untraced(copy)
    if job.options.get("callbacks") and "python" in program.state:
        reply["callbacks"] = _callbacks(copy, partitions)
    reply["load"] = meter.read()
    if job.options.get("keep_graph"):
        _keep_graph(partitions[0], folder)
    if job.options.get("control") and reply["call_s"] < _LONGEST_CONTROLLED_S:
        reply["control"] = _control(program, reply["call_s"])
    return reply


def _first_call_traced(program: Program, copy: Copy, folder: Path) -> dict[str, Any]:
    """Only a first call is sure to find queues, streams and Python's objects as they started."""
    assert program.catalogue
    reply: dict[str, Any] = {"first_call_only": True}
    partitions: list[Any] = []
    ops: set[str] = set()

    def call() -> None:
        start = time.perf_counter()
        value, graphs = captured(copy.first_call)
        reply["call_s"] = time.perf_counter() - start
        reply["result"] = program.describe(program.arrays(value))
        partitions.extend(graphs)
        ops.update(node.name for graph in graphs for node in graph.node)

    reply["traces"] = [trace(call, ops)]
    _keep_graph(partitions[0], folder)
    return reply | {"graph": executed.loop_graph_json(partitions, program.catalogue)}


def _as_json(source: Source | None) -> dict[str, Any] | None:
    return dataclasses.asdict(source) if source else None


def _contents(program: Program) -> dict[str, Any]:
    catalogue = program.catalogue
    sites = list(catalogue.sites.values()) if catalogue else []
    listing = program.recipe.job.options.get("build_only")
    return {
        "mode": program.mode,
        "pipeline": isinstance(program, PipelineProgram),
        "compiled_at": _as_json(program.compiled_at),
        "swept": program.swept,
        "state": sorted(program.state),
        "loops": [
            {
                "name": loop.name,
                "parent": loop.parent,
                "parallel_iterations": loop.parallel_iterations,
                "compiled": loop.compiled,
                "compiled_at": _as_json(jit_source(loop.sites[0].op) if loop.compiled else None),
                "source": _as_json(loop.sites[0].source),
            }
            for loop in (catalogue.loops.values() if catalogue else ())
        ],
        "ops": [
            {
                "name": site.path,
                "op": site.op.type,
                "loop": site.loop,
                "source": _as_json(site.source),
            }
            for site in (sites if listing else ())
        ],
        "prints": [
            {"message": site.added_message + site.own_message, "source": _as_json(site.source)}
            for site in (catalogue.prints if catalogue else ())
        ],
        "variables": [
            {
                "name": v.name,
                "shape": None if v.shape.rank is None else v.shape.as_list(),
                "dtype": v.dtype.base_dtype.name,
            }
            for v in program.trainable_variables()
        ],
        "modules": _own_modules(),
    }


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


def _traces(copy: Copy, partitions: list[Any], most: int) -> list[dict[str, Any]]:
    ops = {node.name for partition in partitions for node in partition.node}
    traces: list[dict[str, Any]] = []
    deadline = time.perf_counter() + _TRACING_S
    while len(traces) < most and time.perf_counter() < deadline:
        copy.reset()
        clocks: dict[str, float] = {}
        traces.append(trace(functools.partial(_clocked, copy, clocks), ops, warm=True) | clocks)
        if "missing" in traces[-1]:
            break
    return traces


def _clocked(copy: Copy, clocks: dict[str, float]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    captured(copy.call)
    clocks.update(wall_s=time.perf_counter() - wall, cpu_s=time.process_time() - cpu)


def _untraced(copy: Copy) -> dict[str, float]:
    """The clocks of a typical call without the profiler, which shows what the profiler costs."""
    calls: list[tuple[float, float]] = []
    while len(calls) < 150 and sum(wall for wall, _ in calls) < 0.1:
        copy.reset()
        wall, cpu = time.perf_counter(), time.process_time()
        copy.call()
        calls.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = sorted(calls)[(len(calls) - 1) // 2]
    return {"wall_s": wall, "cpu_s": cpu}


def _callbacks(copy: Copy, partitions: list[Any]) -> dict[str, Any]:
    def call() -> None:
        copy.reset()
        copy.call()

    profiles = profile_callbacks(call)
    tokens = {
        n.name: n.attr["token"].s.decode() for p in partitions for n in p.node if n.op in CALLBACKS
    }
    return {name: profiles[token] for name, token in tokens.items() if token in profiles}


def _keep_graph(graph: Any, folder: Path) -> None:
    with (folder / EXECUTED_GRAPH_FILE).open("wb") as file:
        file.write(graph.SerializeToString())


def _control(program: Program, call_s: float) -> dict[str, Any]:
    """The untouched program beside an unchanged copy: did copying lose anything?"""
    copies = {"untouched": program.untouched(), "copy": program.copy({}, "keep")}
    fastest = dict.fromkeys(copies, np.inf)
    results = {}
    for _ in range(2 + min(8, int(0.03 / call_s))):
        for name, copy in copies.items():
            copy.reset()
            start = time.perf_counter()
            value = copy.call()
            fastest[name] = min(fastest[name], time.perf_counter() - start)
            results[name] = fingerprints.fingerprint(program.arrays(value))
    same = None if program.state else results["untouched"] == results["copy"]
    return {"untouched_s": fastest["untouched"], "copy_s": fastest["copy"], "same_result": same}


def _eager_loops(program: Program, copy: Copy) -> dict[str, Any]:
    """Where an eager program calls tf.while_loop, and whether a graph loop runs out of sight."""
    places: list[Source | None] = []

    def watch(frame: Any, event: str, _: Any) -> None:
        if event == "call" and frame.f_code.co_name == "while_loop" and not places:
            stack = []
            while frame:
                stack.append((frame.f_code.co_filename, frame.f_lineno))
                frame = frame.f_back
            places.append(source_of(reversed(stack), program.recipe.file))

    copy.reset()
    sys.setprofile(watch)
    try:
        traced = trace(functools.partial(captured, copy.call), ())
    finally:
        sys.setprofile(None)
    return {
        "eager_loop": _as_json(places[0]) if places else None,
        "hidden_loop": traced.get("looped", False),
        "untraced": traced.get("missing"),
    }
