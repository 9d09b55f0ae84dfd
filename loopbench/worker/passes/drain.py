"""Drains a program that returns batches."""

from pathlib import Path
from typing import Any

from loopbench.errors import InputError
from loopbench.protocol.jobs import Job
from loopbench.worker import pipelines
from loopbench.worker.program.programs import PipelineProgram, Program


def run(program: Program, job: Job, folder: Path) -> dict[str, Any]:
    if not isinstance(program, PipelineProgram):
        raise InputError(
            f"{job.program} returns batches for some params and not for these. "
            "Put them in an experiment of their own."
        )
    return {"evidence": pipelines.drain(program.rebuild, threads=job.threads, **job.options)}
