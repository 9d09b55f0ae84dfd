"""Decides whose fault a failed job was, by calling the program with less and less of loopbench."""

from collections.abc import Callable
from typing import Any

from loopbench.errors import own_fault
from loopbench.protocol.evidence import Failed, Finished
from loopbench.protocol.jobs import CallJob, DrainJob, ForceJob, Job, Prints, TimingJob

_AGAIN = (
    " (The first call succeeds, but a later one fails. loopbench calls the program many times in "
    "one process, so it must be safe to call again.)"
)
_LONGEST_REPEATED_S = 5.0


def blamed(
    failure: Failed, job: Job[Any], attempt: Callable[[CallJob], Finished | Failed]
) -> Failed:
    """Gives the failure with its true `fault`. `attempt` runs a job on the same program, in a fresh
    process."""
    if failure.at_every_setting or failure.status == "timed_out" or failure.cause == "flooded":
        return failure
    if isinstance(job, CallJob) and not job.compares:
        return failure  # the survey that follows a first call meets any real fault again
    # A plain call says nothing about these: a forced order has a control of its own, and a
    # pipeline is read just as the program built it.
    if not isinstance(job, ForceJob | DrainJob):
        seconds = min(failure.job_s, _LONGEST_REPEATED_S)
        for plain, note in ((CallJob(), ""), (CallJob(seconds=seconds), _AGAIN)):
            if isinstance(untouched := attempt(plain), Failed) and untouched.fault == "program":
                shown = failure if failure.fault == "program" else untouched
                blame = {"fault": "program", "error": shown.error + note, "cause": shown.cause}
                return failure.model_copy(update=blame)
        # If a copy runs at the program's own setting, then it was the job's setting that failed it.
        # The copy gets three tries, since a program may also fail by chance.
        copied = CallJob(copied=_prints_of(job))
        if failure.fault == "program" and any(attempt(copied).status == "ok" for _ in range(3)):
            return failure
    elif failure.fault == "program":
        return failure
    task = "force an order on this program" if isinstance(job, ForceJob) else "measure this program"
    error = own_fault(task, failure.error)
    return failure.model_copy(update={"fault": "loopbench", "error": error})


def _prints_of(job: Job[Any]) -> Prints:
    if isinstance(job, TimingJob):
        return "keep" if job.keep_prints else "drop"
    return "capture"
