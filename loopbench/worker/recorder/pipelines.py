"""Notices the input pipelines that a program reads, and saves them once it has ended.

A pipeline is saved from its start, so the program is not held up and nothing is read from it.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import tensorflow as tf

from loopbench.graph.body import closure
from loopbench.graph.effects import listed_effect
from loopbench.protocol.free_runs import Generator
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.pipeline import Prediction
from loopbench.protocol.recording import (
    RecordedPipeline,
    SavedLines,
    SavedPipeline,
    SetupRun,
    Surroundings,
)
from loopbench.protocol.splits import Split
from loopbench.worker.graphdef.library import fill_library, name_of, reachable
from loopbench.worker.pipelines.lines import Stack, live_lines, made_by
from loopbench.worker.pipelines.streams import definition_of
from loopbench.worker.pipelines.upstream import ancestors, runners_by_queue, taken_from
from loopbench.worker.recorder.fetches import Fetch, FetchHistory, separate
from loopbench.worker.recorder.pass_progress import ProgressWatch
from loopbench.worker.recorder.saving import GraphCall, op_modules, why_unsaved
from loopbench.worker.recorder.session_call import SessionCall
from loopbench.worker.recorder.splits import SplitWatch
from loopbench.worker.recorder.surroundings import Moment, SurroundingsWatch
from loopbench.worker.saved import callbacks
from loopbench.worker.saved.session_state import fed_as_saved
from loopbench.worker.saved.store import Store, Unsavable, refusal
from loopbench.worker.sources import (
    current_stack,
    excerpts,
    is_installed,
    places_of,
    source_of,
    stack_of,
)
from loopbench.worker.tf_private.datasets import input_datasets
from loopbench.worker.tf_private.functions import function_definition
from loopbench.worker.tf_private.patch_keras_runs import is_predicting

MOST_PIPELINES = 6
_WRAPPING = re.compile(r"data_adapter|[/\\]distribute[/\\]")
_PEEKING = re.compile(r"\bnext\(\s*(iter\(|[\w.]+\.as_numpy_iterator\()")
_AS_FUNCTION = "Return it from a function, and give loopbench file.py:function."
_Splits = dict[Hashable, list[tuple[str, Split]]]  # by pipeline, as a SavedPipeline has them


class PipelineWatch:
    def __init__(
        self, surroundings: SurroundingsWatch, unseeded: Callable[[], list[Generator]]
    ) -> None:
        """`unseeded` gives the generators that the program has drawn from without a seed."""
        self._surroundings, self._unseeded = surroundings, unseeded
        self._unseeded_at: dict[Moment, list[Generator]] = {}
        self._moments: dict[Hashable, Moment] = {}  # of each dataset's or fetch's first use
        self.environments: dict[str, dict[str, str | None]] = {}  # by name, once they are saved
        self._datasets: dict[Any, tf.data.Dataset] = {}
        self._predicted_at: dict[Hashable, Stack] = {}
        self._fetches, self._splits = FetchHistory(), SplitWatch()
        self.progress = ProgressWatch()

    def on_dataset(self, dataset: tf.data.Dataset) -> None:
        """Notes a dataset that is being read. One that each epoch builds again is kept once."""
        if (own := _users_part(dataset)) is None:
            return
        self.progress.on_pass(own, progress := self._splits.on_read(own))
        if not tf.executing_eagerly() and _is_peek(source_of(current_stack(), "")):
            progress.taken = 1
        if len(self._datasets) > 2 * MOST_PIPELINES:
            return
        if (identity := _identity(own)) not in self._datasets:
            self._datasets[identity] = own
            self._note_moment(identity)
        if is_predicting():
            self._predicted_at.setdefault(identity, tuple(current_stack()))

    def _note_moment(self, key: Hashable) -> None:
        self._moments[key] = self._surroundings.moment()
        self._unseeded_at[self._moments[key]] = self._unseeded()
        self._surroundings.first_dataset = self._surroundings.first_dataset or self._moments[key]

    def on_call(self, call: GraphCall, here: Callable[[], Source | None]) -> None:
        if isinstance(call, SessionCall):
            if not self._fetches.knows(call) and (fetch := self._fetches.meet(call, here())):
                self._note_moment(fetch)
                self._moments[fetch].count_reads_from(None)  # its queues have been filling
            self._fetches.follow(call)

    def recorded(
        self, store: Store | None, program_file: str, stopped: bool
    ) -> list[RecordedPipeline]:
        """Without a store they are only listed. Nothing that goes wrong reaches the program."""
        found = []
        splits = self._saved_splits(store, program_file, stopped) if store else {}
        for number, (mode, source, save, moment) in enumerate(self._all(program_file, splits), 1):
            name = f"pipeline-{number}" if number > 1 else "pipeline"
            saved = unsaved = None
            surroundings = Surroundings(directory=moment.directory)
            try:
                if store and number <= MOST_PIPELINES:
                    pipeline, surroundings = save(store, program_file), moment.saved(store)
                    # A later draw can reach the pipeline only through its callbacks.
                    unseeded = self._unseeded() if pipeline.python else self._unseeded_at[moment]
                    pipeline = pipeline.model_copy(update={"unseeded": unseeded})
                    saved = store.put(pipeline.model_dump_json().encode())
                    self.environments[name] = moment.environment
                elif store:
                    unsaved = f"only the first {MOST_PIPELINES} are. {_AS_FUNCTION}"
            except tf.errors.OpError as error:
                unsaved = f"TensorFlow cannot save it ({refusal(error)}). {_AS_FUNCTION}"
            except Exception as error:
                unsaved = why_unsaved(error)
            found.append(
                RecordedPipeline(
                    name=name,
                    source=source,
                    mode=mode,
                    saved=saved,
                    unsaved=unsaved,
                    surroundings=surroundings,
                )
            )
        return found

    def _listed_datasets(self) -> Iterator[tuple[Hashable, tf.data.Dataset]]:
        for identity, dataset in self._datasets.items():
            # A look at the first few elements of another pipeline adds nothing to that one.
            whole = input_datasets(dataset) if "Take" in type(dataset).__name__ else []
            is_look = whole and _identity(whole[0]) in self._datasets
            if identity in self._predicted_at or not is_look:
                yield identity, dataset

    def _saved_splits(self, store: Store, file: str, stopped: bool) -> _Splits:
        """Gives each split to one pipeline, if possible to one that reads a part of it."""
        kept = dict(list(self._listed_datasets())[:MOST_PIPELINES])
        saved: _Splits = {}
        # An origin that cannot be saved is also part of a pipeline, whose entry says why.
        with contextlib.suppress(Exception):
            if stopped:
                self._splits.on_stop()
            for found in self._splits.splits(file) if kept else ():
                closeness = {key: self._splits.closeness(kept[key], found) for key in kept}
                if closeness[closest := max(kept, key=closeness.__getitem__)]:
                    origin = _saved_dataset(found.origins[0], store, file)
                    digest = store.put(origin.model_dump_json().encode())
                    saved.setdefault(closest, []).append((digest, found.split))
        return saved

    def _all(
        self, file: str, splits: _Splits
    ) -> Iterator[tuple[Any, Source | None, Callable[[Store, str], SavedPipeline], Moment]]:
        for identity, dataset in self._listed_datasets():
            predicted_at = self._predicted_at.get(identity)
            save = functools.partial(
                _saved_dataset,
                dataset,
                splits=splits.get(identity, []),
                prediction=Prediction(source_of(predicted_at, file)) if predicted_at else None,
            )
            yield "eager", source_of(_made_at(dataset), file), save, self._moments[identity]
        for group in self._fetches.by_pipeline():
            sources = [taken_from(take) for fetch in group for take in fetch.takes]
            if not any(source and not _is_filled_by_hand(source) for source in sources):
                continue
            # An iterator that is given several datasets is a pipeline for each.
            known = [self._fetches.starters.get(source, {}) for source in filter(None, sources)]
            starts = max(known, key=len)
            for start in list(starts) if len(starts) > 1 else [None]:
                placed = start.inputs[0].op if start else group[0].taken[0].op
                save = functools.partial(_saved_fetches, group, self._fetches, start)
                yield "session", source_of(stack_of(placed), file), save, self._moments[group[0]]


def _is_peek(line: Source | None) -> bool:
    """Whether the line makes an iterator only to take one element from it."""
    return bool(line and not line.library and _PEEKING.search(line.text))


def _identity(dataset: tf.data.Dataset) -> Hashable:
    """Equal for pipelines that the same lines built with the same flags, whatever their data."""
    parts = closure([dataset], input_datasets)
    if not any(part in made_by for part in parts):
        return id(dataset)
    return tuple((made_by.get(part), *_flags(part)) for part in parts)


def _flags(dataset: tf.data.Dataset) -> Iterator[Hashable]:
    for name, value in vars(dataset).items():
        if (
            isinstance(value, tf.Tensor)
            and value.shape == ()
            and value.dtype in (tf.bool, tf.int64)
        ):
            # A seed moves on each time that the pipeline is built.
            yield bool(tf.get_static_value(value)) if "seed" in name else tf.get_static_value(value)
        elif isinstance(value, bool | str):
            yield value


def _made_at(dataset: tf.data.Dataset) -> Stack:
    while dataset not in made_by and len(inputs := input_datasets(dataset)) == 1:
        dataset = inputs[0]
    return made_by.get(dataset, ())


def _users_part(dataset: tf.data.Dataset) -> tf.data.Dataset | None:
    """Leaves out what Keras, tf.distribute or a traced function added in order to read it."""
    while tf.is_symbolic_tensor(tf.data.experimental.to_variant(dataset)) or _wraps(dataset):
        if len(inputs := input_datasets(dataset)) != 1:
            return None
        dataset = inputs[0]
    return dataset


def _wraps(dataset: tf.data.Dataset) -> bool:
    for file, _ in reversed(made_by.get(dataset, ())):
        if not is_installed(file):
            break
        if _WRAPPING.search(file):
            return True
    return False


def _is_filled_by_hand(source: tf.Operation) -> bool:
    return "Iterator" not in source.type and source.name not in runners_by_queue(source.graph)


def _saved_dataset(dataset: tf.data.Dataset, store: Store, file: str, **uses: Any) -> SavedPipeline:
    definition, dtypes = definition_of(dataset)
    return _saved(definition(), None, store, file, dtypes=[dtype.name for dtype in dtypes], **uses)


def _saved_fetches(
    group: list[Fetch], fetches: FetchHistory, start: tf.Operation | None, store: Store, file: str
) -> SavedPipeline:
    turns = separate(group)
    calls = list(turns.values()) or [{x for fetch in group for x in fetch.taken}]
    graph = group[0].taken[0].graph
    queues = runners_by_queue(graph)
    wanted: list[Any] = [x for call in calls for x in call]
    needed: set[tf.Operation] = set()
    runners, starters = [], {}
    for root in wanted:  # grows as it goes
        for op in set(ancestors([root])) - needed:
            needed.add(op)
            for runner in queues.get(op.name, ()):
                runners.append(runner)
                wanted += [*runner.enqueue_ops, runner.close_op, runner.cancel_op]
            if known := fetches.starters.get(op):
                wanted.append(starter := start if start in known else next(iter(known)))
                starters[starter] = known[starter]
    fed = {name for feeds in starters.values() for name in feeds}
    _require_own_data(needed, fed)
    definition = tf.compat.v1.GraphDef(versions=graph.graph_def_versions)
    definition.node.extend(op.node_def for op in graph.get_operations() if op in needed)
    fill_library(definition, lambda name: function_definition(graph, name))
    names = {name: name for name in fed if graph.get_tensor_by_name(name).op in needed}
    in_order = [op for known in fetches.starters.values() for op in known if op in starters]
    return _saved(
        definition,
        graph,
        store,
        file,
        calls=[sorted(x.name for x in call) for call in calls],
        fetched_at=[fetch.source for fetch in turns],
        runners=sorted(store.put(runner.to_proto().SerializeToString()) for runner in runners),
        steps=[
            SetupRun(ops=[op.name], feeds=fed_as_saved(starters[op], graph, store, names))
            for op in in_order
        ],
    )


def _require_own_data(ops: set[tf.Operation], fed: set[str]) -> None:
    for op in ops:
        if op.type == "Placeholder" and op.outputs[0].name not in fed:
            raise Unsavable(f"the script feeds it through {op.name} as it runs. {_AS_FUNCTION}")
        if (source := taken_from(op)) and _is_filled_by_hand(source):
            raise Unsavable(
                f"the script's own threads fill its queue {source.name}. {_AS_FUNCTION}"
            )


def _saved(
    definition: Any, graph: tf.Graph | None, store: Store, file: str, **more: Any
) -> SavedPipeline:
    line = live_lines(graph, file)
    places: dict[Source, int] = {}
    numbers: dict[str, dict[str, int]] = {}
    called = {}
    for site in reachable(definition):
        node, effect = site.node, listed_effect(site.node.op)
        # Only an op that holds or moves something can be named as a cause.
        telling = "Dataset" in node.op or (effect and effect.does not in ("compute", "route"))
        if source := line(site) if telling else None:
            of_function = numbers.setdefault(name_of(site.body.function), {})
            of_function[node.name] = places.setdefault(source, len(places))
        if "PyFunc" in node.op:
            called[node.attr["token"].s.decode()] = f"{node.op} at {source}"
    shown = excerpts(places_of([*places, *more.get("fetched_at", ())]))
    return SavedPipeline(
        python=store.put(callbacks.pickled(called, {})) if called else None,
        graph=store.put_graph(definition),
        lines=SavedLines(sources=list(places), nodes=numbers, asks_for_xla=None, excerpts=shown),
        op_modules=op_modules(),
        **more,
    )
