"""Times the steps of `model.fit` under `loopbench record`, against the same under plain Python.

Run `python benchmarks/recording_cost.py [SCRIPT ARGUMENTS]`. The target is a ratio of at most 1.1.
The first step traces and is the one that is saved, so it is given apart.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import commands

SCRIPT = (str(Path(__file__).parent.parent / "docs/examples/train.py"), "--epochs", "10")
ROUNDS = 6


def _steps(script: Sequence[str], recorded: bool) -> list[float]:
    driver = commands.PROGRAMS / "timed_steps.py"
    with tempfile.TemporaryDirectory() as folder:
        own = (times := Path(folder, "times.json"), *script)
        if recorded:
            commands.loopbench("record", driver, "--to-end", "--out", f"{folder}/kept", "--", *own)
        else:
            commands.python(driver, *own)
        return json.loads(times.read_text())


def measure(script: Sequence[str] = SCRIPT) -> dict[str, Any]:
    runs: dict[bool, list[list[float]]] = {False: [], True: []}
    for number in range(ROUNDS):
        for recorded in (False, True) if number % 2 else (True, False):
            runs[recorded].append(_steps(script, recorded))
    plain, recorded_s = ([statistics.median(steps[1:]) for steps in runs[k]] for k in (False, True))
    ratios = sorted(one / other for one, other in zip(recorded_s, plain, strict=True))
    first = [statistics.median(steps[0] for steps in runs[k]) for k in (False, True)]
    return {
        "plain_s": statistics.median(plain),
        "recorded_s": statistics.median(recorded_s),
        "ratio": statistics.median(ratios),
        "ratios": ratios,
        "first_plain_s": first[0],
        "first_recorded_s": first[1],
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:] or SCRIPT)))
