"""Where each op of a program came from: asked of the live graph, or read from a recording."""

import functools
from typing import Any, Protocol

import tensorflow as tf

from loopbench.protocol.loop_graph import Source
from loopbench.protocol.recording import SavedLines
from loopbench.worker.graphdef.library import name_of
from loopbench.worker.graphdef.nodes import defined_names
from loopbench.worker.sources import jit_source, source_of, stack_of
from loopbench.worker.tf_private.functions import function_graph, traced_graphs


class Origins(Protocol):
    """`function` is the FunctionDef that holds the node, or None for a Session's own graph."""

    def source(self, function: Any, node: str) -> Source | None: ...

    def asks_for_xla(self, function: Any, node: str) -> Source | None: ...


class LiveOrigins:
    """Reads the Python stack that TensorFlow keeps with each op that it builds."""

    def __init__(self, graph: tf.Graph | None, program_file: str, top: str = "") -> None:
        """`top` names the function that `graph` is, if it is one."""
        self._graph, self._file, self._top = graph, program_file, top
        self._traced = functools.cache(traced_graphs)
        self._ops: dict[str, dict[str, tf.Operation]] = {}

    def op(self, function: Any, node: str) -> tf.Operation | None:
        if (name := name_of(function)) not in self._ops:
            graph = self._graph if name == self._top else function_graph(self._graph, name)
            graph = graph or self._traced().get(name)
            defined = defined_names(graph, function.signature) if graph and function else {}
            ops = graph.get_operations() if graph else ()
            self._ops[name] = {defined.get(op.name, op.name): op for op in ops}
        return self._ops[name].get(node)

    def source(self, function: Any, node: str) -> Source | None:
        op = self.op(function, node)
        return source_of(stack_of(op), self._file) if op else None

    def asks_for_xla(self, function: Any, node: str) -> Source | None:
        op = self.op(function, node)
        return jit_source(stack_of(op)) if op else None


class SavedOrigins:
    def __init__(self, lines: SavedLines) -> None:
        self._lines = lines

    def source(self, function: Any, node: str) -> Source | None:
        place = self._lines.nodes.get(name_of(function), {}).get(node)
        return None if place is None else self._lines.sources[place]

    def asks_for_xla(self, function: Any, node: str) -> Source | None:
        return self._lines.asks_for_xla
