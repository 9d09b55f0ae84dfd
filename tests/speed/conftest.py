import functools
import gzip
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from loopbench.execution import machine
from loopbench.measure.passes import PROFILING_SURVEY
from loopbench.protocol.evidence import Load, Survey, Times
from loopbench.protocol.jobs import SurveyJob
from loopbench.speed.causes.diagnosis import diagnose
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.speed.settings import PoolTimes
from loopbench.stats.timings import Timings

PROGRAMS = Path(__file__).parent / "programs"
# These files hold plain functions, so that each fits on a few lines.
TRACED = ("blocked.py", "overlapping.py", "computing.py", "several.py")


SURVEYS = Path(__file__).parent / "surveys"


class Surveyed(NamedTuple):
    survey: Survey
    model: Model
    diagnosis: Diagnosis

    def alone(self):
        """The diagnosis with other processes left out, since they turn `parallel` to `unclear`."""
        execution = self.survey.execution.model_copy(update={"load": None})
        survey = self.survey.model_copy(update={"execution": execution})
        return _diagnosed(survey, self.model.cores).diagnosis


@pytest.fixture(scope="session", params=["stored", pytest.param("live", marks=pytest.mark.slow)])
def surveyed(request, open_program):
    """Diagnoses `file.py:function` in programs/ from its survey alone, with no timing.

    Each test runs on a stored survey, and among the slow tests on a new one. With RECORD_SURVEYS=1
    the new one replaces the stored one.
    """

    @functools.cache
    def diagnosed(name, **overrides):
        file = SURVEYS / f"{'.'.join([name.replace('.py:', '.'), *overrides.values()])}.json.gz"
        if request.param == "stored":
            return _diagnosed(_read(file), 2)
        if name.startswith(TRACED):
            overrides.setdefault("mode", "function")
        job = SurveyJob(traces=PROFILING_SURVEY.traces, measure_costs=True)
        survey, _ = open_program(PROGRAMS / name, **overrides).run(job, threads=1)
        if os.environ.get("RECORD_SURVEYS"):
            data = survey.model_dump_json(exclude={"host"}).encode()
            file.write_bytes(gzip.compress(data, mtime=0))
        return _diagnosed(survey, machine.cores())

    return diagnosed


@pytest.fixture(scope="session")
def stored():
    """Diagnoses a survey that record_surveys.py took on a quiet machine with two cores."""
    return lambda name, cores=2: _diagnosed(_read(SURVEYS / f"{name}.json.gz"), cores)


def _read(file):
    return Survey.model_validate_json(gzip.decompress(file.read_bytes()))


def _diagnosed(survey, cores):
    model = model_of(survey, cores)
    return Surveyed(survey, model, diagnose(survey, model, [1, 16], PoolTimes(16)))


@pytest.fixture
def timed():
    """Makes the times of one pool from the seconds that each arm takes."""

    def pool(threads, seconds, noise=lambda: 1.0, other_cores=0.0, processes=6):
        def process():
            times = {str(arm): [[round(1e9 * one * noise())]] for arm, one in seconds.items()}
            load = Load(wall_s=1.0, other_cpu_s=other_cores, cores=2)
            return Times(nanoseconds=times, cpu_nanoseconds=dict.fromkeys(times, 0), load=load)

        return PoolTimes(threads, Timings([process() for _ in range(processes)]))

    return pool


@pytest.fixture(scope="session")
def programs():
    return PROGRAMS
