"""Holds the predicted speed-up against the measured one, over the test suite's own programs.

Run `python benchmarks/prediction.py` on a quiet machine; it takes about three minutes. The target
is a median error of at most 15% at parallel_iterations=16, over the programs that gain over 1.5x.
"""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import loopbench

PROGRAMS = Path(__file__).parent.parent / "tests" / "speed" / "programs"
WINDOW, THREADS = 16, 16
LEAST_GAIN = 1.5
TARGETS = (
    "overlapping.py:autograph_for",
    "overlapping.py:slow_branch",
    "overlapping.py:uneven",
    "overlapping.py:three_iterations",
    "overlapping.py:many_short_waits",
    "overlapping.py:two_lookups",
    "overlapping.py:large_buffers",
    "blocked.py:partly_carried",
    "computing.py:eigenvalues",
    "computing.py:hashes_without_the_lock",
    "several.py:grid",
    "several.py:independent_chains",
    "several.py:pure_gradient",
    "sessions.py:independent",
)


def _row(target: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        answer = loopbench.explain(
            PROGRAMS / target,
            out=Path(folder) / "run",
            parallel_iterations=[WINDOW],
            threads=[THREADS],
            mode=["session" if target.startswith("sessions") else "function"],
            budget=2,
        )
    predicted, measured = answer.predicted[str(WINDOW)], answer.measured[str(WINDOW)]
    return {"predicted": predicted, "measured": measured, "error": predicted / measured - 1}


def measure() -> dict[str, Any]:
    rows = {target: _row(target) for target in TARGETS}
    errors = [abs(row["error"]) for row in rows.values() if row["measured"] > LEAST_GAIN]
    return {
        "programs": rows,
        "gaining": len(errors),
        "median_error": statistics.median(errors),
        "worst_error": max(errors),
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
