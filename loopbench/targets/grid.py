"""Spreads an experiment's grids into blocks of settings."""

import itertools
import json
import math
from typing import Annotated, Any

from pydantic import BaseModel, Field

from loopbench.errors import InputError
from loopbench.protocol.evidence import Mode
from loopbench.protocol.recording import ChosenCall
from loopbench.targets.schema import Experiment, Grid

DEFAULT_PARALLEL_ITERATIONS = [1, 2, 4, 10, 16, 32]
MOST_SETTINGS = 10_000


Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]*$")]  # safe as a file's name


class Block(BaseModel):
    """Settings that differ only in parallel_iterations, and so can be timed in one process."""

    name: Name
    survey: Name  # the job that surveys it, shared by blocks that differ only in threads
    mode: Mode | None  # None until the program has been loaded
    params: dict[str, Any]
    threads: int
    parallel_iterations: Annotated[list[int], Field(min_length=1)]  # ascending
    intra_threads: int | None = None  # None leaves it to the program, or else to TensorFlow
    call: ChosenCall | None = None  # if its program was recorded

    def observe_job(self, parallel_iterations: int, part: int) -> str:
        return f"{self.name}-p{parallel_iterations}-{part}"

    def trace_job(self, parallel_iterations: int) -> str:
        """Only a long call has one. It traces a shortened copy."""
        return f"{self.name}-p{parallel_iterations}-trace"

    def size_job(self) -> str:
        return f"{self.survey.removesuffix('-survey')}-size"

    def drain_job(self) -> str:
        return f"{self.name}-drain"


def blocks(experiment: Experiment, default_threads: int, name: str = "program") -> list[Block]:
    """The names of their jobs begin with `name`."""
    settings: dict[str, set[int]] = {}
    total = 0
    for grid in (Grid(), *experiment.also):
        params = experiment.params | grid.params
        axes: list[list[Any]] = [
            grid.mode or experiment.mode or [None],
            grid.threads or experiment.threads or [default_threads],
            grid.intra_threads or experiment.intra_threads or [None],
            *params.values(),
        ]
        swept = (
            grid.parallel_iterations
            or experiment.parallel_iterations
            or DEFAULT_PARALLEL_ITERATIONS
        )
        total += math.prod(map(len, axes)) * len(set(swept))
        if total > MOST_SETTINGS:
            raise InputError(
                f"{experiment.name}: its lists make {total:,} combinations; the limit is "
                f"{MOST_SETTINGS:,}. Shorten a list, or split the experiment."
            )
        for mode, threads, intra, *values in itertools.product(*axes):
            # As JSON, since 1, 1.0 and true are different params but equal keys.
            key = json.dumps([mode, dict(zip(params, values, strict=True)), threads, intra])
            settings.setdefault(key, set()).update(swept)
    found: list[Block] = []
    surveys: dict[str, str] = {}
    for number, (key, distinct) in enumerate(settings.items()):
        mode, params, threads, intra = json.loads(key)
        survey = surveys.setdefault(json.dumps([mode, params, intra]), f"{name}-{number}-survey")
        found.append(
            Block(
                name=f"{name}-{number}",
                survey=survey,
                mode=mode,
                params=params,
                threads=threads,
                parallel_iterations=sorted(distinct),
                intra_threads=intra,
            )
        )
    return found
