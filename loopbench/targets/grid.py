"""Spreads an experiment's grids into blocks of settings."""

import itertools
import json
import math
from dataclasses import dataclass
from typing import Any

from loopbench.errors import InputError
from loopbench.protocol.containment import Terms
from loopbench.protocol.evidence import Mode
from loopbench.protocol.jobs import Setup
from loopbench.targets.schema import Experiment, Grid

DEFAULT_PARALLEL_ITERATIONS = [1, 2, 4, 10, 16, 32]
DEFAULT_TIMEOUT_S = 60.0
MOST_SETTINGS = 10_000


@dataclass(frozen=True)
class Block:
    """Settings that differ only in parallel_iterations, and so can be timed in one process."""

    experiment: Experiment
    mode: Mode | None  # None until the program has been loaded
    params: dict[str, Any]
    threads: int
    parallel_iterations: tuple[int, ...]  # ascending
    intra_threads: int | None = None  # None leaves it to the program, or else to TensorFlow

    call: int | None = None  # its place in a recording, once the program has been recorded

    def setup(self, seed: int, threads: int | None = None) -> Setup:
        return Setup(
            program=self.experiment.program,
            mode=self.mode,
            params=self.params,
            threads=threads or self.threads,
            intra_threads=self.intra_threads,
            seed=seed,
            timeout=self.experiment.timeout or DEFAULT_TIMEOUT_S,
            scope=self.experiment.scope or "",
            args=self.experiment.args,
            terms=Terms(real_files=self.experiment.in_place, network=self.experiment.allow_network),
            call=self.call,
        )


def blocks(experiment: Experiment, default_threads: int) -> list[Block]:
    windows: dict[str, set[int]] = {}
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
            windows.setdefault(key, set()).update(swept)
    found = ((json.loads(key), tuple(sorted(swept))) for key, swept in windows.items())
    return [
        Block(experiment, mode, params, threads, swept, intra)
        for (mode, params, threads, intra), swept in found
    ]
