"""The functions in a GraphDef's library: which of them a node runs, and the nodes in each."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from loopbench.graph.body import closure
from loopbench.worker.graphdef.nodes import data_inputs, function_attributes, node_name
from loopbench.worker.tf_private.graphs import op_definition

_copies = itertools.count()


def name_of(function: Any) -> str:
    return function.signature.name if function else ""


def functions_by_name(graph: Any) -> dict[str, Any]:
    return {function.signature.name: function for function in graph.library.function}


def all_nodes(graph: Any) -> Iterator[tuple[Any, Any]]:
    """Each node of a GraphDef and its library, after the FunctionDef that holds it, if any."""
    yield from ((None, node) for node in graph.node)
    for function in graph.library.function:
        yield from ((function, node) for node in function.node_def)


def callees(node: Any) -> list[tuple[str, str]]:
    """The name of each function that the node runs, after the attribute that names it.

    An old-style function has no such attribute: its name stands in place of the op's.
    """
    named = [(key, function.name) for key, function in function_attributes(node)]
    return named if op_definition(node.op) else [("", node.op), *named]


def called_by(nodes: Iterable[Any]) -> list[str]:
    return [name for node in nodes for _, name in callees(node)]


def functions_behind(names: Iterable[str], find: Callable[[str], Any]) -> list[Any]:
    """The named FunctionDefs and all that they call, each once and the nearest first.

    `find` gives the FunctionDef of a name, or None for one to leave out.
    """
    found = {}

    def called(name: str) -> list[str]:
        if (function := find(name)) is None:
            return []
        found[name_of(function)] = function
        return called_by(function.node_def)

    closure(names, called)
    return list(found.values())


def fill_library(graph: Any, find: Callable[[str], Any], *names: str) -> None:
    """Adds to an empty library the named functions, and all that they or the graph's nodes call."""
    graph.library.function.extend(functions_behind([*names, *called_by(graph.node)], find))


def rename_functions(graph: Any) -> None:
    """Gives the library's functions new names: one process cannot hold two of a name."""
    suffix = f"_copy{next(_copies)}"
    names = set(functions_by_name(graph))
    for function in graph.library.function:
        function.signature.name += suffix
    del graph.library.gradient[:]
    del graph.library.registered_gradients[:]
    for _, node in all_nodes(graph):
        if node.op in names:
            node.op += suffix
        for _key, called in function_attributes(node):
            if called.name in names:
                called.name += suffix


class GraphBody:
    """The nodes of a GraphDef itself, or of one function in its library."""

    def __init__(self, graph: Any, function: Any = None) -> None:
        self.graph, self.function = graph, function
        self.node_defs = function.node_def if function else graph.node
        self.by_name = {node.name: node for node in self.node_defs}

    def inputs(self, node: Any) -> list[Any]:
        """The nodes that give a node its data. A function's arguments are not nodes."""
        names = map(node_name, data_inputs(node))
        return [self.by_name[name] for name in names if name in self.by_name]

    def constant_input(self, node: Any, index: int) -> Any:
        """The value of a node's input; None unless it is a scalar constant."""
        source = self.by_name.get(node_name(data_inputs(node)[index]))
        if source is None or source.op != "Const":
            return None
        value = tf.make_ndarray(source.attr["value"].tensor)
        return value.item() if value.ndim == 0 else None

    def with_callees(self, nodes: Iterable[Any]) -> list["PlacedNode"]:
        """The nodes, then those of every function that they call, always in the same order."""
        nodes = list(nodes)
        placed = [PlacedNode(self, node) for node in nodes]
        for function in functions_behind(called_by(nodes), functions_by_name(self.graph).get):
            body = GraphBody(self.graph, function)
            placed += [PlacedNode(body, node) for node in body.node_defs]
        return placed

    def feeding(self, node: Any) -> list["PlacedNode"]:
        """The node and all that its output depends on here, with their functions."""
        names = closure([node.name], lambda name: [n.name for n in self.inputs(self.by_name[name])])
        return self.with_callees(self.by_name[name] for name in names)


class PlacedNode(NamedTuple):
    body: GraphBody
    node: Any  # its NodeDef

    @property
    def place(self) -> tuple[str, str]:
        """The same for one node, however it was reached."""
        return name_of(self.body.function), self.node.name


def reachable(graph: Any, names: Collection[str] | None = None) -> list[PlacedNode]:
    """The named nodes, or else all, and the nodes of every function that they call."""
    nodes = (node for node in graph.node if names is None or node.name in names)
    return GraphBody(graph).with_callees(nodes)
