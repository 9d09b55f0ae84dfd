"""Opens one build of a pipeline for reading: as it was written, or as a changed copy."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.errors import InputError
from loopbench.protocol.pipeline import Hazard, Stage, Traits
from loopbench.worker.graphdef.library import GraphBody, PlacedNode, reachable, rename_functions
from loopbench.worker.graphdef.node_reader import serialised
from loopbench.worker.pipelines import loops, sequential
from loopbench.worker.pipelines.lines import Lines, live_lines
from loopbench.worker.pipelines.stages import (
    StageNodes,
    mark_joined,
    parts_of,
    read_traits,
    shared_by,
)
from loopbench.worker.pipelines.upstream import (
    ancestors,
    divided_takes,
    queue_of,
    sources_of,
    trace,
)

v1 = tf.compat.v1
Stream = Iterator[list[np.ndarray]]
SetUp = tuple[list[str], Mapping[str, Any]]  # ops to run before reading, and their feeds


@dataclass(frozen=True)
class PipelineChange:
    """How a copy differs from the pipeline."""

    sequential: frozenset[int] = frozenset()  # stages, by their place in the traits
    frozen: bool = False
    producer: int = 0  # which of a queue's different enqueue ops its one thread runs
    patience_s: float = 0.0  # for one batch from a queue; 0 waits for ever
    delayed: bool = False  # the ops that can race in a loop are held up now and then

    def apply(self, graph_def: Any, parts: list[StageNodes]) -> list[StageNodes]:
        """Gives the parts that are sequential in the copy."""
        chosen = [part for n, part in enumerate(parts) if n in self.sequential]
        sequential.make_sequential(graph_def, chosen)
        sequential.keep_off_disk(graph_def)
        if self.delayed:
            loops.delay(op for part in parts for op in part.racing)
        if self.frozen:
            sequential.freeze(graph_def)
        return chosen


def _no_lines(_: PlacedNode) -> None:
    return None


class GraphFeed:
    """Tensors in a graph. Each reading has a Session of its own, so its queues start empty."""

    def __init__(
        self,
        calls: Sequence[Sequence[tf.Tensor]],
        set_up: Sequence[SetUp] | None,
        threads: int,
        lines: Lines,
        fetching: Stage | None = None,
    ) -> None:
        """`calls` has the tensors of each Session.run, and `fetching` their lines if there are
        several. Without `set_up`, all that the graph's collections name is initialised."""
        tensors = [tensor for call in calls for tensor in call]
        self._graph, self._lines, self._fetching = tensors[0].graph, lines, fetching
        self._tensors, self._upstream = tensors, trace(tensors, self._graph)
        self._divided = list(divided_takes(tensors, self._upstream.names))
        self._calls = [[tensor.name for tensor in call] for call in calls]
        self._fetches = [tensor.name for tensor in tensors]
        self._set_up = self._usual_set_up() if set_up is None else set_up
        self._config = v1.ConfigProto(inter_op_parallelism_threads=threads)
        self._config.use_per_session_threads = True  # or the first Session's pool is reused

    def _usual_set_up(self) -> list[SetUp]:
        with self._graph.as_default():
            variables = [each.initializer for each in v1.global_variables() + v1.local_variables()]
            tables = v1.get_collection(v1.GraphKeys.TABLE_INITIALIZERS)
        steps = [[op.name for op in step] for step in (variables, tables) if step]
        return [(ops, {}) for ops in (*steps, *([name] for name in self._upstream.initializers))]

    def traits(self) -> Traits:
        graph_def, names = self._graph.as_graph_def(), self._upstream.names
        stages = [part.stage for part in self._parts(graph_def, self._lines)]
        traits = read_traits(graph_def, self._fetches, names, stages, self._lines)
        traits.producers = max((len(set(fills)) for fills in self._fills().values()), default=1)
        return traits

    def _parts(self, graph_def: Any, lines: Lines) -> list[StageNodes]:
        top = GraphBody(graph_def)

        def line(op: tf.Operation) -> Any:
            return lines(PlacedNode(top, top.by_name[op.name]))

        parts = parts_of(graph_def, self._fetches, self._upstream.names, lines)
        for queue, fills in self._fills().items():
            if len(fills) > 1:
                work = top.with_callees(top.by_name[op.name] for op in ancestors(fills[:1]))
                producers = tuple(map(line, sources_of(fills[:1])))
                stage = Stage(
                    "threads",
                    line(fills[0]),
                    len(fills),
                    True,
                    True,
                    shared_by(work, lines),
                    producers,
                )
                parts.append(StageNodes(stage, queue=queue))
        readers = [self._tensors, *([op] for ops in self._fills().values() for op in set(ops))]
        for sources in (found for found in map(sources_of, readers) if len(found) > 1):
            names = trace([source.outputs[0] for source in sources], self._graph).names
            mark_joined(parts, reachable(graph_def, names))
        for takes in self._divided:
            at = tuple(map(line, takes))
            sites = [PlacedNode(top, top.by_name[op.name]) for op in takes]
            parts.append(StageNodes(Stage("takes", at[-1], len(at), others=at), sites))
        for source, readers in self._upstream.shared.items():
            others = tuple(map(line, readers))
            parts.append(
                StageNodes(Stage("shared_producer", line(source), None, True, others=others))
            )
        return parts + [StageNodes(stage) for stage in filter(None, [self._fetching])]

    def can_freeze(self) -> bool:
        return sequential.can_freeze(self._graph.as_graph_def(), self._upstream.names)

    def open(self, change: PipelineChange | None = None) -> AbstractContextManager[Stream]:
        if change is None:
            return self._read(self._graph, self._upstream.runners, self._calls, None)
        graph_def = self._graph.as_graph_def()
        chosen = change.apply(graph_def, self._parts(graph_def, _no_lines))
        fills, runners = self._fills(), {}
        with tf.Graph().as_default() as copy:
            tf.import_graph_def(graph_def, name="")
            for n, runner in enumerate(self._upstream.runners):
                proto, queue = runner.to_proto(), queue_of(runner)
                if alone := any(part.queue == queue for part in chosen):
                    different = list(dict.fromkeys(op.name for op in fills[queue]))
                    proto.enqueue_op_name[:] = [different[change.producer % len(different)]]
                runners[queue if alone else str(n)] = v1.train.QueueRunner.from_proto(proto)
        together = any(part.stage.kind == "fetches" for part in chosen)
        options = v1.RunOptions(timeout_in_ms=int(change.patience_s * 1000))
        calls = [self._fetches] if together else self._calls
        return self._read(copy, list(runners.values()), calls, options)

    def _fills(self) -> dict[str, list[tf.Operation]]:
        """For each queue, the enqueue op of each of its threads."""
        fills: dict[str, list[tf.Operation]] = {}
        for runner in self._upstream.runners:
            ops = (getattr(op, "op", op) for op in runner.enqueue_ops)
            fills.setdefault(queue_of(runner), []).extend(ops)
        return fills

    @contextmanager
    def _read(
        self, graph: tf.Graph, runners: list[Any], calls: list[list[str]], options: Any
    ) -> Iterator[Stream]:
        session = v1.Session(graph=graph, config=self._config)
        coordinator = tf.train.Coordinator()

        def fetch() -> list[Any]:
            return [value for call in calls for value in session.run(call, options=options)]

        def stream() -> Stream:
            for runner in runners:
                runner.create_threads(session, coordinator, daemon=True, start=True)
            yield from _until_end(fetch)

        try:
            for ops, feeds in self._set_up:
                session.run(ops, feeds)
            yield stream()
        finally:
            coordinator.request_stop()
            try:
                # Raises a thread's error, which to the reader looked like the end of the data.
                coordinator.join(stop_grace_period_secs=5, ignore_live_threads=True)
            finally:
                session.close()


