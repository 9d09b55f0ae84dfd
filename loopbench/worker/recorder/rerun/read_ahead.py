"""Finds the datasets whose functions read a variable that the script then changes.

tf.data may run such a function ahead of the step that writes the variable, or after it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from loopbench.comparing import digest
from loopbench.graph.body import closure
from loopbench.protocol.loop_graph import Source
from loopbench.worker.sources import source_of, stack_of
from loopbench.worker.tf_private.datasets import functions_of, input_datasets
from loopbench.worker.tf_private.eager import off_the_tape
from loopbench.worker.tf_private.functions import variables_of

_MOST_DATASETS, _MOST_VARIABLES = 32, 64


class _Read(NamedTuple):
    variable: Any
    source: Source | None
    digest: str


def _digest(variable: Any) -> str:
    with off_the_tape(), tf.init_scope():
        return digest(np.asarray(variable.numpy()))


class ReadAheadWatch:
    def __init__(self, program_file: Callable[[], str]) -> None:
        self._program_file = program_file
        self._reads: dict[int, _Read] = {}
        self._datasets = 0

    def on_dataset(self, dataset: tf.data.Dataset) -> None:
        self._datasets += 1
        if self._datasets > _MOST_DATASETS or not tf.executing_eagerly():
            return
        for stage in closure([dataset], input_datasets):
            for function in functions_of(stage):
                self._note(function.graph)

    def _note(self, graph: Any) -> None:
        ops = (
            op for op in graph.get_operations() if any(x.dtype == tf.resource for x in op.inputs)
        )
        source = next((source_of(stack_of(op), self._program_file()) for op in ops), None)
        for variable in variables_of(graph):
            is_new = id(variable) not in self._reads and len(self._reads) < _MOST_VARIABLES
            if is_new and variable.dtype.is_floating:  # a random layer counts in whole numbers
                self._reads[id(variable)] = _Read(variable, source, _digest(variable))

    def lines(self) -> list[Source | None]:
        changed = (read for read in self._reads.values() if _digest(read.variable) != read.digest)
        return list(dict.fromkeys(read.source for read in changed))
