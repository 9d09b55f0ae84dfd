"""One run of a Session."""

import re
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from loopbench.graph.body import closure
from loopbench.protocol.journal import Compiled
from loopbench.protocol.notes import BatchKept
from loopbench.protocol.recording import SavedSession, SetupRun
from loopbench.worker.graphdef.editing import NodeBuilder
from loopbench.worker.graphdef.library import GraphBody, fill_library
from loopbench.worker.graphdef.nodes import node_name
from loopbench.worker.graphdef.origins import LiveOrigins
from loopbench.worker.program import fingerprints
from loopbench.worker.recorder.saving import InputSize, SavedStart
from loopbench.worker.saved.function_inputs import OUTSIDE
from loopbench.worker.saved.session_state import ITERATORS, SessionState, fed_as_saved
from loopbench.worker.saved.store import Store, Unsavable
from loopbench.worker.tf_private.functions import function_definition
from loopbench.worker.tf_private.graphs import graph_key, session_config

_TAKES_INPUT = re.compile(r"QueueDequeue(Many|UpTo)?(V2)?|IteratorGetNext(Sync)?|ReaderRead\w*")
# For each Session: by iterator, the op that last opened it and what that was fed.
_opened: weakref.WeakKeyDictionary[Any, dict[str, tuple[tf.Operation, dict[str, Any]]]]
_opened = weakref.WeakKeyDictionary()


