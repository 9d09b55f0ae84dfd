"""The shipped suite with its report, beside a bare `import tensorflow`."""

import json
from collections import Counter
from typing import Any

import commands


def measure() -> dict[str, Any]:
    before = commands.import_seconds()
    ours, _ = commands.run()
    peer_s = (before + commands.import_seconds()) / 2
    compared = [s for s in ours.json()["settings"] if (s["parallel_iterations"] or 1) > 1]
    return {
        "ours_s": ours.seconds,
        "peer_s": peer_s,
        "ratio": ours.seconds / peer_s,
        "verdicts": Counter(setting["verdict"] for setting in compared if setting["verdict"]),
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
