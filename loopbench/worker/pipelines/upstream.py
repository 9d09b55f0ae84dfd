"""Finds the queues and iterators that a program's outputs draw on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from loopbench.errors import InputError
from loopbench.graph.effects import OpEffect, listed_effect
from loopbench.worker.graphdef.nodes import ENTERS, PASSES_ON, WHILES


@dataclass
class Upstream:
    names: set[str] = field(default_factory=set)  # of every op that the outputs depend on
    runners: list[Any] = field(default_factory=list)
    initializers: list[str] = field(default_factory=list)  # of iterators, in graph order
    # For each source whose readers compete, an op of each reader.
    shared: dict[tf.Operation, list[tf.Operation]] = field(default_factory=dict)


def is_pipeline(outputs: Any, graph: tf.Graph | None) -> bool:
    """Whether the outputs are Datasets, or tensors drawn from queue runners or an iterator."""
    if any(isinstance(leaf, tf.data.Dataset) for leaf in _leaves(outputs)):
        return True
    if graph is None:
        return False
    queues = runners_by_queue(graph)
    ops = list(ancestors(tensor.op for tensor in _graph_tensors(outputs)))
    takes = (op for op in ops if listed_effect(op.type) == OpEffect("take", "iterator"))
    # An iterator that a loop reads is that loop's input, even if it is read outside it too. The
    # loop is then what to measure.
    in_loops = {_maker(x) for op in ops if op.type in (*ENTERS, *WHILES) for x in op.inputs}
    return any(op.name in queues for op in ops) or any(
        _maker(op.inputs[0]) not in in_loops for op in takes
    )


def _maker(handle: tf.Tensor) -> tf.Operation:
    """The op that it comes from, outside the loops and branches that hand it on."""
    while handle.op.type in PASSES_ON:
        handle = handle.op.inputs[0]
    return handle.op


def trace(tensors: list[tf.Tensor], graph: tf.Graph) -> Upstream:
    """Walks back from the tensors, through each queue to the threads that fill it."""
    queues = runners_by_queue(graph)
    found = Upstream()
    readers: dict[tf.Operation, dict[int, tf.Operation]] = defaultdict(dict)
    stages = [[tensor.op for tensor in tensors]]
    for stage, roots in enumerate(stages):  # grows as it goes
        for op in ancestors(roots):
            if source := taken_from(op):
                readers[source][stage] = _op_of(roots[0])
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
    found.shared = {source: list(by.values()) for source, by in readers.items() if len(by) > 1}
    return found


def taken_from(op: tf.Operation) -> tf.Operation | None:
    """The queue or the iterator that the op takes its next element from, if it does."""
    if op.type.startswith("ReaderRead"):
        return op.inputs[1].op
    takes = listed_effect(op.type) in (OpEffect("take", "queue"), OpEffect("take", "iterator"))
    return op.inputs[0].op if takes and op.inputs else None


def divided_takes(tensors: list[tf.Tensor], names: set[str]) -> Iterator[list[tf.Operation]]:
    """Groups of ops that take from one source, where each is used for other parts of a sample."""
    ops = [op for op in tensors[0].graph.get_operations() if op.name in names]
    used = {x for op in ops for x in op.inputs} | set(tensors)
    alike: dict[Any, list[tf.Operation]] = defaultdict(list)
    for op in filter(taken_from, ops):
        if not op.type.startswith("Reader"):
            alike[op.inputs[0], op.type].append(op)
    for takes in alike.values():
        parts = [x.value_index for op in takes for x in op.outputs if x in used]
        if len(takes) > 1 and len(set(parts)) == len(parts):
            yield takes


def sources_of(roots: Iterable[Any]) -> list[tf.Operation]:
    """The queues and iterators that these ops or tensors take from themselves, in graph order."""
    sources = set(filter(None, map(taken_from, ancestors(roots))))
    ops = next(iter(sources)).graph.get_operations() if sources else ()
    return [op for op in ops if op in sources]


def _initializer(iterator: tf.Operation) -> tf.Operation:
    makers = [op for op in iterator.outputs[0].consumers() if op.type == "MakeIterator"]
    if len(makers) != 1:
        raise InputError(
            f"The iterator {iterator.name} has {len(makers)} initializers, so its data is not "
            "known. Return the Dataset to measure instead."
        )
    return makers[0]


def runners_by_queue(graph: tf.Graph) -> dict[str, list[Any]]:
    queues = defaultdict(list)
    for runner in graph.get_collection(tf.compat.v1.GraphKeys.QUEUE_RUNNERS):
        queues[queue_of(runner)].append(runner)
    return dict(queues)


def queue_of(runner: Any) -> str:
    """The name of its op. `runner.name` differs inside and outside a graph."""
    return _op_of(getattr(runner.queue, "queue_ref", runner.queue)).name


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


def _op_of(element: Any) -> tf.Operation:
    return element if isinstance(element, tf.Operation) else element.op


def ancestors(roots: Iterable[Any]) -> Iterator[tf.Operation]:
    stack = list(map(_op_of, roots))
    seen = set()
    while stack:
        op = stack.pop()
        if op.name not in seen:
            seen.add(op.name)
            yield op
            stack += [tensor.op for tensor in op.inputs] + list(op.control_inputs)
