"""Finds a run's traced call by the settings that it was made with."""

from loopbench.protocol.evidence import Observed, Trace
from loopbench.protocol.jobs import ObserveJob
from loopbench.speed.settings import OwnSettings
from loopbench.store.directory import Run


def trace_at(run: Run, own: OwnSettings, setting: int | None, threads: int) -> Trace | None:
    """A `setting` of None is the program's own. The run must be of one block, as `explain`'s is."""
    wanted = setting or own.parallel_iterations
    for name in run.finished_jobs():
        request = run.request(name)
        if not isinstance(job := request.job, ObserveJob) or request.setup.threads != threads:
            continue
        if job.trace and (job.parallel_iterations or own.parallel_iterations) == wanted:
            observed = run.succeeded(name, Observed)
            if observed and isinstance(observed.trace, Trace) and observed.trace.op:
                return observed.trace
    return None
