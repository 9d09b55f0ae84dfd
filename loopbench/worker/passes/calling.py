"""Calls the program and measures nothing, to see whether it runs at all."""

import time
from pathlib import Path

from loopbench.protocol.evidence import Finished
from loopbench.protocol.jobs import CallJob
from loopbench.worker.program.programs import Program


def run(program: Program, job: CallJob, folder: Path) -> Finished:
    copy = program.copy({}, job.copied) if job.copied else program.untouched()
    deadline = time.perf_counter() + job.seconds
    copy.call()
    while time.perf_counter() < deadline:
        copy.reset()
        copy.call()
    return Finished()
