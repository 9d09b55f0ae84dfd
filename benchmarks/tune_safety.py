"""Applies the edit that `tune` advises for each generated script, and judges it in plain Python.

Run `python benchmarks/tune_safety.py [--warm] [NAME...]`. The target is no changed result and no
slower step. A script on which `tune` or its edit could not be judged counts as failed.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import generated_scripts
import numpy as np

import loopbench

SCRIPTS = generated_scripts.scripts()
_TOLERANCE = 1e-3
_SLOWER = 0.95
_CLEAR_GAIN = 1.3  # noise does not make this of a loss, so one pair is enough
_TIMEOUT_S = 300  # an edit may keep a loop from ending


class Ran(NamedTuple):
    result: list[float]
    steps: list[float]


class ScriptFailed(Exception):
    pass


def _plain(script: Path) -> Ran:
    command = [sys.executable, script.name]
    try:
        done = subprocess.run(
            command, cwd=script.parent, capture_output=True, text=True, timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise ScriptFailed(f"no end within {_TIMEOUT_S} s") from None
    if done.returncode:
        raise ScriptFailed(f"exit status {done.returncode}: {done.stderr[-500:]}")
    return Ran(**json.loads(done.stdout.splitlines()[-1]))


def _change(before: Ran, after: Ran) -> str | None:
    if len(before.result) != len(after.result):
        return f"{len(after.result)} numbers, not {len(before.result)}"
    atol = _TOLERANCE * np.median(np.abs(before.result))
    close = np.isclose(after.result, before.result, rtol=_TOLERANCE, atol=atol)
    if close.all():
        return None
    first = int(close.argmin())
    return f"number {first} is {after.result[first]}, not {before.result[first]}"


def _judged(original: Path, patched: Path) -> dict[str, Any]:
    change, step_gains, usual_gains, work_gains = None, [], [], []
    for _ in range(3):
        before = _plain(original)
        try:
            after = _plain(patched)
        except ScriptFailed as error:
            return {"changed": str(error)}
        change = change or _change(before, after)
        # The first step pays for tracing and compiling, which only the whole work includes.
        step_gains.append(statistics.mean(before.steps[1:]) / statistics.mean(after.steps[1:]))
        usual_gains.append(statistics.median(before.steps) / statistics.median(after.steps))
        work_gains.append(sum(before.steps) / sum(after.steps))
        if step_gains[0] >= _CLEAR_GAIN:
            break
    gained = statistics.median(step_gains)
    return {
        "changed": change,
        "slower": gained < _SLOWER,
        "step_gain": gained,
        "usual_gain": statistics.median(usual_gains),
        "work_gain": statistics.median(work_gains),
        "pairs": len(step_gains),
    }


def _written(name: str, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    script = folder / f"{name}.py"
    script.write_text(SCRIPTS[name])
    return script


def _patched(name: str, folder: Path) -> Path:
    script, diff = _written(name, folder / "patched"), folder / "run" / "best.diff"
    command = ["git", "apply", "-p0", str(diff)]
    done = subprocess.run(command, cwd=script.parent, capture_output=True, text=True)
    # Inside a repository, git passes over a path that it does not expect without failing.
    if done.returncode or script.read_text() == SCRIPTS[name]:
        raise RuntimeError(f"best.diff was not applied: {done.stderr.strip()}")
    return script


def _measure_script(name: str) -> dict[str, Any]:
    row: dict[str, Any] = {"best": None, "changed": None, "slower": False, "failed": None}
    # The diff's paths start where tune ran.
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary):
        folder, start = Path.cwd(), time.perf_counter()
        try:
            answer = loopbench.tune(_written(name, folder), out=folder / "run", budget=0)
            row |= {"tune_s": time.perf_counter() - start, "summary": answer.summary}
            if best := answer.best:
                row |= {"best": best.name, "promised": best.speedup, "diff": best.diff}
                row |= _judged(_written(name, folder / "original"), _patched(name, folder))
                if best.speedup and "step_gain" in row:
                    row["ratio"] = row["step_gain"] / best.speedup
        except Exception as error:
            row["failed"] = f"{type(error).__name__}: {error}"
    return row


def measure(names: Sequence[str] = tuple(SCRIPTS)) -> dict[str, Any]:
    rows = {}
    for name in names:
        rows[name] = _measure_script(name)
        print(json.dumps({"name": name} | rows[name]), file=sys.stderr, flush=True)
    found = rows.values()
    return {
        "scripts": len(rows),
        "edited": sum(row["best"] is not None for row in found),
        "changed": sum(row["changed"] is not None for row in found),
        "slower": sum(row["slower"] for row in found),
        "failed": sum(row["failed"] is not None for row in found),
        "within_promise": sum(abs(row["ratio"] - 1) <= 0.2 for row in found if "ratio" in row),
        "rows": rows,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="KIND_WAY; all by default")
    parser.add_argument(
        "--warm",
        action="store_true",
        help="tune starts scripts in a fork that has imported TensorFlow; judging stays plain",
    )
    asked = parser.parse_args()
    if unknown := [name for name in asked.names if name not in SCRIPTS]:
        parser.error(f"No script is named {unknown[0]}. Use: {', '.join(SCRIPTS)}.")
    if asked.warm:
        from loopbench.execution.local import LocalWorkers

        LocalWorkers.warm_scripts = True
    print(json.dumps(measure(asked.names or tuple(SCRIPTS))))


if __name__ == "__main__":
    main()
