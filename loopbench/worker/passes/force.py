"""Runs the graph that a survey kept, with gates in it, once for each order that it is given."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.comparing import digest
from loopbench.protocol.evidence import Forced, ForcedCall, TooLong, Trace
from loopbench.protocol.files import EXECUTED_GRAPH_FILE, VALUES_FILE
from loopbench.protocol.jobs import ForceJob
from loopbench.worker.graphdef import gating
from loopbench.worker.graphdef.gating import GateTable
from loopbench.worker.passes.probes.meters import captured
from loopbench.worker.passes.probes.tracing import trace
from loopbench.worker.program import fingerprints
from loopbench.worker.program.programs import GATED, GatedCopy, LoadedProgram

_LARGEST_KEPT = 1_000_000  # elements
_IDLE = 0.01  # a process that gets less than this share of a core is waiting, not working


def run(program: LoadedProgram, job: ForceJob, folder: Path) -> Forced:
    kept = folder.parent / job.survey / EXECUTED_GRAPH_FILE
    graph = tf.compat.v1.GraphDef.FromString(kept.read_bytes())
    table = GateTable(
        job.ops, job.steps, gating.set_parallel_iterations(graph, job.parallel_iterations)
    )
    results = _make_importable(graph)
    gating.add_gates(graph, table)
    calls: list[ForcedCall] = []
    gated: GatedCopy | None = None
    for order in job.orders:
        gated = gated or program.gated(graph, gating.TABLE, [*results, gating.LOG], gating.RELEASE)
        gated.host.reset()
        returned, stalled, traced = _call(gated, table, order, job)
        ran = table.logged_steps(np.asarray(returned.pop()))
        as_asked = ran == [job.steps[place] for place in order]
        call = _outcome(program, gated, returned, folder if len(job.orders) == 1 else None)
        calls.append(
            call.model_copy(
                update={"stalled": stalled, "trace": traced, "ran": None if as_asked else ran}
            )
        )
        if stalled or not as_asked:
            break  # tokens are left in the queues
        if job.fresh_streams and "streams" in program.state:
            gated.host.close()
            gated = None
    return Forced(calls=calls)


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
    gated: GatedCopy, table: GateTable, order: list[int], job: ForceJob
) -> tuple[list[Any], bool, Trace | TooLong | None]:
    """Gives what the call returned, whether it stalled, and its trace."""
    rows, returned, stalled = table.rows(order), [], threading.Event()

    def call() -> None:
        with _watched(gated.release, job.patience_s, stalled):
            returned.extend(captured(lambda: gated.call(rows)))

    names = {f"{GATED}/{op}": op for op in table.ops}
    traced = trace(call, names) if job.trace else None
    if not traced:
        call()
    elif isinstance(traced, Trace):
        traced = traced.model_copy(update={"names": [names[name] for name in traced.names]})
    return returned, stalled.is_set(), traced


@contextlib.contextmanager
def _watched(
    release: Callable[[], Any], patience_s: float, stalled: threading.Event
) -> Iterator[None]:
    """Opens every gate once the process has been idle for longer than a whole call takes."""
    done = threading.Event()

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
        yield
    finally:
        done.set()
        thread.join()


def _outcome(
    program: LoadedProgram, gated: GatedCopy, returned: list[Any], folder: Path | None
) -> ForcedCall:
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
    return ForcedCall(
        result=program.describe(arrays),
        variables={name: fingerprints.describe([array], 0) for name, array in variables.items()},
        digests={name: digest(array) for name, array in named.items()},
    )
