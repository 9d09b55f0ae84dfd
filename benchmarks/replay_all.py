"""Forces every allowed order of two variants, and confirms each from its prints.

Run `python benchmarks/replay_all.py`. The seconds include the import of TensorFlow.
"""

import json
import time
from typing import Any

from loopbench.commands.replay import replay

SETTINGS = {"counter_tensor": 3, "conditional": 10}


def measure() -> dict[str, dict[str, Any]]:
    figures = {}
    for name, parallel_iterations in SETTINGS.items():
        start = time.perf_counter()
        answer = replay(name, None, parallel_iterations, all_orders=True).to_json()
        figures[name] = {
            "parallel_iterations": parallel_iterations,
            "allowed": answer["allowed"],
            "replayed": answer["replayed"],
            "seconds": time.perf_counter() - start,
        }
    return figures


if __name__ == "__main__":
    print(json.dumps(measure()))
