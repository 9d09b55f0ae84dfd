"""Times `check` on scripts that vary for one cause, and tries its diff in plain Python.

Run `python benchmarks/check_time.py [SCRIPT...]`. Each must get its cause within 6 imports of
TensorFlow beyond four plain runs, and with the diff five plain runs must agree.
"""

import contextlib
import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import commands

FOLDER = commands.PROGRAMS / "varying"
CAUSES = {
    "keras_start": "unseeded",
    "drawn_batches": "unseeded",
    "noisy_frames": "race",
    "item_vectors": "op_order",
    "word_ids": "hash_order",
    "long_training": "unseeded",
}
_PLAIN_RUNS, _PATCHED_RUNS = 2, 5


def _diff_holds(diff: str | None, script: Path) -> bool:
    if not diff or not commands.patch(diff, script.parent):
        return False
    try:
        runs = [commands.python(script) for _ in range(_PATCHED_RUNS)]
    except RuntimeError:
        return False
    return len({run.stdout.splitlines()[-1] for run in runs}) == 1


def _measure_script(name: str) -> dict[str, Any]:
    # The diff's paths start where check ran.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        script = Path(shutil.copy(FOLDER / f"{name}.py", Path.cwd()))
        plain_s = statistics.mean(commands.python(script).seconds for _ in range(_PLAIN_RUNS))
        asked = commands.loopbench("check", script.name, "--json", statuses=(0, 1))
        answer = asked.json()
        return {
            "verdict": answer["verdict"],
            "cause": answer.get("cause"),
            "line": answer.get("line"),
            "right": (answer["verdict"], answer.get("cause")) == ("varies", CAUSES[name]),
            "confirmed": answer.get("confirmed"),
            "held": _diff_holds(answer.get("diff"), script),
            "plain_s": plain_s,
            "check_s": asked.seconds,
        }


def measure(names: Sequence[str] = tuple(CAUSES)) -> dict[str, Any]:
    imports, scripts = [commands.import_seconds(1)], {}
    for name in names:
        scripts[name] = _measure_script(name)
        print(name, json.dumps(scripts[name]), file=sys.stderr, flush=True)
        imports.append(commands.import_seconds(1))
    import_s = statistics.median(imports)
    for row in scripts.values():
        row["imports"] = (row["check_s"] - 4 * row["plain_s"]) / import_s
    return {
        "import_s": import_s,
        "right": sum(row["right"] for row in scripts.values()),
        "held": sum(row["held"] for row in scripts.values()),
        "most_imports": max(row["imports"] for row in scripts.values()),
        "scripts": scripts,
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:] or tuple(CAUSES))))
