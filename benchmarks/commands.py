"""Runs a command as a user would, and takes its wall time and peak memory."""

import contextlib
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Container
from pathlib import Path
from typing import Any, NamedTuple

import psutil

PROGRAMS = Path(__file__).parent / "programs"
_LOOK_EVERY_S = 0.1


class Finished(NamedTuple):
    seconds: float
    peak_bytes: int  # of the command's own process; a worker's is mostly TensorFlow's
    largest_bytes: int  # of whichever process grew most, its own or one that it started
    stdout: str

    def json(self) -> Any:
        return json.loads(self.stdout)


def python(*arguments: object, cap: int | None = None, statuses: Container[int] = (0,)) -> Finished:
    """Its stderr goes to a file, so that prints cost what they cost in a log. `cap` limits the
    bytes of each process."""
    command = [*["prlimit", f"--data={cap}"] * bool(cap), sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("a+") as out, tempfile.TemporaryFile("a+") as err:
        start, peak, largest = time.perf_counter(), 0, 0
        with psutil.Popen(command, stdout=out, stderr=err) as process:
            while process.poll() is None:
                with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
                    peak = max(peak, process.memory_info().rss)
                    family = (process, *process.children(recursive=True)) if cap else ()
                    largest = max([largest, *map(_high_water, family)])
                    process.wait(_LOOK_EVERY_S)
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if process.returncode not in statuses:
            raise RuntimeError(f"{' '.join(command)} failed:\n{err.read()[-2000:]}")
        return Finished(seconds, peak, largest, out.read())


def _high_water(process: psutil.Process) -> int:
    """Linux keeps it, so no peak between two looks is missed."""
    with contextlib.suppress(OSError, TypeError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10
    return 0


def loopbench(*arguments: object, **options: Any) -> Finished:
    return python("-m", "loopbench", *arguments, **options)


def run(*arguments: object) -> tuple[Finished, int]:
    """`loopbench run --json` into a folder that is then removed, and the size of its page."""
    with tempfile.TemporaryDirectory() as out:
        finished = loopbench("run", *arguments, "--out", out, "--json")
        return finished, Path(out, "report.html").stat().st_size


def patch(diff: str, folder: Path) -> bool:
    """Whether the diff applied, exactly as it is."""
    command = ["patch", "-p0", "--force", "--fuzz=0"]
    done = subprocess.run(command, input=diff, cwd=folder, capture_output=True, text=True)
    return done.returncode == 0


def reach(gain: dict[str, Any]) -> float:
    """How far a speed-up's interval goes either way: 0.1 is 10%."""
    return gain["high"] / gain["speedup"] - 1 if gain["high"] else math.inf


def import_seconds(times: int = 3) -> float:
    return statistics.median(python("-c", "import tensorflow").seconds for _ in range(times))
