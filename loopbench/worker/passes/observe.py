"""One setting's printing calls, over several fresh copies, and then one traced call."""

import os
from pathlib import Path
from typing import Any

import tensorflow as tf

from loopbench.protocol.jobs import Job
from loopbench.protocol.loop_graph import PLUMBING
from loopbench.worker.probes.meters import captured
from loopbench.worker.probes.tracing import trace
from loopbench.worker.program import executed, fingerprints
from loopbench.worker.program.programs import Copy, Program

MOST_RESULTS = 20


def count_memory() -> None:
    """Picks the allocator that keeps statistics. It must happen before the first op."""
    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"


def run(program: Program, job: Job, folder: Path) -> dict[str, Any]:
    windows = program.windows(job.options["parallel_iterations"])
    results: dict[Any, Any] = {}
    partitions: list[Any] = []
    reply: dict[str, Any] = {key: job.options.get(key) for key in ("sessions", "parts")}
    reply["messages"] = None

    def keep(value: Any) -> None:
        arrays = program.arrays(value)
        if (key := fingerprints.fingerprint(arrays)) not in results and len(results) < MOST_RESULTS:
            results[key] = program.describe(arrays)

    # A result counts only if its call began in the starting state. Resetting restores variables;
    # a random stream needs a fresh copy, and a queue or an iterator a fresh process.
    every_call = not program.state & {"streams", "other"}
    every_copy = "other" not in program.state and not program.compiled_at
    copy: Copy | None = None
    for session, calls in enumerate(job.options["sessions"]):
        if copy:
            copy.close()
        copy = program.copy(windows, "capture")
        copy.reset()
        if session == 0:
            value, partitions = captured(copy.first_call)
        else:
            value = captured(copy.call)
        if session == 0 or every_copy:
            keep(value)
        for _ in range(calls - 1):
            copy.reset()
            value = captured(copy.call)
            if every_call:
                keep(value)
    assert copy
    reply["results"] = list(results.values())
    if program.catalogue and partitions:
        executed.require_setting(partitions, program.catalogue, windows)
        reply["messages"] = executed.messages(partitions, program.catalogue)
        if job.options["trace"]:
            copy.reset()
            nodes = (node for partition in partitions for node in partition.node)
            reply["trace"] = trace(
                copy.call, {n.name for n in nodes if n.op.removeprefix("Ref") not in PLUMBING}
            )
    reply["peak_bytes"] = _peak_bytes()
    return reply


def _peak_bytes() -> int | None:
    try:
        return tf.config.experimental.get_memory_info("CPU:0")["peak"]
    except ValueError:  # this build's allocator keeps no statistics
        return None
