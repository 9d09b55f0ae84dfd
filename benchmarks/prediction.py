"""Holds the predicted speed-up against the measured one, for loops that wait or compute.

Run `python benchmarks/prediction.py` on a quiet machine; it takes about eight minutes. The target
is a median error of at most 15% in each group, at parallel_iterations=16. Every program counts,
whatever it gains.
"""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import loopbench

ROOT = Path(__file__).parent.parent
WINDOW, THREADS = 16, 16
GROUPS = {
    "waiting": (
        "tests/speed/programs/overlapping.py:autograph_for",
        "tests/speed/programs/overlapping.py:slow_branch",
        "tests/speed/programs/overlapping.py:uneven",
        "tests/speed/programs/overlapping.py:three_iterations",
        "tests/speed/programs/overlapping.py:many_short_waits",
        "tests/speed/programs/overlapping.py:two_lookups",
        "tests/speed/programs/overlapping.py:large_buffers",
        "tests/speed/programs/blocked.py:partly_carried",
        "tests/speed/programs/several.py:grid",
        "tests/speed/programs/several.py:independent_chains",
        "tests/speed/programs/several.py:pure_gradient",
        "tests/speed/programs/sessions.py:independent",
    ),
    "computing": (
        "tests/speed/programs/computing.py:eigenvalues",
        "tests/speed/programs/computing.py:hashes_without_the_lock",
        "tests/speed/programs/computing.py:large_products",
        "benchmarks/programs/everyday.py:spectra",
        "benchmarks/programs/everyday.py:thumbnails",
        "benchmarks/programs/everyday.py:recurrence",
        "benchmarks/programs/kernels.py:convolutions",
        "benchmarks/programs/kernels.py:medians",
        "benchmarks/programs/kernels.py:spectrograms",
        "benchmarks/programs/kernels.py:regressions",
        "benchmarks/programs/kernels.py:jacobian",
        "benchmarks/programs/kernels.py:compressions",
    ),
}


def _row(target: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        answer = loopbench.explain(
            ROOT / target,
            out=Path(folder) / "run",
            parallel_iterations=[WINDOW],
            threads=[THREADS],
            mode=["session" if "sessions.py" in target else "function"],
            budget=6,
        )
    predicted, measured = answer.predicted[str(WINDOW)], answer.measured[str(WINDOW)]
    return {"predicted": predicted, "measured": measured, "error": predicted / measured - 1}


def _group(targets: tuple[str, ...]) -> dict[str, Any]:
    rows = {Path(target).name: _row(target) for target in targets}
    errors = [abs(row["error"]) for row in rows.values()]
    return {"programs": rows, "median_error": statistics.median(errors), "worst_error": max(errors)}


def measure() -> dict[str, Any]:
    return {name: _group(targets) for name, targets in GROUPS.items()}


if __name__ == "__main__":
    print(json.dumps(measure()))
