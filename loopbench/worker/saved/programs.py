"""Makes a program of a saved call or pipeline. No pass can tell it from one that was imported."""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from loopbench.errors import InputError
from loopbench.protocol.evidence import BuiltVariable, Excerpt, Mode
from loopbench.protocol.files import SCRATCH
from loopbench.protocol.jobs import CallJob, Job, Setup, SurveyJob
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.pipeline import Stage
from loopbench.protocol.recording import (
    RecordedCall,
    RecordedPipeline,
    SavedCall,
    SavedFunction,
    SavedPipeline,
    SavedSession,
    SavedTensor,
    Surroundings,
    parsed,
    read_recording,
)
from loopbench.worker.graphdef.large_constants import hold_in_variables
from loopbench.worker.graphdef.library import (
    all_nodes,
    functions_by_name,
    rename_functions,
)
from loopbench.worker.graphdef.nodes import must_compile
from loopbench.worker.graphdef.origins import Origins, SavedOrigins
from loopbench.worker.pipelines import sequential
from loopbench.worker.pipelines.lines import Lines
from loopbench.worker.pipelines.streams import DatasetFeed, Feed, GraphFeed
from loopbench.worker.program.function_mode import FunctionProgram, add_call
from loopbench.worker.program.programs import LoadedProgram, PipelineProgram, ProgramCopy, Recipe
from loopbench.worker.program.session_mode import SessionProgram, SetUp
from loopbench.worker.saved import callbacks
from loopbench.worker.saved.function_inputs import restored
from loopbench.worker.saved.rewritten import rewritten_call
from loopbench.worker.saved.store import Store
from loopbench.worker.tf_private.functions import call_function, register_functions
from loopbench.worker.tf_private.graphs import op_definition
from loopbench.worker.tf_private.patch_thread_pools import fix_thread_counts
from loopbench.worker.tf_private.protos import QueueRunnerDef


def load_recorded(setup: Setup, job: Job[Any], root: Path, folder: Path) -> LoadedProgram:
    """`root` is the recording's folder, and `folder` the job's."""
    assert setup.call is not None
    recording = read_recording(root)
    recorded = recording.at(setup.call)
    own_intra_threads = recorded.intra_threads if isinstance(recorded, RecordedCall) else None
    fix_thread_counts(setup.threads, setup.intra_threads or own_intra_threads)
    sys.argv = [recording.program, *setup.args]
    _enter(recording.at(setup.call).surroundings, folder / SCRATCH)
    if isinstance(recorded, RecordedCall):
        store = Store(root, recording.data_format, verify=isinstance(job, CallJob) and job.compares)
        return _saved_call(Recipe(setup, job), recorded, store, folder / SCRATCH)
    store = Store(root, recording.data_format, verify=isinstance(job, SurveyJob))
    return SavedPipelineProgram(Recipe(setup, job), recorded, store)


def _enter(surroundings: Surroundings, scratch: Path) -> None:
    """Restores the program's settings, and its folder if that exists: paths may be relative."""
    scratch.mkdir()
    os.chdir(surroundings.directory if os.path.isdir(surroundings.directory) else scratch)
    sys.path += surroundings.import_paths
    if surroundings.op_determinism:
        tf.config.experimental.enable_op_determinism()
    if surroundings.auto_jit:
        tf.config.optimizer.set_jit(True)


def _saved_call(recipe: Recipe, call: RecordedCall, store: Store, scratch: Path) -> LoadedProgram:
    if not call.saved:
        return EagerLoop(recipe, call)
    saved = parsed(SavedCall, store.get(call.saved), store.folder)
    graph = store.graph(saved.graph)
    if recipe.setup.rewrite:
        saved, graph = rewritten_call(saved, graph, recipe.setup.rewrite, call.retraced, store)
    require_ops(graph, saved.op_modules)
    tf.config.optimizer.set_experimental_options(saved.optimiser)
    if isinstance(saved.form, SavedSession):
        return SavedSessionCall(recipe, saved, graph, store, scratch)
    return SavedFunctionCall(recipe, saved, graph, store, scratch)


class ReplayedProgram(LoadedProgram):
    """What both kinds of saved call share."""

    saved: SavedCall

    @functools.cached_property
    def origins(self) -> Origins:
        return SavedOrigins(self.saved.lines)

    @functools.cached_property
    def defined_at(self) -> Source | None:
        return self.saved.lines.defined_at

    def excerpts(
        self, loops: Iterable[Source | None], in_loops: Iterable[Source | None]
    ) -> list[Excerpt]:
        return self.saved.lines.excerpts

    def _take(self, saved: SavedCall, store: Store, variables: Mapping[int, Any]) -> None:
        self.saved, self.structure = saved, saved.structure
        if saved.python:
            callbacks.install(store, saved.python, variables)


