"""Measures every benchmark beside its peer, and says whether its target holds.

Run `python benchmarks/run_all.py [NAME...]` on a quiet machine. It exits with 1 if one is missed.
"""

import importlib
import json
import sys
from collections.abc import Callable
from typing import Any

from loopbench.execution import machine


def _linear(rows: dict[str, Any]) -> bool:
    return all(
        max(row["time_ratio"], row["memory_ratio"]) <= 10 and (row["page_bytes"] or 0) < 10e6
        for row in rows.values()
    )


TARGETS: dict[str, tuple[str, Callable[[dict[str, Any]], bool]]] = {
    "suite_time": (
        "at most 18 imports, with at most a tenth of the comparisons unclear and wider than 3%",
        lambda found: found["ratio"] <= 18 and found["open_share"] <= 0.1,
    ),
    "precision": ("every interval within 15%", lambda found: found["widest"] <= 0.15),
    "capture_rate": ("at least 0.7 of the peer's rate", lambda found: found["ratio"] >= 0.7),
    "versus_pyperf": ("at least 20 times sooner", lambda found: found["ratio"] >= 20),
    "small_loop": ("within 5%", lambda found: abs(found["ratio"] - 1) <= 0.05),
    "parse_speed": ("at least 0.5 of the peer's rate", lambda found: found["ratio"] >= 0.5),
    "scaling": ("at most linear, with a page under 10 MB", _linear),
    "noise_control": ("same at least 4 times in 5", lambda found: found["share"] >= 0.8),
    "compare_alarms": (
        "at most one false alarm in 20 pairs of equal runs, and every slow edit caught",
        lambda found: found["false_alarms"] <= 1 and all(found["caught"].values()),
    ),
    "recording_cost": ("at most 10% a step", lambda found: found["ratio"] <= 1.1),
    "journal_cost": (
        "at most 5% on a step of 1 ms, and under 5 MB more after a million calls",
        lambda found: (
            all(step["ratio"] <= 1.05 for step in found["steps"].values())
            and found["growth_bytes"] < 5e6
        ),
    ),
    "account_error": (
        "each part within 10% of the step",
        lambda rows: all(row["error"] <= 0.1 for row in rows.values()),
    ),
    "slow_causes": (
        "every cause and line within 8 imports beyond two plain runs, and no twin with the cause",
        lambda found: (
            found["right"] == found["twins_right"] == len(found["cases"])
            and found["most_imports"] <= 8
        ),
    ),
    "containment_cost": (
        "under a second more for each command",
        lambda found: all(row["added_s"] < 1 for row in found["commands"].values()),
    ),
    "explain_time": ("at most 6 imports", lambda found: found["ratio"] <= 6),
    "tune_gain": (
        "each advised edit gains within 20% of its promise, found within 25 imports",
        lambda found: all(
            abs(row.get("ratio", 1) - 1) <= 0.2 and row["imports"] <= 25
            for row in found["programs"].values()
        ),
    ),
    "tune_safety": (
        "no changed result, no slower step and no failure in 60 generated scripts",
        lambda found: not (found["changed"] or found["slower"] or found["failed"]),
    ),
    "long_loops": (
        "a cause and a prediction within 10 imports and three plain runs, or 6 imports if quick",
        lambda found: all(r["answered"] and r["share"] <= 1 for r in found["programs"].values()),
    ),
    "long_memory": (
        "at most twice the memory for 100 times the iterations, and a constant under 2 GB",
        lambda found: found["ratio"] <= 2 and found["constant_bytes"] < 2e9,
    ),
    "prediction": (
        "a median error of at most 15% in each group",
        lambda groups: all(group["median_error"] <= 0.15 for group in groups.values()),
    ),
    "replay_all": (
        "every allowed order confirmed",
        lambda rows: all(row["replayed"] == row["allowed"] for row in rows.values()),
    ),
    "differential": (
        "in 500 random scripts and 500 functions, no false cannot_vary and no crash; "
        "of the scripts, no false varies, and a cause for 95% of those that vary",
        lambda parts: (
            not any(part["unsound"] or part["crashed"] for part in parts.values())
            and not parts["scripts"]["false_varies"]
            and parts["scripts"]["with_cause"] >= 0.95
        ),
    ),
    "check_time": (
        "each cause within 6 imports beyond four plain runs, with a diff that holds",
        lambda found: (
            found["right"] == found["held"] == len(found["scripts"]) and found["most_imports"] <= 6
        ),
    ),
    "public_functions": ("no crash", lambda rows: "crashed" not in rows.values()),
    "free_calls": (
        "no forbidden order in 1,000,000 checked calls",
        lambda found: found["checked"] >= 1_000_000 and not found["forbidden"],
    ),
}


def main(names: list[str]) -> int:
    if unknown := [name for name in names if name not in TARGETS]:
        print(f"No benchmark is named {unknown[0]}. Use: {', '.join(TARGETS)}.", file=sys.stderr)
        return 2
    print(json.dumps(machine.environment()._asdict()), flush=True)
    missed = False
    for name in names or TARGETS:
        target, holds = TARGETS[name]
        found = importlib.import_module(name).measure()
        missed |= not holds(found)
        print(f"{name}: {'met' if holds(found) else 'MISSED'} ({target})")
        print(f"  {json.dumps(found)}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
