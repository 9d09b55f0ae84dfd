"""A few of the benchmark's random programs, each held against plain TensorFlow."""

import pytest
from differential import trials

SEEDS = (1, 2, 3, 5, 14, 23)  # 14 nests three loops; 23 has a variable beside a random stream


@pytest.mark.slow
def test_no_false_proof_and_no_crash():
    found = list(trials(SEEDS))
    assert len(found) == len(SEEDS)
    assert [trial for trial in found if trial.verdict == "crashed"] == []
    assert [t for t in found if (t.plain, t.verdict) == ("varies", "cannot_vary")] == []
    assert {"cannot_vary", "varies"} <= {trial.verdict for trial in found}
