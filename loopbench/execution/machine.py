"""What a run records of the software and the hardware. None of it names a user or a path."""

import contextlib
import os
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_DISTRIBUTIONS = ("tensorflow", "tensorflow-cpu", "tensorflow-macos", "tf-nightly")


class Environment(NamedTuple):
    versions: dict[str, str | None]
    hardware: dict[str, Any]


def environment() -> Environment:
    return Environment(_versions(), _hardware())


def host() -> str:
    return os.environ.get("LOOPBENCH_HOST") or platform.node()


def identity() -> str:
    """The same in all the containers of one machine, which have host names of their own."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    return host() if os.environ.get("LOOPBENCH_HOST") or not boot.exists() else boot.read_text()


def cores() -> int:
    """The cores that this process may use, which is also the size of TensorFlow's default pool."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _versions() -> dict[str, str | None]:
    return {
        "tensorflow": next(filter(None, map(_version, _DISTRIBUTIONS)), None),
        "python": platform.python_version(),
        "numpy": _version("numpy"),
        "loopbench": _version("loopbench"),
    }


def _hardware() -> dict[str, Any]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": cores(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
    }


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _processor() -> str:
    with contextlib.suppress(OSError):
        if name := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return name[1]
    return platform.processor()
