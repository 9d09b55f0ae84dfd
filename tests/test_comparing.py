"""The one comparison of arrays, under the tolerance of each of its callers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbench import comparing
from loopbench.protocol.evidence import Tried
from loopbench.speed.options.soundness import spoken_gap
from loopbench.store.directory import Run

RAMP = np.linspace(1, 2, 5000, dtype=np.float32)


def changed(place, by):
    array = RAMP.copy()
    array[place] += by
    return array


@pytest.mark.parametrize(
    ("now", "verdict"),
    [
        (RAMP, "identical"),
        (changed(0, 1e-5), "rounding"),
        (changed(0, 1e-2), "different"),
        (changed(1, 1e-5), "different"),  # the sample lacks this element
        (changed(0, np.inf), "different"),
        (RAMP[:7], "different"),
    ],
)
def test_a_repeat_is_held_against_a_sample_of_what_was_recorded(now, verdict):
    assert comparing.reproduced([now], [comparing.sample_of(RAMP)]) == verdict


@given(st.floats(width=32, allow_subnormal=False), st.integers(0, 40).filter(lambda n: n != 16))
def test_rounding_is_a_few_units_in_the_last_place(value, units):
    before = np.float32([value])
    with np.errstate(all="ignore"):
        now = np.nextafter(before, 0) if units == 1 else before * np.float32(1 - units * 2.0**-23)
        expected = np.isclose(now, before, rtol=16 * 2.0**-23, atol=0, equal_nan=True).all()
    assert comparing.agree(now, before, comparing.rounding_of(before.dtype)) == expected


def test_only_the_same_bits_are_identical():
    zero, nan = np.float32([0.0]), np.float32([np.nan])
    assert comparing.are_identical([zero, nan], [zero.copy(), nan.copy()])
    assert not comparing.are_identical([zero], [-zero])
    assert not comparing.are_identical([zero], [zero, zero])
    assert comparing.agree(zero, -zero, comparing.EQUAL)


@pytest.mark.parametrize(
    ("name", "otherwise"),
    [
        ("the output", "is new"),
        ("output 2", "is missing"),
        ("the variable dense/kernel:0", "has other values"),
        ("output 1", "has an infinity or a NaN in another place"),
        ("the output", "is float64[2, 3], and was float32[]"),
    ],
)
def test_a_gap_of_format_2_is_worded_as_it_was(tmp_path, name, otherwise):
    run = Path(shutil.copytree(Path(__file__).parent / "store" / "format2_tune", tmp_path / "run"))
    job = next(job for job in Run(run).finished_jobs() if Run(run).request(job).job.kind == "trial")
    gap = {"name": name, "tolerated": False, "largest": None, "otherwise": otherwise}
    result = {"status": "ok", "arrays": 1, "first_s": 1, "second_s": None, "peak_bytes": None}
    (run / "jobs" / job).mkdir(parents=True, exist_ok=True)
    (run / "jobs" / job / "result.json").write_text(json.dumps(result | {"gaps": [gap]}))
    assert list(map(spoken_gap, Run(run).result(job, Tried).gaps)) == [f"{name} {otherwise}"]
