"""How often `compare --fail-if-slower` fails on two runs of one program, and whether it catches
an edit that makes a script slow."""

import json
import tempfile
from pathlib import Path
from typing import Any

import commands
import slow_causes

SLOW = ("ragged_scores", "parsed_batches", "two_players", "session_newton", "unrolled_pendulum")
CASES: dict[str, tuple[object, ...]] = {
    **{name: ("record", slow_causes.FOLDER / f"{name}.py") for name in SLOW},
    "tagger": ("record", commands.PROGRAMS / "tunable/tagger.py"),
    "inner_function": ("explain", slow_causes.FOLDER / "inner_function.py"),
    "kalman": ("run", commands.PROGRAMS / "tunable/kalman.py", "-p", "1,16"),
    "thumbnails": ("run", f"{commands.PROGRAMS}/everyday.py:thumbnails", "-p", "1,16"),
    "counter_tensor": ("run", "counter_tensor"),
}
ROUNDS = 4
PAIRS = ((0, 2), (1, 3))  # of rounds, so that minutes lie between the two runs


def _compared(before: Path, after: Path) -> dict[str, Any]:
    gate = ("compare", before, after, "--fail-if-slower", "--json")
    answer = commands.loopbench(*gate, statuses=(0, 1)).json()
    rows = [*answer["scripts"], *answer["comparisons"]]
    ratios = [row["speedup"] for row in rows if row["speedup"]]
    return {
        "slower": any(row["verdict"] == "slower" for row in rows),
        "faster": any(row["verdict"] == "faster" for row in rows),
        "widest": max(max(ratio, 1 / ratio) for ratio in ratios),
        "results": sorted({row["result"] for row in rows if row["result"]}),
    }


def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(ROUNDS):
            for name, command in CASES.items():
                commands.loopbench(*command, "--out", folder / f"{name}-{number}")
        pairs = {
            f"{name}-{first}": _compared(folder / f"{name}-{first}", folder / f"{name}-{second}")
            for name in CASES
            for first, second in PAIRS
        }
        caught = {}
        for name in SLOW:
            (twin := folder / f"{name}.py").write_text(slow_causes.fixed(name))
            commands.loopbench("record", twin, "--out", folder / name)
            caught[name] = _compared(folder / name, folder / f"{name}-0")["slower"]
    return {
        "false_alarms": sum(pair["slower"] for pair in pairs.values()),
        "false_gains": sum(pair["faster"] for pair in pairs.values()),
        "caught": caught,
        "pairs": pairs,
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