class SavedFunctionCall(ReplayedProgram, FunctionProgram):
    def __init__(self, recipe: Recipe, saved: SavedCall, graph: Any, store: Store, scratch: Path):
        assert isinstance(form := saved.form, SavedFunction)
        self._values = [restored(value, store, scratch) for value in form.values]
        owners = enumerate(value.owner for value in self._values)
        variables = {n: owner for n, owner in owners if isinstance(owner, tf.Variable)}
        self._take(saved, store, variables)
        recipe.variables = list(variables.values())
        super().__init__(recipe)
        self._inputs = [self._values[place].tensor for place in form.inputs]
        self._function_def = functions_by_name(graph)[form.name]
        for cell in hold_in_variables(graph, self.origins, form.name):
            cell.create()
        add_call(graph, self._function_def)
        self.definition = graph
        if must_compile(self._function_def.attr):
            self.compiled_at = saved.lines.asks_for_xla
        self.remember_start()

    def reset(self) -> None:
        super().reset()
        for value in self._values:
            value.reset()

    def untouched(self) -> ProgramCopy:
        graph = tf.compat.v1.GraphDef()
        graph.CopyFrom(self.definition)
        rename_functions(graph)
        register_functions(graph.library)
        name, signature = graph.node[-1].attr["f"].func.name, self._function_def.signature
        call = functools.partial(call_function, name, self._inputs, signature)
        return self.plain_copy(call)


class SavedSessionCall(ReplayedProgram, SessionProgram):
    def __init__(self, recipe: Recipe, saved: SavedCall, graph: Any, store: Store, scratch: Path):
        assert isinstance(form := saved.form, SavedSession)
        self._take(saved, store, {})
        super().__init__(recipe)

        def arrays(feeds: Mapping[str, SavedTensor]) -> dict[str, Any]:
            return {name: store.array(value) for name, value in feeds.items()}

        self.definition, self._form, self._held = (
            graph,
            form,
            hold_in_variables(graph, self.origins),
        )
        self._fetches, self._feeds, self._reads = form.fetches, arrays(form.feeds), form.reads
        self._set_up = [SetUp(step.ops, arrays(step.feeds)) for step in form.steps]
        for run, step in zip(self._set_up, form.steps, strict=True):
            if step.log_folder:
                run.feeds[step.log_folder] = str(scratch)
        self._config.ParseFromString(store.get(form.config))

    def trainable_variables(self) -> list[BuiltVariable]:
        return self._form.trainable

    def _resetting(self, session: Any) -> list[SetUp]:
        steps = zip(self._set_up, self._form.steps, strict=True)
        return [run for run, step in steps if not step.once and self.state & {"variables", "other"}]


class EagerLoop(LoadedProgram):
    """A loop that ran as plain Python. There is nothing to call."""

    mode: Mode = "eager"

    def __init__(self, recipe: Recipe, call: RecordedCall) -> None:
        super().__init__(recipe)
        self.call = call


class SavedPipelineProgram(PipelineProgram):
    def __init__(self, recipe: Recipe, recorded: RecordedPipeline, store: Store) -> None:
        assert recorded.saved
        super().__init__(recipe, recorded.mode, self._feed)
        self._saved = saved = parsed(SavedPipeline, store.get(recorded.saved), store.folder)
        self._store = store
        require_ops(store.graph(saved.graph), saved.op_modules)
        self.prediction, self.unseeded = saved.prediction, saved.unseeded
        for digest, split in saved.splits:
            origin = parsed(SavedPipeline, store.get(digest), store.folder)
            self.splits.append((functools.partial(self._dataset_feed, origin), split))

    def excerpts(
        self, loops: Iterable[Source | None], in_loops: Iterable[Source | None]
    ) -> list[Excerpt]:
        return self._saved.lines.excerpts

    def _install_python(self, saved: SavedPipeline) -> None:
        if saved.python:  # anew, so that each drain finds the callbacks in the same state
            callbacks.install(self._store, saved.python, {})

    def _dataset_feed(self, saved: SavedPipeline) -> DatasetFeed:
        self._install_python(saved)
        dtypes = list(map(tf.as_dtype, saved.dtypes))
        return DatasetFeed(lambda: self._store.graph(saved.graph), dtypes, _lines_of(saved))

    def _feed(self) -> Feed:
        saved, store = self._saved, self._store
        if not saved.calls:
            return self._dataset_feed(saved)
        self._install_python(saved)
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
        return GraphFeed(calls, set_up, self.recipe.setup.threads, _lines_of(saved), fetching)


def _lines_of(saved: SavedPipeline) -> Lines:
    origins = SavedOrigins(saved.lines)
    return lambda site: origins.source(site.body.function, site.node.name)


def require_ops(graph: Any, modules: Iterable[str]) -> None:
    functions = set(functions_by_name(graph))
    ops = {node.op for _, node in all_nodes(graph)} - functions

    def unknown() -> list[str]:
        return sorted(op for op in ops if not op_definition(op))

    for module in modules:
        if unknown():
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
            op_definition.cache_clear()
    if unknown():
        raise InputError(
            f"The recorded call uses the op {unknown()[0]}, which TensorFlow {tf.__version__} "
            "lacks here. Install the versions that it was recorded with. For an op from your own "
            "library, name a function that loads it: file.py:function."
        )
