"""Every use of TensorFlow's private APIs. tests/worker/test_internals.py holds each assumption."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from loopbench.errors import ProgramError

TESTED_VERSIONS = "2.16 to 2.22"


@contextlib.contextmanager
def assuming(what: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError, IndexError, KeyError, TypeError) as error:
        raise broken_assumption(f"{what} ({error})") from error


def broken_assumption(what: str) -> ProgramError:
    return ProgramError(
        f"TensorFlow {tf.__version__} does not let loopbench {what}. "
        f"loopbench is tested with TensorFlow {TESTED_VERSIONS}; install one of those."
    )


with assuming("import the internals that it reads"):
    from tensorflow.python.eager import context
    from tensorflow.python.framework import op_def_registry
    from tensorflow.python.ops import script_ops
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    XSpace = xplane_pb2.XSpace


class TracerLevel:
    """A whole number that has no truth value.

    Some versions convert the profiler's options to bool where they can, and then ignore them.
    """

    def __init__(self, level: int) -> None:
        self.level = level

    def __index__(self) -> int:
        return self.level


def op_definition(op_type: str) -> Any:
    """The op's OpDef, or None for a call of a library function."""
    return op_def_registry.get(op_type)


def function_graph(graph: tf.Graph, name: str) -> tf.Graph | None:
    """The Python graph behind a function that `graph` calls. Its ops know their source lines."""
    with assuming("find a loop's body"):
        found = _function(graph, name)
        return None if found is None else found.graph


def function_node_names(graph: tf.Graph, name: str) -> set[str]:
    """The names in the FunctionDef of a function that `graph` calls."""
    with assuming("read a function's definition"):
        return {node.name for node in _function(graph, name).cached_definition.node_def}


def _function(graph: tf.Graph | None, name: str) -> Any:
    while graph is not None:
        if (function := graph._get_function(name)) is not None:
            return function
        graph = getattr(graph, "outer_graph", None)
    return None


def call_with_executed_graphs(call: Callable[[], Any]) -> tuple[Any, list[Any]]:
    """The result of a tf.function's first call, and the GraphDefs that it ran, one a device."""
    with assuming("read a function's executed graph"):
        start, export, stop = (
            context.enable_run_metadata,
            context.export_run_metadata,
            context.disable_run_metadata,
        )
    start()
    try:
        value, functions = call(), export().function_graphs
    finally:
        stop()
    with assuming("read a function's executed graph"):
        # Functions that the call itself instantiated, in callbacks say, are listed too.
        ours = [
            f for f in functions if any(_is_wrapper(node) for node in f.pre_optimization_graph.node)
        ]
        partitions = list((ours or functions)[-1].partition_graphs)
        # An eager op in a tf.py_function can file its own graph among those of its caller.
        return value, [p for p in partitions if any(map(_is_wrapper, p.node))] or partitions


WRAPPER = "loopbench_call"


def _is_wrapper(node: Any) -> bool:
    return WRAPPER in node.name


def register_functions(library: Any) -> None:
    """Makes a GraphDef's functions callable outside a Session; importing it does not."""
    with assuming("register a function"):
        for function in library.function:
            context.context().add_function_def(function)


def eager_seed() -> int | None:
    with assuming("read the global seed"):
        return context.global_seed()


@contextlib.contextmanager
def wrapped_callbacks(
    wrap: Callable[[str, Callable[..., Any]], Callable[..., Any]],
) -> Iterator[None]:
    """While open, each Python callback runs as `wrap(token, callback)`."""
    with assuming("time Python callbacks"):
        registry = script_ops._py_funcs._funcs
    originals = dict(registry)
    # tf.py_function's callbacks are objects whose type TensorFlow checks; their `_func` is wrapped.
    objects = {t: f for t, f in originals.items() if isinstance(f, script_ops.EagerFunc)}
    inner = {token: function._func for token, function in objects.items()}
    wrappers = {t: wrap(t, inner.get(t, f)) for t, f in originals.items()}

    def install(functions: dict[str, Callable[..., Any]]) -> None:
        for token, function in functions.items():
            if token in objects:
                objects[token]._func = function
            else:
                registry[token] = function

    install(wrappers)
    try:
        yield
    finally:
        install(originals | inner)
