"""Measures how much of this process's cores other processes use."""

import time

import psutil

from loopbench.protocol.evidence import Load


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
