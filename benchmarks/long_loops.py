"""Times `explain` on loops that are long, slow or large, against what plain Python takes.

Run `python benchmarks/long_loops.py`. A program is allowed 10 imports of TensorFlow and three plain
runs, of which the import is taken off. One whose call is under 200 ms is allowed 6 imports.
"""

import json
import statistics
import tempfile
from typing import Any

import commands

FILE = commands.PROGRAMS / "lengthy.py"
NAMES = ("sampler", "powers", "slow", "lookups", "ode")
CAP = 6 << 30
QUICK_S = 0.2
_PLAIN = "import runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]]()"


def _explained(name: str) -> dict[str, Any]:
    plain_s = commands.python("-c", _PLAIN, FILE, name).seconds
    with tempfile.TemporaryDirectory() as folder:
        done = commands.loopbench("explain", f"{FILE}:{name}", "--json", "--out", folder, cap=CAP)
    answer = done.json()
    return {
        "cause": answer["cause"],
        "answered": answer["cause"] != "unclear" and bool(answer["predicted"]),
        "predicted": answer["predicted"].get("16"),
        "measured": answer["measured"].get("16"),
        "timed": answer["basis"]["timed"],
        "call_s": answer["recommended"]["seconds"],
        "plain_s": plain_s,
        "explain_s": done.seconds,
    }


def measure() -> dict[str, Any]:
    rows, imports = {}, [commands.import_seconds(1)]
    for name in NAMES:
        rows[name] = _explained(name)
        imports.append(commands.import_seconds(1))
    import_s = statistics.median(imports)
    for row in rows.values():
        quick = row["call_s"] and row["call_s"] < QUICK_S
        allowed = 6 * import_s if quick else 10 * import_s + 3 * max(0, row["plain_s"] - import_s)
        row |= {"allowed_s": allowed, "share": row["explain_s"] / allowed}
    return {"import_s": import_s, "programs": rows}


if __name__ == "__main__":
    print(json.dumps(measure()))
