"""Traced functions: finds their graphs and definitions, calls them, and traces them again."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import live_objects

with assuming("import the internals of tf.function"):
    from tensorflow.python.eager import context
    from tensorflow.python.eager.polymorphic_function import atomic_function, function_type_utils
    from tensorflow.python.framework import function_def_to_graph

WRAPPER = "loopbench_call"  # the node through which a copy of a program calls its function


def function_graph(graph: tf.Graph | None, name: str) -> tf.Graph | None:
    """The Python graph behind a function that `graph` calls. Its ops know their source lines,
    unless the function was imported or is an old-style Defun, which keeps only a definition."""
    with assuming("find a loop's body"):
        if (found := _function(graph, name)) is None:
            return None
        if getattr(found, "graph", None) is not None:
            return found.graph
        assert graph
        with graph.as_default():
            return function_def_to_graph.function_def_to_graph(found.cached_definition)


def function_definition(graph: tf.Graph, name: str) -> Any:
    with assuming("read a function's definition"):
        return None if (found := _function(graph, name)) is None else found.cached_definition


def _function(graph: tf.Graph | None, name: str) -> Any:
    while graph is not None:
        if (function := graph._get_function(name)) is not None:
            return function
        graph = getattr(graph, "outer_graph", None)
    return None


def attributes_within(function: Any) -> list[Any]:
    """Those of an AtomicFunction's definition, and then of each function that it calls."""
    with assuming("see whether XLA compiles a function"):
        called = function.graph._functions.values()
        return [one.cached_definition.attr for one in (function, *called)]


def graphs_within(graph: tf.Graph) -> list[tf.Graph]:
    """The graph, and those of the functions, branches and loop bodies that it calls."""
    with assuming("find a loop's body"):
        inner = (getattr(function, "graph", None) for function in graph._functions.values())
        return [graph, *dict.fromkeys(found for found in inner if found not in (None, graph))]


def traced_graphs() -> dict[str, tf.Graph]:
    """The Python graph of every function that was traced in this process, by its name."""
    with assuming("find the functions that were traced"):
        functions = live_objects(atomic_function.AtomicFunction)
        return {
            tf.compat.as_str(function.name): function.graph
            for function in functions
            if function.graph is not None
        }


def registered_function(name: str) -> Any:
    """The FunctionDef that eager code can call by this name, if there is one."""
    with assuming("read a function's definition"):
        known = context.context()
        return known.get_function_def(name) if known.has_function(name) else None


def register_functions(library: Any) -> None:
    """Makes a GraphDef's functions callable outside a Session; importing it does not."""
    with assuming("register a function"):
        for function in library.function:
            context.context().add_function_def(function)


def call_function(name: str, inputs: list[tf.Tensor], signature: Any) -> Any:
    """Calls a registered function just as tf.function does."""
    return context.context().call_function(name.encode(), inputs, len(signature.output_arg))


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
        partitions = [p for p in partitions if any(map(_is_wrapper, p.node))] or partitions
        # So does an earlier call that failed.
        return value, list({p.node[0].device: p for p in partitions if p.node}.values())


def _is_wrapper(node: Any) -> bool:
    return WRAPPER in node.name


def variables_of(graph: tf.Graph) -> list[Any]:
    """The variables that a function's graph uses, and that still exist."""
    with assuming("list a function's variables"):
        return [variable for weak in graph._weak_variables if (variable := weak()) is not None]


def default_inputs(function: Any, concrete: Any, params: dict[str, Any]) -> list[tf.Tensor]:
    """The tensors that a call with these params passes to the graph, before the captured ones."""
    if len(concrete.inputs) == len(concrete.captured_inputs):
        return []
    with assuming("read a function's tensor arguments"):
        bound = function_type_utils.canonicalize_function_inputs(
            (), params, function._function_type, function._default_values
        )
        return concrete.function_type.unpack_inputs(bound)


def untraced_twin(function: Any, jit_compile: bool | None) -> Any:
    """A new tf.function with the same Python and options, and with `jit_compile` if not None."""
    with assuming("trace a function again"):
        twin = function._clone(None)
        twin._jit_compile = twin._jit_compile if jit_compile is None else jit_compile
        return twin


def made_variables(function: Any) -> bool:
    """Whether a tf.function's first trace created variables."""
    with assuming("trace a function again"):
        return bool(function._created_variables)


def argument_names(function: Any) -> list[str]:
    """Of a tf.function, in the order in which it takes them."""
    with assuming("read the names of a function's arguments"):
        return list(function.function_spec.arg_names)
