"""Times commands as they are contained, against the same with --in-place and --allow-network.

The folder holds 200,000 files of 50 GB in all, which are sparse. The target is under a second more.
"""

import contextlib
import json
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import Any

import commands

FILES, FILE_BYTES, ROUNDS = 200_000, 250_000, 5
SCRIPT, FOR_REAL = "beside_data.py", ("--in-place", "--allow-network")
CASES = {
    "record, writing after its imports": ("record", "late"),
    "check, writing after its imports": ("check", "late"),
    "record, writing before its imports": ("record", "early"),
    "record, looking up every file after a write": ("record", "looks"),
}


def _added(command: str, argument: str) -> dict[str, float]:
    seconds: dict[tuple[str, ...], list[float]] = {(): [], FOR_REAL: []}
    for number in range(ROUNDS):
        for flags in list(seconds)[:: 1 if number % 2 else -1]:
            seconds[flags].append(
                commands.loopbench(command, SCRIPT, *flags, "--", argument).seconds
            )
    gaps = sorted(one - other for one, other in zip(*seconds.values(), strict=True))
    return {
        "in_place_s": statistics.median(seconds[FOR_REAL]),
        "added_s": statistics.median(gaps),
        "least_s": gaps[0],
        "most_s": gaps[-1],
    }


def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copy(commands.PROGRAMS / SCRIPT, folder)
        Path("data").mkdir()
        for number in range(FILES):
            with open(f"data/{number}", "wb") as file:
                file.truncate(FILE_BYTES)
        return {"commands": {name: _added(*case) for name, case in CASES.items()}}


if __name__ == "__main__":
    print(json.dumps(measure()))
