"""One setting's printing calls, over several fresh copies, and then one traced call."""

from pathlib import Path
from typing import Any

from loopbench.comparing import fingerprint
from loopbench.graph.effects import is_plumbing
from loopbench.protocol.evidence import ArraySummary, Observed
from loopbench.protocol.extent import OWN_OPS
from loopbench.protocol.jobs import ObserveJob
from loopbench.protocol.loop_graph import Node
from loopbench.worker.graphdef import executed
from loopbench.worker.journal.summaries import whole_summary
from loopbench.worker.passes.probes.meters import captured, peak_bytes
from loopbench.worker.passes.probes.tracing import trace
from loopbench.worker.program.programs import LoadedProgram, ProgramCopy

MOST_RESULTS = 20


def run(program: LoadedProgram, job: ObserveJob, folder: Path) -> Observed:
    settings = program.loop_settings(job.parallel_iterations) if job.parallel_iterations else {}
    results: dict[Any, Any] = {}
    summaries: list[list[ArraySummary]] = []
    partitions: list[Any] = []

    def keep(value: Any) -> None:
        arrays = program.arrays(value)
        if (key := fingerprint(arrays)) not in results and len(results) < MOST_RESULTS:
            results[key] = program.describe(arrays)
            summaries.append(list(map(whole_summary, arrays)))

    # A result counts only if its call began in the starting state. Resetting restores variables;
    # a random stream needs a fresh copy, and a queue or an iterator a fresh process.
    every_call = not program.state & {"streams", "other"}
    every_copy = "other" not in program.state and not program.compiled_at
    copy: ProgramCopy | None = None
    for session, calls in enumerate(job.sessions):
        if copy:
            copy.close()
        copy = program.copy(settings, "capture", job.iterations)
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
    messages = traced = None
    if program.catalogue and partitions:
        executed.require_setting(partitions, program.catalogue, settings)
        messages = executed.messages(partitions, program.catalogue)
        if job.trace:
            copy.reset()
            nodes = (Node(n.name, n.op, n.name) for graph in partitions for n in graph.node)
            working = (node.name for node in nodes if not is_plumbing(node))
            traced = trace(copy.call, {name for name in working if OWN_OPS not in name})
    return Observed(
        sessions=job.sessions,
        parts=job.parts,
        results=list(results.values()),
        summaries=summaries,
        messages=messages,
        trace=traced,
        peak_bytes=peak_bytes() if job.counts_memory else None,
        iterations=job.iterations,
    )
