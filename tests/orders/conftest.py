"""Each program is surveyed once."""

import functools
from pathlib import Path

import pytest

from loopbench.logs.prints import read_calls
from loopbench.orders.model import OrderModel
from loopbench.protocol.files import STDERR_FILE
from loopbench.protocol.jobs import ObserveJob, SurveyJob

PROGRAMS = Path(__file__).with_name("programs.py")


class Surveyed:
    def __init__(self, program):
        self._program = program
        self.survey, folder = program.run(SurveyJob(traces=2), threads=1)
        stderr = (folder / STDERR_FILE).read_bytes()
        self.model = OrderModel(self.survey, stderr, program.target.experiment.scope or "")

    def observe(self, parallel_iterations, calls=300):
        """The distinct records of free calls, and the trace of one more."""
        job = ObserveJob(
            parallel_iterations=parallel_iterations, sessions=[calls // 2] * 2, trace=True
        )
        reply, folder = self._program.run(job, threads=4)
        outputs = read_calls((folder / STDERR_FILE).read_bytes(), reply.messages).outputs
        return {output.records for output in outputs}, reply.trace


@pytest.fixture(scope="session")
def surveyed(open_program):
    @functools.cache
    def survey(name, mode="session", scope=None, **params):
        grid = {key: [value] for key, value in params.items()}
        return Surveyed(open_program(f"{PROGRAMS}:{name}", mode=[mode], scope=scope, params=grid))

    return survey
