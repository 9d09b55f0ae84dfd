"""Applies the edit that `tune` advises, and times the script with and without it in plain Python.

Run `python benchmarks/tune_gain.py [SCRIPT...]`; each script has a `main()` that makes its call.
The targets are a gain within 20% of the promised one, and an answer within 25 imports of
TensorFlow, beyond four times what the script takes after its own import.
"""

import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import commands

SCRIPTS = [
    Path(__file__).parent.parent / "docs/examples/attribution.py",
    *sorted((commands.PROGRAMS / "tunable").glob("*.py")),
]
_PAIRS = 5


def _plain_s(script: Path) -> float:
    return float(commands.python(commands.PROGRAMS / "timed_main.py", script).stdout.split()[-1])


def _tuned(script: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        copy = Path(shutil.copy(script, "."))
        own_s = commands.python(copy).seconds
        done = commands.loopbench("tune", copy, "--json", "--out", "run")
        row: dict[str, Any] = {"tune_s": done.seconds, "script_s": own_s, "best": None}
        if not (best := done.json()["best"]):
            return row
        subprocess.run(["git", "apply", "-p0", "run/best.diff"], check=True)
        gains = [_plain_s(script) / _plain_s(copy) for _ in range(_PAIRS)]
    gained = statistics.median(gains)
    figures = {"promised": best["speedup"], "gained": gained, "ratio": gained / best["speedup"]}
    return row | {"best": best["name"]} | figures


def measure(scripts: Sequence[Path] = SCRIPTS) -> dict[str, Any]:
    rows = {script.stem: _tuned(script.resolve()) for script in scripts}
    import_s = commands.import_seconds()
    for row in rows.values():
        row["imports"] = (row["tune_s"] - 4 * max(0, row["script_s"] - import_s)) / import_s
    return {"import_s": import_s, "programs": rows}


if __name__ == "__main__":
    print(json.dumps(measure([*map(Path, sys.argv[1:])] or SCRIPTS)))
