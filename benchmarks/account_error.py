"""Holds the account of `explain` against the times that scripts take of their own parts.

Run `python benchmarks/account_error.py`. The target is that each part is within 10% of the step.
The script's own clocks come from a run under plain Python, and are compared as shares of a step.
"""

import json
import tempfile
from typing import Any

import commands

SCRIPT = commands.PROGRAMS / "known_costs.py"
SHAPES = ("mixed", "short_steps", "retraced", "compiled", "session", "fit")


def _measure_shape(shape: str) -> dict[str, Any]:
    known = json.loads(commands.python(SCRIPT, shape).stdout.partition("PARTS")[2])
    with tempfile.TemporaryDirectory() as out:
        asked = commands.loopbench("explain", SCRIPT, "--json", "--out", out, "--", shape)
    account = asked.json()["account"]
    step_s = account["step"]["seconds"]
    found = {part["kind"]: part["step_seconds"] / step_s for part in account["parts"]}
    whole_s = step_s if shape == "fit" else sum(known.values())
    kinds = known if shape == "fit" else found
    errors = {kind: found[kind] - known.get(kind, 0.0) / whole_s for kind in kinds}
    worst = max(errors, key=lambda kind: abs(errors[kind]))
    return {
        "step_s": step_s,
        "plain_step_s": sum(known.values()),
        "worst": worst,
        "error": abs(errors[worst]),
        "parts_over_run": sum(part["seconds"] for part in account["parts"]) / account["seconds"],
    }


def measure() -> dict[str, Any]:
    return {shape: _measure_shape(shape) for shape in SHAPES}


if __name__ == "__main__":
    print(json.dumps(measure()))
