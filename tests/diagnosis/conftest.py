import functools
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from loopbench.execution import machine
from loopbench.execution.local import LocalWorkers
from loopbench.speed.causes.diagnosis import diagnose
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.speed.tuning.measurements import Series
from loopbench.stats.timings import Timings
from loopbench.workflows.explain_passes import SURVEY_OPTIONS
from loopbench.workflows.one_program import OneProgram, one_target

PROGRAMS = Path(__file__).parent / "programs"
# These files hold plain functions, so that each fits on a few lines.
TRACED = ("blocked.py", "overlapping.py", "computing.py", "several.py")


class Surveyed(NamedTuple):
    survey: dict[str, Any]
    model: Model
    diagnosis: Diagnosis


@pytest.fixture(scope="session")
def surveyed(tmp_path_factory):
    """Diagnoses `file.py:function` in programs/ from its survey alone, with no timing."""
    with LocalWorkers() as workers:

        @functools.cache
        def diagnosed(name, **overrides):
            if name.startswith(TRACED):
                overrides.setdefault("mode", "function")
            target = one_target(PROGRAMS / name, **overrides)
            program = OneProgram(target, 0, workers, tmp_path_factory.mktemp("jobs"))
            survey, _ = program.run("survey", 1, **SURVEY_OPTIONS)
            model = model_of(survey, machine.cores())
            return Surveyed(survey, model, diagnose(survey, model, [1, 16], Series(16)))

        yield diagnosed


@pytest.fixture
def timed():
    """Makes a series of timing processes from the seconds that each arm takes."""

    def series(threads, seconds, noise=lambda: 1.0, other_cores=0.0, processes=6):
        def process():
            times = {str(arm): [[1e9 * one * noise()]] for arm, one in seconds.items()}
            return {
                "status": "ok",
                "host": "here",
                "nanoseconds": times,
                "cpu_nanoseconds": dict.fromkeys(times, 0),
                "wall_s": 1.0,
                "other_cpu_s": other_cores,
                "cores": 2,
            }

        return Series(threads, Timings([process() for _ in range(processes)]))

    return series


@pytest.fixture(scope="session")
def programs():
    return PROGRAMS
