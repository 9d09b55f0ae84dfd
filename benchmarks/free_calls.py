"""Holds over a million unforced calls against the order model, and counts forbidden orders.

Run `python benchmarks/free_calls.py`. A call is `checked` if each of its records was given its
iteration and the order was compared with the model. Orders are counted once for each setting.
"""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import loopbench

GRIDS = {
    "session": {"parallel_iterations": [1, 2, 3, 4, 10, 32], "threads": [1, 2, 4, 8]},
    "function": {"parallel_iterations": [1, 4, 32], "threads": [1, 4]},
    "eager": {"parallel_iterations": [1, 32], "threads": [4]},
}
# Calls a setting. Most go where the schedule has a choice and a call is cheap.
CALLS = {
    "counter_tensor": {"session": 17_000, "function": 3_000, "eager": 300},
    "conditional": {"session": 17_000, "function": 3_000, "eager": 300},
    "counter": {"session": 2_500, "function": 1_500, "eager": 300},
    "counter_tensor_pruned": {"session": 2_500, "function": 1_500, "eager": 300},
    "independent_work": {"session": 250, "function": 100, "eager": 20},
}


def measure() -> dict[str, Any]:
    start = time.perf_counter()
    parts = {f"{name} {mode}": _part(name, mode) for name in CALLS for mode in GRIDS}
    keys = ("settings", "calls", "checked", "distinct_orders", "forbidden")
    return {
        **{key: sum(part[key] for part in parts.values()) for key in keys},
        "problems": [problem for part in parts.values() for problem in part["problems"]],
        "seconds": time.perf_counter() - start,
        "parts": parts,
    }


def _part(name: str, mode: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "run"
        run = loopbench.run(
            name, out=out, mode=mode, calls=CALLS[name][mode], budget=0, timeout=600, **GRIDS[mode]
        )
        settings = run.to_json()["settings"]
    checked = [setting for setting in settings if setting["forbidden_seen"] is not None]
    return {
        "settings": len(settings),
        "calls": sum(setting["calls"] for setting in settings),
        "checked": sum(setting["calls"] for setting in checked),
        "distinct_orders": sum(len(setting["orders"]) for setting in settings),
        "forbidden": sum(setting["forbidden_seen"] for setting in checked),
        "problems": run.problems,
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
