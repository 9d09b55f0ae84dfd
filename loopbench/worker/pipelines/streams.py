"""Opens one build of a pipeline for reading: as it was written, or made sequential."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.errors import InputError
from loopbench.protocol.evidence import Traits
from loopbench.worker.pipelines.nodes import read_traits
from loopbench.worker.pipelines.sequential import make_sequential
from loopbench.worker.pipelines.upstream import trace
from loopbench.worker.program.node_reader import serialised

v1 = tf.compat.v1
Stream = Iterator[list[np.ndarray]]


class GraphFeed:
    """Tensors in a graph. Each reading has a Session of its own, so its queues start empty."""

    def __init__(self, outputs: Any, graph: tf.Graph, threads: int) -> None:
        with graph.as_default():
            if (dataset := _as_dataset(outputs)) is not None:
                outputs = v1.data.make_initializable_iterator(dataset).get_next()
            tensors = _dense(outputs)
            variables = [each.initializer for each in v1.global_variables() + v1.local_variables()]
            tables = v1.get_collection(v1.GraphKeys.TABLE_INITIALIZERS)
        self._graph = graph
        self._upstream = trace(tensors, graph)
        self._fetches = [tensor.name for tensor in tensors]
        self._setup = [[op.name for op in step] for step in (variables, tables) if step]
        self._setup += [[name] for name in self._upstream.initializers]
        self._config = v1.ConfigProto(inter_op_parallelism_threads=threads)
        self._config.use_per_session_threads = True  # or the first Session's pool is reused
        self.shared = self._upstream.shared

    def traits(self) -> Traits:
        traits = read_traits(self._graph.as_graph_def(), self._fetches, self._upstream.names)
        for fills in self._fills().values():
            traits.producers = max(traits.producers, len(set(fills)))
            if len(fills) > 1:
                traits.races.append(f"{len(fills)} threads fill one queue")
        if self.shared:
            traits.races.append(f"several threads read {self.shared[0]}")
        return traits

    def open(self) -> AbstractContextManager[Stream]:
        return self._read(self._graph, self._upstream.runners, None)

    def open_sequential(
        self, keep_remainder: bool, producer: int, patience_s: float
    ) -> AbstractContextManager[Stream]:
        """One thread fills each queue, with the `producer`-th of its different enqueue ops."""
        graph_def = self._graph.as_graph_def()
        make_sequential(graph_def, self._fetches, keep_remainder)
        fills = self._fills()
        runners = {}
        with tf.Graph().as_default() as copy:
            tf.import_graph_def(graph_def, name="")
            for runner in self._upstream.runners:
                different = list(dict.fromkeys(fills[_queue(runner)]))
                proto = runner.to_proto()
                proto.enqueue_op_name[:] = [different[producer % len(different)]]
                runners[_queue(runner)] = v1.train.QueueRunner.from_proto(proto)
        options = v1.RunOptions(timeout_in_ms=int(patience_s * 1000))
        return self._read(copy, list(runners.values()), options)

    def _fills(self) -> dict[str, list[str]]:
        """For each queue, the enqueue op of each of its threads."""
        fills: dict[str, list[str]] = {}
        for runner in self._upstream.runners:
            fills.setdefault(_queue(runner), []).extend(op.name for op in runner.enqueue_ops)
        return fills

    @contextmanager
    def _read(self, graph: tf.Graph, runners: list[Any], options: Any) -> Iterator[Stream]:
        session = v1.Session(graph=graph, config=self._config)
        coordinator = tf.train.Coordinator()

        def stream() -> Stream:
            for runner in runners:
                runner.create_threads(session, coordinator, daemon=True, start=True)
            yield from _until_end(lambda: session.run(self._fetches, options=options))

        try:
            for step in self._setup:
                session.run(step)
            yield stream()
        finally:
            coordinator.request_stop()
            try:
                # Raises a thread's error, which to the reader looked like the end of the data.
                coordinator.join(stop_grace_period_secs=5, ignore_live_threads=True)
            finally:
                session.close()


class EagerFeed:
    """A Dataset outside any graph."""

    def __init__(self, outputs: Any) -> None:
        self._dataset: Any = _as_dataset(outputs)
        self.shared: list[str] = []

    def traits(self) -> Traits:
        try:
            return read_traits(*_serialised(self._dataset), None)
        except tf.errors.OpError:
            return Traits(races=["its graph could not be read"])

    def open(self) -> AbstractContextManager[Stream]:
        return self._read(self._dataset)

    def open_sequential(
        self, keep_remainder: bool, producer: int, patience_s: float
    ) -> AbstractContextManager[Stream]:
        dataset = self._dataset
        if not all(isinstance(s, tf.TensorSpec) for s in tf.nest.flatten(dataset.element_spec)):
            dataset = dataset.map(lambda *element: tuple(_dense(element)))
        graph_def, roots = _serialised(dataset)
        make_sequential(graph_def, roots, keep_remainder)
        variant = tf.raw_ops.DatasetFromGraph(graph_def=graph_def.SerializeToString())
        specs = tuple(tf.TensorSpec(None, s.dtype) for s in tf.nest.flatten(dataset.element_spec))
        return self._read(tf.data.experimental.from_variant(variant, specs))

    @contextmanager
    def _read(self, dataset: tf.data.Dataset) -> Iterator[Stream]:
        stream = ([np.asarray(part) for part in _dense(element)] for element in dataset)
        try:
            yield stream
        finally:
            stream.close()  # drops the iterator, which ends its threads


Feed = GraphFeed | EagerFeed


def _queue(runner: Any) -> str:
    return runner.queue.queue_ref.op.name  # `runner.name` differs inside and outside a graph


def _until_end(fetch: Callable[[], list[Any]]) -> Stream:
    while True:
        try:
            values = fetch()
        except tf.errors.OutOfRangeError:
            return
        yield [np.asarray(v, dtype=object if isinstance(v, bytes) else None) for v in values]


def _as_dataset(outputs: Any) -> tf.data.Dataset | None:
    leaves = tf.nest.flatten(outputs)
    if not any(isinstance(leaf, tf.data.Dataset) for leaf in leaves):
        return None
    if len(leaves) > 1:
        raise InputError(
            f"The program returned {len(leaves)} things, a Dataset among them. Return one "
            "Dataset; tf.data.Dataset.zip joins those that are read together."
        )
    return leaves[0]


def _dense(outputs: Any) -> list[tf.Tensor]:
    tensors = []
    for leaf in tf.nest.flatten(outputs):
        if isinstance(leaf, tf.RaggedTensor):
            tensors.append(leaf.to_tensor())
        elif isinstance(leaf, tf.SparseTensor):
            tensors.append(tf.sparse.to_dense(leaf, validate_indices=False))
        elif isinstance(leaf, tf.Tensor):
            tensors.append(leaf)
    if not tensors:
        raise InputError("The pipeline's elements hold no tensors. Batch or flatten its windows.")
    return tensors


def _serialised(dataset: tf.data.Dataset) -> tuple[Any, list[str]]:
    """A Dataset's GraphDef, and the name of its output."""
    graph_def = serialised(tf.data.experimental.to_variant(dataset))
    return graph_def, [node.name for node in graph_def.node if node.op == "_Retval"]
