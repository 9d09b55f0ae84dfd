"""Experiments on concurrency in TensorFlow's control flow.

The names here are the whole public API. Each is imported when it is first used, and only
`batches`, `parallel_iterations` and recording a callable or a block import TensorFlow into the
calling process.
"""

import importlib
from typing import Any

_HOMES = {
    "run": "commands.run",
    "load": "commands.report",
    "write_report": "commands.report",
    "compare": "commands.compare",
    "parse_log": "commands.parse",
    "allowed_orders": "commands.orders",
    "replay": "commands.replay",
    "check": "commands.check",
    "assert_schedule_independent": "commands.check",
    "explain": "commands.explain",
    "tune": "commands.tune",
    "parallel_iterations": "worker.tf_private.patch_parallel_iterations",
    "inspect": "commands.inspect",
    "record": "commands.record",
    "select": "scopes",
    "batches": "pipelines.array_batches",
    "LoopbenchError": "errors",
    "InputError": "errors",
    "ProgramError": "errors",
    "InternalError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'loopbench' has no attribute '{name}'")
    return getattr(importlib.import_module(f"loopbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
