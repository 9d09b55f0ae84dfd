"""Experiments on concurrency in TensorFlow's control flow.

The names here are the whole public API. Each is imported when it is first used, and only
`batches`, `parallel_iterations` and recording a callable or a block import TensorFlow into the
calling process.
"""

import importlib
from typing import Any

_HOMES = {
    "run": "workflows.run",
    "load": "workflows.report",
    "write_report": "workflows.report",
    "compare": "workflows.compare",
    "parse_log": "workflows.parse",
    "allowed_orders": "workflows.orders",
    "replay": "workflows.replay",
    "check": "workflows.check",
    "assert_schedule_independent": "workflows.check",
    "explain": "workflows.explain",
    "tune": "workflows.tune",
    "parallel_iterations": "worker.retracing.loop_setting",
    "inspect": "workflows.inspect",
    "record": "workflows.record",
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
