"""Asks `explain` about slow scripts with a known cause, and about a fixed twin of each.

Run `python benchmarks/slow_causes.py [CASE...]`. Each must get its cause and its line, within
8 imports of TensorFlow beyond two plain runs. No twin may get the cause.
"""

import json
import statistics
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import commands

FOLDER = commands.PROGRAMS / "slow"
CASES = tomllib.loads((FOLDER / "cases.toml").read_text())


def fixed(name: str) -> str:
    text = (FOLDER / f"{name}.py").read_text()
    for before, after in CASES[name]["fix"]:
        assert text.count(before) == 1, f"{name} must have {before!r} once"
        text = text.replace(before, after)
    return text


def _lasting_s(answer: dict[str, Any], by_step: bool) -> float:
    account = answer["account"]
    if by_step and account["step"]:
        return account["step"]["seconds"]
    return sum(part["seconds"] for part in account["parts"] if part["kind"] != "setup")


def _measure_case(name: str, folder: Path) -> dict[str, Any]:
    script, twin, case = FOLDER / f"{name}.py", folder / f"{name}.py", CASES[name]
    twin.write_text(fixed(name))
    plain = commands.python(script)
    asked = commands.loopbench("explain", script, "--json", "--out", folder / "slow")
    # The twin's cause does not rest on timing its settings.
    flags = ("--json", "--budget", 0, "--out", folder / "fixed")
    slow, quick = asked.json(), commands.loopbench("explain", twin, *flags).json()
    line = script.read_text().splitlines()[slow["line"] - 1] if slow["line"] else ""
    steps = [(answer["account"]["step"] or {}).get("count") for answer in (slow, quick)]
    by_step = case["cause"] != "unrolled" and all(steps)
    return {
        "cause": slow["cause"],
        "right": slow["cause"] == case["cause"] and any(text in line for text in case["at"]),
        "twin": quick["cause"],
        "twin_right": quick["cause"] != case["cause"],
        "predicted_gain": (slow["fix"] or {}).get("over_written"),
        "gain": _lasting_s(slow, by_step) / _lasting_s(quick, by_step),
        "beyond_two_runs_s": asked.seconds - 2 * plain.seconds,
    }


def measure(names: Sequence[str] = tuple(CASES)) -> dict[str, Any]:
    imports, cases = [commands.import_seconds(1)], {}
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            cases[name] = _measure_case(name, Path(folder))
        print(name, json.dumps(cases[name]), file=sys.stderr, flush=True)
    import_s = statistics.median([*imports, commands.import_seconds(2)])
    return {
        "import_s": import_s,
        "right": sum(case["right"] for case in cases.values()),
        "twins_right": sum(case["twin_right"] for case in cases.values()),
        "most_imports": max(case["beyond_two_runs_s"] for case in cases.values()) / import_s,
        "cases": cases,
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:] or tuple(CASES))))
