import functools
import gzip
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


class Surveyed(NamedTuple):
    survey: Survey
    model: Model
    diagnosis: Diagnosis

    def alone(self):
        """The diagnosis with other processes left out, since they turn `parallel` to `unclear`."""
        execution = self.survey.execution.model_copy(update={"load": None})
        survey = self.survey.model_copy(update={"execution": execution})
        return _diagnosed(survey, machine.cores()).diagnosis


@pytest.fixture(scope="session")
def surveyed(open_program):
    """Diagnoses `file.py:function` in programs/ from its survey alone, with no timing."""

    @functools.cache
    def diagnosed(name, **overrides):
        if name.startswith(TRACED):
            overrides.setdefault("mode", "function")
        job = SurveyJob(traces=PROFILING_SURVEY.traces, measure_costs=True)
        return _diagnosed(
            open_program(PROGRAMS / name, **overrides).run(job, threads=1)[0], machine.cores()
        )

    return diagnosed


@pytest.fixture(scope="session")
def stored():
    """Diagnoses a survey that record_surveys.py took on a quiet machine with two cores."""

    def diagnosed(name, cores=2):
        data = gzip.decompress((PROGRAMS.parent / "surveys" / f"{name}.json.gz").read_bytes())
        return _diagnosed(Survey.model_validate_json(data), cores)

    return diagnosed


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
