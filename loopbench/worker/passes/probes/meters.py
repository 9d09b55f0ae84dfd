"""Small instruments: marks around a call's prints, its clocks, memory, and the machine's load."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

import psutil
import tensorflow as tf

from loopbench.protocol.evidence import Clocks, Load
from loopbench.protocol.files import CALL_END, CALL_START

T = TypeVar("T")


class LoadMeter:
    def __init__(self) -> None:
        self._process = psutil.Process()
        has_affinity = hasattr(self._process, "cpu_affinity")
        self._cores = self._process.cpu_affinity() if has_affinity else range(psutil.cpu_count())
        self._start = self._clocks()

    def _clocks(self) -> tuple[float, float]:
        # Idle time is counted exactly; busy time is only sampled, and misses short bursts.
        times = psutil.cpu_times(percpu=True)
        ours = [times[core] for core in self._cores if core < len(times)]
        idle = sum(core.idle + getattr(core, "iowait", 0) for core in ours)
        children = self._process.cpu_times()
        return (
            time.perf_counter(),
            idle + time.process_time() + children.children_user + children.children_system,
        )

    def read(self) -> Load:
        wall, accounted = (
            now - then for now, then in zip(self._clocks(), self._start, strict=True)
        )
        cores = len(self._cores)
        return Load(wall_s=wall, other_cpu_s=cores * wall - accounted, cores=cores)


def captured(call: Callable[[], T]) -> T:
    """Makes the call between two marks on stderr, which show where its prints start and end."""
    os.write(2, CALL_START)
    value = call()
    os.write(2, CALL_END)
    return value


def clocked(call: Callable[[], object]) -> Clocks:
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    return Clocks(wall_s=time.perf_counter() - wall, cpu_s=time.process_time() - cpu)


def count_memory() -> None:
    """Picks the allocator that keeps statistics. It must happen before the first op."""
    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"


def peak_bytes() -> int | None:
    try:
        return tf.config.experimental.get_memory_info("CPU:0")["peak"]
    except ValueError:  # this build's allocator keeps no statistics
        return None
