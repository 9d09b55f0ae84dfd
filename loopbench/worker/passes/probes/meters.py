"""Small instruments: marks around a call's prints, its clocks and its memory."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

from loopbench.protocol.evidence import Clocks
from loopbench.protocol.files import CALL_END, CALL_START

T = TypeVar("T")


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
