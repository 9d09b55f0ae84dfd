"""Ten times the calls, iterations, settings or log, beside the same at the usual size."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import commands
import parse_speed

_SESSION = ("--threads", 4, "--mode", "session")
Work = Callable[[int], tuple[commands.Finished, int | None]]


def _calls(calls: int) -> tuple[commands.Finished, int]:
    return commands.run("counter_tensor", *_SESSION, "-p", 10, "--budget", 0, "--calls", calls)


def _iterations(n: int) -> tuple[commands.Finished, int]:
    return commands.run("conditional", *_SESSION, "--param", f"n={n}", "--calls", 30)


def _settings(count: int) -> tuple[commands.Finished, int]:
    windows = ",".join(str(p + 1) for p in range(count))
    return commands.run("counter_tensor", *_SESSION, "-p", windows)


def _log(megabytes: int) -> tuple[commands.Finished, None]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "print.log")
        log.write_text(parse_speed.generate(megabytes))
        return commands.loopbench("parse", log), None


USUAL: dict[str, tuple[Work, int]] = {
    "calls": (_calls, 20_000),
    "iterations": (_iterations, 100),
    "settings": (_settings, 6),
    "log megabytes": (_log, 10),
}


def measure() -> dict[str, dict[str, Any]]:
    figures = {}
    for name, (work, size) in USUAL.items():
        (usual, _), (large, page_bytes) = work(size), work(10 * size)
        figures[name] = {
            "sizes": [size, 10 * size],
            "seconds": [usual.seconds, large.seconds],
            "peak_bytes": [usual.peak_bytes, large.peak_bytes],
            "time_ratio": large.seconds / usual.seconds,
            "memory_ratio": large.peak_bytes / usual.peak_bytes,
            "page_bytes": page_bytes,
        }
    return figures


if __name__ == "__main__":
    print(json.dumps(measure()))
