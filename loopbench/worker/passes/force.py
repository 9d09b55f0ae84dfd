"""Runs the graph that a survey kept, with gates in it, once for each order that it is given."""

import contextlib
import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.protocol.jobs import EXECUTED_GRAPH_FILE, VALUES_FILE, Job
from loopbench.worker.gates import gating
from loopbench.worker.gates.gate_table import GateTable
from loopbench.worker.probes.meters import captured
from loopbench.worker.probes.tracing import trace
from loopbench.worker.program import fingerprints
from loopbench.worker.program.programs import GATED, Gated, Program

_LARGEST_KEPT = 1_000_000  # elements
_IDLE = 0.01  # a process that gets less than this share of a core is waiting, not working


def run(program: Program, job: Job, folder: Path) -> dict[str, Any]:
    options = job.options
    if options.get("unseeded"):
        return {"unseeded": [op for op in options["ops"] if _is_unseeded(program, op)]}
    graph = tf.compat.v1.GraphDef.FromString(
        (folder.parent / options["survey"] / EXECUTED_GRAPH_FILE).read_bytes()
    )
    steps = [(op, tuple(iterations)) for op, iterations in options["steps"]]
    table = GateTable(options["ops"], steps, gating.set_windows(graph, options["windows"]))
    results = _make_importable(graph)
    gating.add_gates(graph, table)
    calls: list[dict[str, Any]] = []
    gated: Gated | None = None
    alone = len(options["orders"]) == 1
    for order in options["orders"]:
        gated = gated or program.gated(graph, gating.TABLE, [*results, gating.LOG], gating.RELEASE)
        gated.host.reset()
        call, returned = _call(gated, table, order, options)
        if (ran := table.logged_steps(np.asarray(returned.pop()))) != [
            steps[place] for place in order
        ]:
            call["ran"] = ran
        call |= _outcome(program, gated, returned, folder if alone else None)
        calls.append(call)
        if call["stalled"] or "ran" in call:
            break  # tokens are left in the queues
        if options["fresh_streams"] and "streams" in program.state:
            gated.host.close()
            gated = None
    return {"calls": calls}


def _is_unseeded(program: Program, op: str) -> bool:
    """Of a random op, in a program that was loaded without the seed that loopbench gives it."""
    assert program.catalogue
    site, exact = program.catalogue.site_of(op)
    return bool(site and exact and site.op.get_attr("seed") == site.op.get_attr("seed2") == 0)


def _make_importable(graph: Any) -> list[str]:
    """Turns the nodes that hand results back into plain ones, and gives their names in order."""
    results = {}
    for node in graph.node:
        node.device = ""
        for stale in ("_class", "_output_shapes"):
            node.attr.pop(stale, None)
        if node.op == "_Retval":
            index = node.attr.pop("index").i
            node.op = "Identity"
            node.name = results[index] = f"loopbench_result_{index}"
    return [results[index] for index in sorted(results)]


def _call(
    gated: Gated, table: GateTable, order: list[int], options: dict[str, Any]
) -> tuple[dict[str, Any], list[Any]]:
    rows, returned = table.rows(order), []
    reply: dict[str, Any] = {}

    def call() -> None:
        with _watched(gated.release, options["patience_s"]) as stalled:
            returned.extend(captured(lambda: gated.call(rows)))
        reply["stalled"] = stalled.is_set()

    if options["trace"]:
        names = {f"{GATED}/{op}": op for op in table.ops}
        reply["trace"] = traced = trace(call, names)
        traced["names"] = [names[name] for name in traced.get("names", ())]
    else:
        call()
    return reply, returned


@contextlib.contextmanager
def _watched(release: Callable[[], Any], patience_s: float) -> Iterator[threading.Event]:
    """Opens every gate once the process has been idle for longer than a whole call takes."""
    done, stalled = threading.Event(), threading.Event()

    def watch() -> None:
        used = time.process_time()
        while not done.wait(patience_s):
            before, used = used, time.process_time()
            if used - before < _IDLE * patience_s:
                stalled.set()
                release()
                return

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield stalled
    finally:
        done.set()
        thread.join()


def _outcome(
    program: Program, gated: Gated, returned: list[Any], folder: Path | None
) -> dict[str, Any]:
    arrays = program.arrays(gated.result(returned))
    variables = {name: np.asarray(value) for name, value in gated.host.read_variables().items()}
    named = {f"result {n}": array for n, array in enumerate(arrays)}
    named |= {f"variable {name}": array for name, array in variables.items()}
    if folder:
        floats: dict[str, Any] = {
            name: array
            for name, array in named.items()
            if array.dtype.kind in "fc" and array.size <= _LARGEST_KEPT
        }
        np.savez(folder / VALUES_FILE, **floats)
    return {
        "result": program.describe(arrays),
        "variables": {name: fingerprints.describe([array], 0) for name, array in variables.items()},
        "digests": {
            name: hashlib.sha256(repr(fingerprints.fingerprint([array])).encode()).hexdigest()[:16]
            for name, array in named.items()
        },
    }