class DatasetFeed:
    """A Dataset outside any graph. One that was saved has only its `definition`."""

    def __init__(
        self,
        definition: Callable[[], Any],
        dtypes: Sequence[tf.DType],
        lines: Lines,
        dataset: tf.data.Dataset | None = None,
    ) -> None:
        self._definition, self.dataset, self._lines = definition, dataset, lines
        self._dtypes = dtypes

    def traits(self) -> Traits:
        try:
            graph_def = self._definition()
        except tf.errors.OpError:
            return Traits(hazards=[Hazard("unread_graph")])
        roots = _roots(graph_def)
        stages = [part.stage for part in parts_of(graph_def, roots, None, self._lines)]
        return read_traits(graph_def, roots, None, stages, self._lines)

    def can_freeze(self) -> bool:
        return sequential.can_freeze(self._definition(), None)

    @contextmanager
    def open(self, change: PipelineChange | None = None) -> Iterator[Stream]:
        own = change is None and self.dataset is not None
        dataset: Any = self.dataset if own else self._copy(change or PipelineChange())
        stream = ([np.asarray(part) for part in dense(element)] for element in dataset)
        try:
            yield stream
        finally:
            stream.close()  # drops the iterator, which ends its threads

    def built(self, change: PipelineChange) -> "DatasetFeed":
        """One copy, so that each reading is a further pass over it."""
        return DatasetFeed(self._definition, self._dtypes, self._lines, self._copy(change))

    def _copy(self, change: PipelineChange) -> tf.data.Dataset:
        graph_def = self._definition()
        change.apply(graph_def, parts_of(graph_def, _roots(graph_def), None, _no_lines))
        rename_functions(graph_def)  # or a random op would go on where the last copy's stopped
        variant = tf.raw_ops.DatasetFromGraph(graph_def=graph_def.SerializeToString())
        specs = tuple(tf.TensorSpec(None, dtype) for dtype in self._dtypes)
        return tf.data.experimental.from_variant(variant, specs)


Feed = GraphFeed | DatasetFeed


def feed_of(outputs: Any, graph: tf.Graph | None, threads: int, program_file: str) -> Feed:
    """The feed for what a program's function returned."""
    lines, dataset = live_lines(graph, program_file), _as_dataset(outputs)
    if graph is None:
        assert dataset is not None
        definition, dtypes = definition_of(dataset)
        return DatasetFeed(definition, dtypes, lines, dataset)
    with graph.as_default():
        if dataset is not None:
            outputs = v1.data.make_initializable_iterator(dataset).get_next()
        return GraphFeed([dense(outputs)], None, threads, lines)


def definition_of(dataset: tf.data.Dataset) -> tuple[Callable[[], Any], list[tf.DType]]:
    """What makes a GraphDef of the dataset, with dense tensors for elements, and their types."""
    if not all(isinstance(s, tf.TensorSpec) for s in tf.nest.flatten(dataset.element_spec)):
        dataset = dataset.map(lambda *element: tuple(dense(element)))
    dtypes = [spec.dtype for spec in tf.nest.flatten(dataset.element_spec)]
    return functools.partial(_serialised, dataset), dtypes


def _serialised(dataset: tf.data.Dataset) -> Any:
    return serialised(tf.data.experimental.to_variant(dataset))


def _roots(graph_def: Any) -> list[str]:
    return [node.name for node in graph_def.node if node.op == "_Retval"]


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


def dense(outputs: Any) -> list[tf.Tensor]:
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
