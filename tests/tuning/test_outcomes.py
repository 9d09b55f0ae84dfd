"""What counts as the same result."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from loopbench.comparing import gap_between
from loopbench.protocol.evidence import ArrayName, Gap
from loopbench.protocol.levers import Tolerance
from loopbench.worker.program import outcomes

X, Y = ArrayName(variable="x"), ArrayName(variable="y")


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("before", "after", "tolerated"),
    [
        (floats(1, 2), floats(1, 2), []),
        (floats(np.nan, 2), floats(np.nan, 2), []),
        (floats(1, 2), floats(1, 2.00001), [True]),
        (floats(1, 2), floats(1, 2.01), [False]),
        (floats(1, 2, 1e-9), floats(1, 2, 1e-7), [True]),
        (floats(1e-9, 2e-9), floats(1e-9, 3e-9), [False]),
        (floats(1e9, 1, 1), floats(1e9, 1, 2), [False]),
        (floats(0, 0), floats(0, 1e-9), [False]),
        (floats(1, 2), floats(1, np.nan), [False]),
        (floats(1, np.inf), floats(1, -np.inf), [False]),
        (floats(1, 2), floats(1, 2).astype(np.float64), [False]),
        (floats(1, 2), floats(1, 2)[None], [False]),
        (np.array([1.0]), np.array([1.000001]), [False]),
        (np.array([10**6]), np.array([10**6 + 1]), [False]),
        (np.array([2**62]), np.array([2**62 + 1]), [False]),
        (np.array([b"a"], object), np.array([b"b"], object), [False]),
    ],
)
def test_the_usual_tolerance(tmp_path, before, after, tolerated):
    outcomes.keep({X: before}, file := tmp_path / "kept.npz")
    assert [gap.tolerated for gap in outcomes.gaps({X: after}, file, Tolerance(), {})] == tolerated


def test_an_array_that_comes_or_goes_is_a_difference(tmp_path):
    outcomes.keep({X: floats(1)}, file := tmp_path / "kept.npz")
    found = outcomes.gaps({Y: floats(1)}, file, Tolerance(), {})
    assert {(gap.array, gap.tolerated) for gap in found} == {(X, False), (Y, False)}


NUMBERS = arrays(np.float64, 4, elements=st.floats(-1e6, 1e6))


@given(NUMBERS, NUMBERS, st.floats(0, 2), st.floats(0, 1e3))
def test_a_given_tolerance_is_numpys(before, after, rtol, atol):
    gap = gap_between(after, before, Tolerance(rtol=rtol, atol=atol))
    gap = gap or Gap(tolerated=True, largest=0)
    assert gap.tolerated == np.allclose(after, before, rtol, atol)
    counted = gap.tolerated | ~np.isclose(after, before, rtol, atol)
    assert gap.largest == np.abs(after - before)[counted].max()
