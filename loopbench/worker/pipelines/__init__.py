"""Drains a program's input pipeline and records which sample arrived where."""

from loopbench.worker.pipelines.draining import drain
from loopbench.worker.pipelines.upstream import is_pipeline

__all__ = ["drain", "is_pipeline"]
