"""The shipped suite with its report, beside a bare `import tensorflow`, and what it settles."""

import json
from collections import Counter
from typing import Any

import commands


def measure() -> dict[str, Any]:
    before = commands.import_seconds()
    ours, _ = commands.run()
    peer_s = (before + commands.import_seconds()) / 2
    settings = ours.json()["settings"]
    compared = [s for s in settings if (s["parallel_iterations"] or 1) > 1 and s["verdict"]]
    still_open = [s for s in compared if s["verdict"] == "unclear" and commands.reach(s) > 0.03]
    return {
        "ours_s": ours.seconds,
        "peer_s": peer_s,
        "ratio": ours.seconds / peer_s,
        "verdicts": Counter(setting["verdict"] for setting in compared),
        "open": len(still_open),
        "open_share": len(still_open) / len(compared),
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
