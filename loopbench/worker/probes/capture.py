"""Marks where each call's prints begin and end in the job's stderr."""

import os
from collections.abc import Callable
from typing import TypeVar

from loopbench.protocol.jobs import CALL_END, CALL_START

T = TypeVar("T")


def captured(call: Callable[[], T]) -> T:
    os.write(2, CALL_START)
    value = call()
    os.write(2, CALL_END)
    return value
