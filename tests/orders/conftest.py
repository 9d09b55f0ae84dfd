"""One pool of workers for the folder, and each program surveyed once."""

import functools
from pathlib import Path

import pytest

from loopbench.execution.local import LocalWorkers
from loopbench.orders.model import OrderModel
from loopbench.protocol.jobs import STDERR_FILE
from loopbench.runs.prints import read_calls
from loopbench.workflows.one_program import OneProgram, one_target

PROGRAMS = Path(__file__).with_name("programs.py")


class Surveyed:
    def __init__(self, program):
        self._program = program
        self.survey, folder = program.run("survey", threads=1, traces=2)
        stderr = (folder / STDERR_FILE).read_bytes()
        self.model = OrderModel(self.survey, stderr, program.target.experiment.scope or "")

    def observe(self, parallel_iterations, calls=300):
        """The distinct records of free calls, and the trace of one more."""
        reply, folder = self._program.run(
            "observe",
            threads=4,
            parallel_iterations=parallel_iterations,
            sessions=[calls // 2] * 2,
            trace=True,
        )
        outputs = read_calls((folder / STDERR_FILE).read_bytes(), reply["messages"]).outputs
        return {output.records for output in outputs}, reply.get("trace")


@pytest.fixture(scope="session")
def surveyed(tmp_path_factory):
    with LocalWorkers() as workers:

        @functools.cache
        def survey(name, mode="session", scope=None, **params):
            grid = {key: [value] for key, value in params.items()}
            target = one_target(f"{PROGRAMS}:{name}", mode=[mode], scope=scope, params=grid)
            return Surveyed(OneProgram(target, 0, workers, tmp_path_factory.mktemp(name)))

        yield survey
