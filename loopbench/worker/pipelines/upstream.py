"""Finds the queues and iterators that a program's outputs draw on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from loopbench.errors import InputError
from loopbench.graph.effects import Effect, listed_effect


@dataclass
class Upstream:
    names: set[str] = field(default_factory=set)  # of every op that the outputs depend on
    runners: list[Any] = field(default_factory=list)
    initializers: list[str] = field(default_factory=list)  # of iterators, in graph order
    shared: list[str] = field(default_factory=list)  # sources whose readers compete


def is_pipeline(outputs: Any, graph: tf.Graph | None) -> bool:
    """Whether the outputs are Datasets, or tensors drawn from queue runners or an iterator."""
    if any(isinstance(leaf, tf.data.Dataset) for leaf in _leaves(outputs)):
        return True
    if graph is None:
        return False
    queues = _runners_by_queue(graph)
    return any(
        # An iterator that a loop reads is that loop's input, and the loop is what to measure.
        op.name in queues
        or (
            listed_effect(op.type) == Effect("take", "iterator") and op.inputs[0].op.type != "Enter"
        )
        for op in _ancestors(tensor.op for tensor in _graph_tensors(outputs))
    )


def trace(tensors: list[tf.Tensor], graph: tf.Graph) -> Upstream:
    """Walks back from the tensors, through each queue to the threads that fill it."""
    queues = _runners_by_queue(graph)
    found = Upstream()
    readers: dict[str, set[tuple[int, str]]] = defaultdict(set)
    stages = [[tensor.op for tensor in tensors]]
    for stage, roots in enumerate(stages):  # grows as it goes
        for op in _ancestors(roots):
            if (
                listed_effect(op.type) in (Effect("take", "queue"), Effect("take", "iterator"))
                and op.inputs
            ):
                readers[op.inputs[0].op.name].add((stage, op.name))
            if op.name in found.names:
                continue
            found.names.add(op.name)
            if op.name in queues:
                found.runners += queues[op.name]
                stages.append([fill for runner in queues[op.name] for fill in runner.enqueue_ops])
            elif op.type in ("Iterator", "IteratorV2"):
                stages.append([_initializer(op)])
    found.initializers = [
        op.name
        for op in graph.get_operations()
        if op.type == "MakeIterator" and op.name in found.names
    ]
    found.shared = [name for name, by in readers.items() if len({stage for stage, _ in by}) > 1]
    return found


def _initializer(iterator: tf.Operation) -> tf.Operation:
    makers = [op for op in iterator.outputs[0].consumers() if op.type == "MakeIterator"]
    if len(makers) != 1:
        raise InputError(
            f"The iterator {iterator.name} has {len(makers)} initializers, so its data is not "
            "known. Return the Dataset to measure instead."
        )
    return makers[0]


def _runners_by_queue(graph: tf.Graph) -> dict[str, list[Any]]:
    queues = defaultdict(list)
    for runner in graph.get_collection(tf.compat.v1.GraphKeys.QUEUE_RUNNERS):
        queues[runner.queue.queue_ref.op.name].append(runner)
    return dict(queues)


def _leaves(outputs: Any) -> list[Any]:
    try:
        return tf.nest.flatten(outputs)
    except (TypeError, ValueError):  # a dict whose keys cannot be sorted
        return []


def _graph_tensors(outputs: Any) -> list[tf.Tensor]:
    parts = tf.nest.flatten(
        [leaf for leaf in _leaves(outputs) if tf.is_tensor(leaf)], expand_composites=True
    )
    return [part for part in parts if tf.is_symbolic_tensor(part)]


def _ancestors(roots: Iterable[Any]) -> Iterator[tf.Operation]:
    stack = [root if isinstance(root, tf.Operation) else root.op for root in roots]
    seen = set()
    while stack:
        op = stack.pop()
        if op.name not in seen:
            seen.add(op.name)
            yield op
            stack += [tensor.op for tensor in op.inputs] + list(op.control_inputs)
