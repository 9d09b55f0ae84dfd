"""Watches one call of an eager program, which has no graph to say what it does."""

import dataclasses
import sys
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

import tensorflow as tf

from loopbench.graph.effects import effect_of, order_inside
from loopbench.protocol.loop_graph import LoopGraph, Node, Source
from loopbench.worker.graphdef.collisions import colliding
from loopbench.worker.graphdef.node_reader import NodeReader
from loopbench.worker.graphdef.origins import LiveOrigins
from loopbench.worker.sources import current_stack, source_of
from loopbench.worker.tf_private.datasets import iterated_datasets
from loopbench.worker.tf_private.eager import resource_behind, watching_eager_ops
from loopbench.worker.tf_private.graphs import op_definition
from loopbench.worker.tf_private.patch_session_runs import RUN_METHOD


class EagerWatch:
    """Notes where the program calls tf.while_loop, and each kind of op that is not pure."""

    def __init__(self, program_file: str) -> None:
        self.loop: Source | None = None
        self._file = program_file
        self._iterators = set(iterated_datasets())  # any other is made by this call
        self._counts: Counter[Any] = Counter()
        self._seen: list[tuple[Any, list[Any], Source | None]] = []
        self._threaded: dict[tuple[str, bool], Node] = {}  # of each, the one with most indices
        self._kept_alive: list[Any] = []  # a function's source lines go when it is collected

    def call(self, call: Callable[[], Any]) -> None:
        sys.setprofile(self._on_python_call)
        try:
            with watching_eager_ops(self._on_op):
                call()
        finally:
            sys.setprofile(None)

    def graph(self) -> LoopGraph:
        """The ops that were seen, with no edges: an eager program runs them one after another."""
        reader = NodeReader(tf.compat.v1.GraphDef(), LiveOrigins(None, self._file))
        nodes = {node.name: node for node in self._threaded.values()}
        for definition, brought, source in self._seen:
            nodes[definition.name] = dataclasses.replace(reader.node(definition), source=source)
            for tensor in brought:
                name = f"argument_{len(nodes)}"
                nodes[name] = reader.captured(Node(name, "_Arg", name), tensor, source)
        return reader.graph(nodes)

    def _here(self) -> Source | None:
        return source_of(current_stack(), self._file)

    def _on_python_call(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code.co_name == "while_loop" and not self.loop:
            self.loop = self._here()
        elif event == "call" and frame.f_code.co_name == RUN_METHOD:
            self._on_op("Session.run", [], [])

    def _on_op(self, op: str, inputs: list[Any], attributes: list[Any]) -> None:
        definition = op_definition(op)
        effect = effect_of(Node(op, op, op, stateful=definition is None or definition.is_stateful))
        functions = [value for value in attributes if hasattr(value, "function_def")]
        self._kept_alive += functions
        if order_inside(op) == "threads":
            self._on_threaded_op(op, tf.nest.flatten(inputs), attributes)
            return
        if effect.does in ("route", "compute", "stage"):
            return  # a tf.data stage is found later, in the dataset that is read
        brought = [tensor for tensor in tf.nest.flatten(inputs) if self._brings_a_dataset(tensor)]
        # One op of each kind is enough, except that a second pass over a dataset must show.
        key = (op, *(function.name for function in functions), *map(id, brought))
        self._counts[key] += 1
        if self._counts[key] <= (2 if "opens" in effect.traits else 1):
            node = tf.compat.v1.NodeDef(name=f"{op}_{len(self._seen)}", op=op)
            for number, function in enumerate(functions):
                node.attr[f"f{number}"].func.name = function.name
            self._seen.append((node, brought, self._here()))

    def _on_threaded_op(self, op: str, inputs: list[Any], attributes: list[Any]) -> None:
        tensors = [x if isinstance(x, tf.Tensor) else tf.convert_to_tensor(x) for x in inputs]
        named = dict(zip(attributes[::2], attributes[1::2], strict=True))
        exact = not any(x.dtype.is_floating or x.dtype.is_complex for x in tensors)
        count, known = colliding(op, tensors, named.get), self._threaded.get((op, exact))
        if not known or (
            known.colliding is not None and (count is None or count > known.colliding)
        ):
            name = f"{op}_{exact}"
            node = Node(name, op, op, source=self._here(), exact=exact, colliding=count)
            self._threaded[op, exact] = node

    def _brings_a_dataset(self, tensor: Any) -> bool:
        if self._iterators and getattr(tensor, "dtype", None) is tf.resource:
            name = resource_behind(tensor).name
            known = name in self._iterators
            self._iterators.discard(name)
            return known
        return getattr(tensor, "dtype", None) is tf.variant
