"""Makes a program of a saved input pipeline."""

from collections.abc import Iterable

import tensorflow as tf
from tensorflow.core.protobuf.queue_runner_pb2 import QueueRunnerDef

from loopbench.protocol.evidence import Excerpt
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.pipeline import Stage
from loopbench.protocol.recording import RecordedPipeline, SavedPipeline, parsed
from loopbench.worker.pipelines import sequential
from loopbench.worker.pipelines.nodes import Site
from loopbench.worker.pipelines.streams import DatasetFeed, Feed, GraphFeed
from loopbench.worker.program.origins import SavedOrigins
from loopbench.worker.program.programs import PipelineProgram, Recipe
from loopbench.worker.saved import callbacks
from loopbench.worker.saved.programs import require_ops
from loopbench.worker.saved.store import Store


class SavedPipelineProgram(PipelineProgram):
    def __init__(self, recipe: Recipe, recorded: RecordedPipeline, store: Store) -> None:
        assert recorded.saved
        super().__init__(recipe, recorded.mode, self._feed)
        self._saved = saved = parsed(SavedPipeline, store.get(recorded.saved), store.folder)
        self._store = store
        if saved.op_determinism:
            tf.config.experimental.enable_op_determinism()
        require_ops(store.graph(saved.graph), saved.op_modules)

    def excerpts(
        self, loops: Iterable[Source | None], in_loops: Iterable[Source | None]
    ) -> list[Excerpt]:
        return self._saved.lines.excerpts

    def _line(self, site: Site) -> Source | None:
        return SavedOrigins(self._saved.lines).source(site.scope.function, site.node.name)

    def _feed(self) -> Feed:
        saved, store = self._saved, self._store
        if saved.python:  # anew, so that each drain finds the callbacks in the same state
            callbacks.install(store.get(saved.python), {})
        if not saved.calls:
            dtypes = list(map(tf.as_dtype, saved.dtypes))
            return DatasetFeed(lambda: store.graph(saved.graph), dtypes, self._line)
        definition = store.graph(saved.graph)
        sequential.keep_off_disk(definition)
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(definition, name="")
            for runner in saved.runners:
                proto = QueueRunnerDef.FromString(store.get(runner))
                tf.compat.v1.train.add_queue_runner(
                    tf.compat.v1.train.QueueRunner.from_proto(proto)
                )
        calls = [list(map(graph.get_tensor_by_name, call)) for call in saved.calls]
        set_up = [
            (step.ops, {name: store.array(value) for name, value in step.feeds.items()})
            for step in saved.steps
        ]
        at = tuple(saved.fetched_at)
        fetching = Stage("fetches", at[0], len(at), others=at) if at else None
        return GraphFeed(calls, set_up, self.recipe.setup.threads, self._line, fetching)
