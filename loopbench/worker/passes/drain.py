"""Drains a program that returns batches."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from loopbench.errors import InputError
from loopbench.protocol.evidence import Drained
from loopbench.protocol.jobs import DrainJob
from loopbench.worker.containment.inside import rewind_files
from loopbench.worker.pipelines.draining import drain
from loopbench.worker.pipelines.streams import Feed
from loopbench.worker.program.programs import LoadedProgram, PipelineProgram


def run(program: LoadedProgram, job: DrainJob, folder: Path) -> Drained:
    setup = program.recipe.setup
    if not isinstance(program, PipelineProgram):
        raise InputError(
            f"{setup.program} returns batches for some params and not for these. "
            "Put them in an experiment of their own."
        )

    fresh = partial(_from_first_files, program.rebuild)
    reseeded = partial(_from_first_files, program.reseeded) if program.reseeded else None
    return drain(
        fresh, job, setup.timeout, program.splits, program.prediction, reseeded, program.unseeded
    )


def _from_first_files(build: Callable[[], Feed]) -> Feed:
    rewind_files()  # a pipeline may move or remove the files that it has read
    return build()
