"""Times steps of about 1 ms with a journal and without one, in the same process.

Run `python benchmarks/journal_cost.py`. The targets are a ratio of at most 1.05, and memory that
does not grow over a million calls.
"""

import json
from typing import Any

import commands

SCRIPT = commands.PROGRAMS / "journalled_steps.py"
SHAPES = ("function", "dataset", "eager", "session")


def measure() -> dict[str, Any]:
    steps = {shape: commands.python(SCRIPT, shape).json() for shape in SHAPES}
    return {"steps": steps, **commands.python(SCRIPT, "million").json()}


if __name__ == "__main__":
    print(json.dumps(measure()))
