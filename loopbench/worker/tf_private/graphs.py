"""Op definitions, graphs and Sessions."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from loopbench.worker.tf_private.assumptions import assuming

with assuming("import the internals of graphs"):
    from tensorflow.python.framework import op_def_registry
    from tensorflow.python.grappler import tf_optimizer


@functools.cache
def op_definition(op_type: str) -> Any:
    """The op's OpDef, or None for a call of a library function."""
    return op_def_registry.get(op_type)


def graph_key(graph: tf.Graph) -> str:
    """A name for the graph. Unlike `id(graph)`, it is never reused for a later graph."""
    return graph._graph_key


def session_config(session: Any) -> Any:
    with assuming("read a Session's settings"):
        return session._config


@contextlib.contextmanager
def extending(graph: tf.Graph) -> Iterator[None]:
    """Lets ops be added to a graph, even to one that was finalised."""
    finalised = graph.finalized
    with assuming("add an op to a finalised graph"):
        graph._unsafe_unfinalize()
    try:
        with graph.as_default(), graph.name_scope("loopbench/"), graph.control_dependencies(None):
            yield
    finally:
        if finalised:
            graph.finalize()


def optimised_functions(graph: tf.Graph, fetches: list[str]) -> list[Any]:
    """The FunctionDefs of a graph as a Session optimises it, under the names that it gives them."""
    with assuming("optimise a graph as a Session does"), graph.as_default():
        saved = tf.compat.v1.train.export_meta_graph(collection_list=[])
        saved.collection_def["train_op"].node_list.value.extend(fetches)
        usual = tf.compat.v1.ConfigProto()
        return list(tf_optimizer.OptimizeGraph(usual, saved, graph_id=b"tf_graph").library.function)
