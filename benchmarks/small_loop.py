"""The time reported for a loop of about 100 µs, beside a bare timing loop."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import commands

from loopbench.commands import run
from loopbench.stats.speedup import duration

FILE = commands.PROGRAMS / "bare_session.py"
N = 20
SETTING = {"parallel_iterations": 10, "threads": 4, "mode": "session", "params": {"n": N}}


def _one_run(ask_peer: Callable[[], float]) -> tuple[float, float]:
    """The peer runs between the timing jobs: the machine drifts by more than the gap sought."""
    peer = []

    def between_jobs(what: str, *_: int) -> None:
        if what.endswith("timing"):
            peer.append(ask_peer())

    with tempfile.TemporaryDirectory() as out:
        found = run.measure([f"{FILE}:quiet"], between_jobs, out=out, budget=6, **SETTING)
    return found.to_json()["settings"][0]["median_s"], statistics.geometric_mean(peer)


def measure(runs: int = 15) -> dict[str, Any]:
    command = [sys.executable, FILE, "time", str(N)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as peer:

        def ask_peer() -> float:
            print(file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        ask_peer()  # its import of TensorFlow is then over
        ours, theirs = zip(*(_one_run(ask_peer) for _ in range(runs)), strict=True)
    ratio = duration([one / other for one, other in zip(ours, theirs, strict=True)])
    return {
        "ours_s": statistics.geometric_mean(ours),
        "peer_s": statistics.geometric_mean(theirs),
        "ratio": ratio.value,
        "interval": [ratio.low, ratio.high],
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
