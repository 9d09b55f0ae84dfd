"""Times `explain` on programs of about 100 ms, against a bare import of TensorFlow.

Run `python benchmarks/explain_time.py`. The target is a ratio of at most 6. In a blocked loop every
setting takes the full 100 ms, and a cheap one runs some 300,000 ops.
"""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import commands

ROOT = Path(__file__).parent.parent
TARGETS = {
    "blocked": "docs/examples/shipping.py:before",
    "parallel": "docs/examples/shipping.py:after",
    "cheap": "tests/speed/programs/computing.py:tiny_steps --param n=14000",
}


def measure() -> dict[str, Any]:
    imports, programs = [commands.import_seconds(1)], {}
    for name, command in TARGETS.items():
        target, *params = command.split()
        with tempfile.TemporaryDirectory() as folder:
            flags = (*params, "--mode", "function", "--json", "--out", f"{folder}/run")
            done = commands.loopbench("explain", ROOT / target, *flags)
        serial = (s for s in done.json()["settings"] if s["parallel_iterations"] == 1)
        programs[name] = {"call_s": next(serial)["seconds"], "explain_s": done.seconds}
        imports.append(commands.import_seconds(1))
    import_s = statistics.median(imports)
    slowest = max(one["explain_s"] for one in programs.values())
    return {"import_s": import_s, "programs": programs, "ratio": slowest / import_s}


if __name__ == "__main__":
    print(json.dumps(measure()))
