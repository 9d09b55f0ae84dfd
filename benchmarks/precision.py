"""How wide the intervals of `run` and `explain` are on users' loops, at the default budget.

Run `python benchmarks/precision.py`. The target is that each lies within 15% either way.
"""

import json
import statistics
import tempfile
from typing import Any

import commands

PROGRAMS = (
    *(f"everyday.py:{name}" for name in ("spectra", "thumbnails", "recurrence", "pendulums")),
    "reader.py:reader",
)


def measure() -> dict[str, Any]:
    programs, every = {}, []
    for name in PROGRAMS:
        target = (commands.PROGRAMS / name, "--mode", "function")
        ran, _ = commands.run(*target)
        with tempfile.TemporaryDirectory() as folder:
            explained = commands.loopbench("explain", *target, "--json", "--out", f"{folder}/run")
        settings = ran.json()["settings"]
        reaches = {
            "run": [commands.reach(s) for s in settings if s["parallel_iterations"] > 1],
            "explain": [
                commands.reach(gain)
                for p, gain in explained.json()["estimates"].items()
                if p != "1"
            ],
        }
        every += reaches["run"] + reaches["explain"]
        programs[name] = {
            "call_s": settings[0]["median_s"],
            "run_s": ran.seconds,
            "explain_s": explained.seconds,
            **{f"{command}_widest": max(found) for command, found in reaches.items()},
        }
    return {
        "programs": programs,
        "intervals": len(every),
        "within": sum(reach <= 0.15 for reach in every),
        "median": statistics.median(every),
        "widest": max(every),
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
