"""Times `explain` on programs of about 100 ms, against a bare import of TensorFlow.

Run `python benchmarks/explain_time.py`. The target is a ratio of at most 8. In a blocked loop every
setting takes the full 100 ms, and a cheap one has some 300,000 ops to trace and model.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
TARGETS = {
    "blocked": "docs/examples/shipping.py:before",
    "parallel": "docs/examples/shipping.py:after",
    "cheap": "tests/diagnosis/programs/computing.py:tiny_steps --param n=14000",
}


def _timed(*arguments: str) -> tuple[float, bytes]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start, done.stdout


def _import_s() -> float:
    return _timed("-c", "import tensorflow")[0]


def measure() -> dict[str, Any]:
    imports, programs = [_import_s()], {}
    for name, command in TARGETS.items():
        target, *params = command.split()
        with tempfile.TemporaryDirectory() as folder:
            flags = (*params, "--mode", "function", "--json", "--out", f"{folder}/run")
            seconds, output = _timed("-m", "loopbench", "explain", str(ROOT / target), *flags)
        serial = (s for s in json.loads(output)["settings"] if s["parallel_iterations"] == 1)
        programs[name] = {"call_s": next(serial)["seconds"], "explain_s": seconds}
        imports.append(_import_s())
    import_s = statistics.median(imports)
    slowest = max(one["explain_s"] for one in programs.values())
    return {"import_s": import_s, "programs": programs, "ratio": slowest / import_s}


if __name__ == "__main__":
    print(json.dumps(measure()))
