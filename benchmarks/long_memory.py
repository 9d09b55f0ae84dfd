"""Takes the peak memory of `explain`, `check` and `run`, with each process capped at 6 GiB.

Run `python benchmarks/long_memory.py`. From 10,000 to 1,000,000 iterations the command's own
process may at most double. So may its workers, on a loop that itself holds nothing for each
iteration. With a constant of 300 MB, every process must stay under 2 GB.
"""

import json
import tempfile
from typing import Any

import commands

FILE = commands.PROGRAMS / "lengthy.py"
CAP = 6 << 30
LENGTHS = (10_000, 1_000_000)
COMMANDS = {"explain": (), "check": (), "run": ("-p", "1,16")}
_PLAIN = "import runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]](*map(int, sys.argv[3:]))"


def _peaks(command: str, name: str, *flags: str) -> commands.Finished:
    with tempfile.TemporaryDirectory() as folder:
        out = ("--out", folder) * (command != "check")
        return commands.loopbench(
            command, f"{FILE}:{name}", *COMMANDS[command], *flags, *out, cap=CAP
        )


def _plain_bytes(name: str, *arguments: int) -> int:
    return commands.python("-c", _PLAIN, FILE, name, *arguments, cap=2 * CAP).largest_bytes


def _growth(command: str, name: str) -> dict[str, Any]:
    done = [_peaks(command, name, "--param", f"n={n}") for n in LENGTHS]
    return {
        "own_bytes": [one.peak_bytes for one in done],
        "largest_bytes": [one.largest_bytes for one in done],
        "seconds": [one.seconds for one in done],
    }


def measure() -> dict[str, Any]:
    rows = {n: {c: _growth(c, n) for c in COMMANDS} for n in ("compounding", "powers")}
    pairs = [row["own_bytes"] for by_command in rows.values() for row in by_command.values()]
    pairs += [row["largest_bytes"] for row in rows["compounding"].values()]
    constant = {command: _peaks(command, "lookups").largest_bytes for command in COMMANDS}
    return {
        "lengths": rows,
        "ratio": max(long / short for short, long in pairs),
        "constant": constant,
        "constant_bytes": max(constant.values()),
        "plain_bytes": {
            "powers": [_plain_bytes("powers", n) for n in LENGTHS],
            "lookups": _plain_bytes("lookups"),
        },
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