class SessionCall:
    mode: Literal["function", "session"] = "session"
    python_function = None
    variables = ()  # they are listed by its graph
    compiled: Compiled = "nothing"

    def __init__(
        self,
        session: Any,
        fetches: list[str],
        targets: list[str],
        feeds: Mapping[str, Any],
        proceed: Callable[[Sequence[tf.Tensor]], Any],
    ) -> None:
        """`proceed` makes the run, and fetches any further tensors after the program's own."""
        self.session, self._graph = session, session.graph
        self._fetches, self._targets, self.feeds, self._proceed = fetches, targets, feeds, proceed
        self.key: Hashable = (graph_key(self._graph), *fetches, *targets, *sorted(feeds))

    @property
    def name(self) -> str:
        tops = (node_name(name).partition("/")[0] for name in (*self._fetches, *self._targets))
        return "+".join(list(dict.fromkeys(tops))[:3]).replace("-", "_")

    @property
    def inputs(self) -> Sequence[Any]:
        return [self.feeds[name] for name in sorted(self.feeds)]

    def own_outputs(self, outputs: Sequence[Any] | None) -> Sequence[Any]:
        return outputs or ()

    @property
    def arguments(self) -> list[tuple[str | None, Any]]:
        return [(name.removesuffix(":0"), self.feeds[name]) for name in sorted(self.feeds)]

    @property
    def gives_values(self) -> bool:
        return bool(self._fetches)

    @property
    def fetched(self) -> list[tf.Tensor]:
        return list(map(self._graph.get_tensor_by_name, self._fetches))

    def run(self) -> Any:
        for op in map(self._graph.get_operation_by_name, self._targets):
            if op.type == "MakeIterator":
                opened = _opened.setdefault(self.session, {})
                opened[op.inputs[1].op.name] = op, dict(self.feeds)
        return self._proceed(())

    def size(self) -> InputSize:
        return InputSize.of(map(np.asarray, self.feeds.values()))

    def is_input(self, op: tf.Operation) -> bool:
        """An input pipeline outside any loop is cut off, and what it gave is kept as a feed."""
        plain = all(x.dtype not in (tf.variant, tf.resource) for x in op.outputs)
        return bool(_TAKES_INPUT.fullmatch(op.type)) and plain and self._graph.is_fetchable(op)

    def _needed(self, wanted: Iterable[Any], fed: Iterable[str]) -> list[tf.Operation]:
        given = set(fed)

        def before(op: tf.Operation) -> list[tf.Operation]:
            if self.is_input(op):
                return []
            return [x.op for x in op.inputs if x.name not in given] + op.control_inputs

        return list(closure((getattr(x, "op", x) for x in wanted), before))

    @cached_property
    def ops(self) -> list[tf.Operation]:
        wanted = map(self._graph.as_graph_element, (*self._fetches, *self._targets))
        return self._needed(wanted, self.feeds)

    def definition(self) -> tuple[Any, tf.Graph, str]:
        return self._pruned(self.ops, self.feeds)[0], self._graph, ""

    def _pruned(
        self, ops: Iterable[tf.Operation], fed: Iterable[str]
    ) -> tuple[Any, dict[str, str]]:
        """A GraphDef of the ops, and the placeholder in it for each tensor that is fed or cut."""
        given, graph = set(fed), tf.compat.v1.GraphDef()
        graph.versions.CopyFrom(self._graph.graph_def_versions)
        builder = NodeBuilder(GraphBody(graph))
        kept = {op for op in ops if not self.is_input(op) and op.type != "Placeholder"}
        kept_names, names = {op.name for op in kept}, dict[str, str]()
        for op in (op for op in self._graph.get_operations() if op in kept):
            node = op.node_def
            inputs = [x.name for x in op.inputs]
            for place, tensor in enumerate(op.inputs):
                if tensor.name in given or tensor.op not in kept:
                    if tensor.name not in names:
                        names[tensor.name] = _add_placeholder(builder, tensor, tensor.op in kept)
                    inputs[place] = names[tensor.name]
            controls = [f"^{c.name}" for c in op.control_inputs if c.name in kept_names]
            node.input[:] = [*(name.removesuffix(":0") for name in inputs), *controls]
            graph.node.append(node)
        fill_library(graph, lambda name: function_definition(self._graph, name))
        return graph, names

    def _openers(self) -> list[tuple[tf.Operation, dict[str, Any]]]:
        """The op that initialises each iterator that a loop reads, with what that op was fed."""
        found = []
        for op in (op for op in self.ops if op.type in ITERATORS and op.type != "OneShotIterator"):
            makers = [user for user in op.outputs[0].consumers() if user.type == "MakeIterator"]
            if op.name in _opened.get(self.session, {}):
                found.append(_opened[self.session][op.name])
            elif len(makers) == 1:
                found.append((makers[0], {}))
            else:
                raise Unsavable(f"its loop reads an iterator whose dataset is unknown. {OUTSIDE}")
        return found

    def start(self, definition: Any, store: Store, origins: LiveOrigins) -> SavedStart:
        def place(op: tf.Operation) -> str:
            return f"the {op.type} at {origins.source(None, op.name)}"

        openers = self._openers()
        ops = [*self.ops, *(op for opener, fed in openers for op in self._needed([opener], fed))]
        ops = list(dict.fromkeys(ops))
        state = SessionState(self.session, ops, store, place)
        pruned, names = self._pruned(ops, [*self.feeds, *(x for _, fed in openers for x in fed)])
        graph, assigning, others, reads = state.add_restorers(pruned)
        opening = [
            SetupRun(ops=[op.name], feeds=fed_as_saved(fed, self._graph, store, names))
            for op, fed in openers
        ]
        cut = [x for op in self.ops if self.is_input(op) for x in op.outputs]
        cut = [x for x in cut if x.name in names and x.name not in self.feeds]
        present = {node.name for node in graph.node if node.op != "Placeholder"}
        own = [n for n, name in enumerate(self._fetches) if node_name(name) in present]
        config = deepcopy(session_config(self.session))
        form = SavedSession(
            fetches=[self._fetches[n] for n in own] + [t for t in self._targets if t in present],
            feeds=fed_as_saved(self.feeds, self._graph, store, names),
            steps=[*assigning, *opening, *others],
            reads=reads,
            trainable=state.trainable(),
            config=store.put(_for_the_cpu(config).SerializeToString()),
        )
        taken: dict[str, Any] = {}

        def run() -> Any:
            values = self._proceed(cut)
            taken.update(zip((x.name for x in cut), values[len(self._fetches) :], strict=True))
            return values[: len(self._fetches)]

        def outcome(values: Sequence[Any]) -> list[np.ndarray]:
            form.feeds.update(fed_as_saved(taken, self._graph, store, names))
            return fingerprints.flatten([[values[n] for n in own], state.read_variables()])

        return SavedStart(
            form,
            graph,
            run,
            outcome,
            0 if len(own) == 1 else [0] * len(own),
            lambda _: self._may_use_gpu(),
            (config.inter_op_parallelism_threads, config.intra_op_parallelism_threads),
            notes=[*state.notes, BatchKept()] if cut else state.notes,
        )

    def _may_use_gpu(self) -> bool:
        has_one = any(device.device_type == "GPU" for device in self.session.list_devices())
        return has_one and not all("CPU" in op.device.upper() for op in self.ops)


def _add_placeholder(builder: NodeBuilder, tensor: tf.Tensor, name_is_taken: bool) -> str:
    name = tensor.op.name
    if name_is_taken or tensor.value_index:
        name += f"/fed_{tensor.value_index}"
    builder.node("Placeholder", name=name, dtype=tensor.dtype.base_dtype, shape=tensor.shape)
    return f"{name}:0"


def _for_the_cpu(config: Any) -> Any:
    """Only the graph's options: devices, clusters and pools are those of the measuring process."""
    return tf.compat.v1.ConfigProto(graph_options=config.graph_options)
