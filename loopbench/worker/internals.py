"""Every use of TensorFlow's private APIs, but for the recorder's hooks.

tests/worker/test_internals.py holds each assumption.
"""

import contextlib
import dataclasses
import functools
import gc
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from loopbench.errors import InternalError
from loopbench.worker.program.sources import is_installed
from loopbench.worker.recorder.patching import patched

TESTED_VERSIONS = "2.16 to 2.22"


@contextlib.contextmanager
def assuming(what: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError, IndexError, KeyError, TypeError) as error:
        raise broken_assumption(f"{what} ({error})") from error


def broken_assumption(what: str) -> InternalError:
    return InternalError(
        f"TensorFlow {tf.__version__} does not let loopbench {what}. "
        f"loopbench is tested with TensorFlow {TESTED_VERSIONS}; install one of those."
    )


with assuming("import the internals that it reads"):
    from tensorflow.core.framework import dataset_metadata_pb2
    from tensorflow.python.autograph.impl import api as autograph
    from tensorflow.python.data.ops import dataset_ops, iterator_ops
    from tensorflow.python.eager import context, record
    from tensorflow.python.eager.polymorphic_function import (
        atomic_function,
        function_type_utils,
        tracing_compilation,
    )
    from tensorflow.python.framework import (
        config,
        function_def_to_graph,
        op_callbacks,
        op_def_registry,
        ops,
    )
    from tensorflow.python.grappler import tf_optimizer
    from tensorflow.python.ops import control_flow_ops, script_ops, while_v2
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


@functools.cache
def op_definition(op_type: str) -> Any:
    """The op's OpDef, or None for a call of a library function."""
    return op_def_registry.get(op_type)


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


WRAPPER = "loopbench_call"


def _is_wrapper(node: Any) -> bool:
    return WRAPPER in node.name


def optimised_functions(graph: tf.Graph, fetches: list[str]) -> list[Any]:
    """The FunctionDefs of a graph as a Session optimises it, under the names that it gives them."""
    with assuming("optimise a graph as a Session does"), graph.as_default():
        saved = tf.compat.v1.train.export_meta_graph(collection_list=[])
        saved.collection_def["train_op"].node_list.value.extend(fetches)
        usual = tf.compat.v1.ConfigProto()
        return list(tf_optimizer.OptimizeGraph(usual, saved, graph_id=b"tf_graph").library.function)


def register_functions(library: Any) -> None:
    """Makes a GraphDef's functions callable outside a Session; importing it does not."""
    with assuming("register a function"):
        for function in library.function:
            context.context().add_function_def(function)


def call_function(name: str, inputs: list[tf.Tensor], signature: Any) -> Any:
    """Calls a registered function just as tf.function does."""
    return context.context().call_function(name.encode(), inputs, len(signature.output_arg))


def variables_of(graph: tf.Graph) -> list[Any]:
    """The variables that a function's graph uses, and that still exist."""
    with assuming("list a function's variables"):
        return [variable for weak in graph._weak_variables if (variable := weak()) is not None]


@contextlib.contextmanager
def off_the_tape() -> Iterator[None]:
    """Ops run here are not seen by the program's GradientTapes."""
    with record.stop_recording():
        yield


def graph_key(graph: tf.Graph) -> str:
    """Unlike its id, this is never that of an earlier graph."""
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


@contextlib.contextmanager
def replacing_constants(stand_in: Callable[..., tf.Tensor | None]) -> Iterator[None]:
    """While open, `stand_in(value, dtype, shape, name)` may give a tensor in place of a Const."""
    with assuming("see a graph's constants being made"):
        original = ops._create_graph_constant

    def create(value: Any, dtype: Any, shape: Any, name: Any, *rest: Any, **named: Any) -> Any:
        found = stand_in(value, dtype, shape, name)
        return original(value, dtype, shape, name, *rest, **named) if found is None else found

    with patched(ops, "_create_graph_constant", create):
        yield


def callback(token: str) -> Any:
    with assuming("find a Python callback"):
        return script_ops._py_funcs._funcs[token]


def register_callbacks(by_token: dict[str, Any]) -> None:
    with assuming("register a Python callback"):
        script_ops._py_funcs._funcs.update(by_token)
        script_ops._py_funcs._unique_id += 1 << 40  # so that no new token is one of these


def reduced(thing: Any) -> tuple[Any, ...] | None:
    """How to pickle TensorFlow's own objects that callbacks hold, and that refuse it."""
    with assuming("save a Python callback"):
        if type(thing) is types.ModuleType and thing is _autograph_module():
            return _autograph_module, ()
        if type(thing) is dataset_ops.DatasetV2._GeneratorState:  # without its running generators
            return type(thing), (thing._generator,)
    return None


def _autograph_module() -> Any:
    """What converted code calls `ag__`. It cannot be imported."""
    return autograph._TRANSPILER.get_extra_locals()["ag__"]


def converted_lines() -> list[tuple[str, int, str, int]]:
    """Each file and line that AutoGraph has generated, with the user's that it stands for."""
    with assuming("find the lines that AutoGraph converted"):
        by_function = list(autograph._TRANSPILER._cache._cache.values())
        maps = (one.source_map for by_options in by_function for one in by_options.values())
        return [
            (*generated, origin.loc.filename, origin.loc.lineno)
            for source_map in maps
            for generated, origin in (source_map or {}).items()
            if not is_installed(origin.loc.filename)
        ]


def has_op_determinism() -> bool:
    with assuming("see whether op determinism is on"):
        return config.is_op_determinism_enabled()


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
    """A new tf.function with the same Python and the same options, but for this one if given."""
    with assuming("trace a function again"):
        twin = function._clone(None)
        twin._jit_compile = twin._jit_compile if jit_compile is None else jit_compile
        return twin


def made_variables(function: Any) -> bool:
    """Whether a tf.function's first trace did."""
    with assuming("trace a function again"):
        return bool(function._created_variables)


@contextlib.contextmanager
def tracing_afresh() -> Iterator[None]:
    """While open, no tf.function finds its earlier traces, and none keeps the new ones."""
    with assuming("trace a function again"):
        define = tracing_compilation._maybe_define_function
    caches: dict[int, tuple[Any, Any]] = {}

    def afresh(args: Any, kwargs: Any, options: Any) -> Any:
        if (own := options.function_cache) is not None:
            # The old cache is held too, so that no other can come to have its id.
            cache = caches.setdefault(id(own), (own, type(own)()))[1]
            options = dataclasses.replace(options, function_cache=cache)
        return define(args, kwargs, options)

    with patched(tracing_compilation, "_maybe_define_function", afresh):
        yield


def decide_parallel_iterations(decide: Callable[[str, int], int]) -> None:
    """From now on each forward loop gets `decide(its name, what it asked for)`."""
    with assuming("set the loops that a library builds"):
        build, begin = while_v2._build_while_op, control_flow_ops.WhileContext._init_from_args

    def built(*args: Any, parallel_iterations: int, name: str, **more: Any) -> Any:
        if name.endswith("/"):  # a gradient's has no slash, and its forward loop's setting
            parallel_iterations = decide(name.removesuffix("/"), parallel_iterations)
        return build(*args, parallel_iterations=parallel_iterations, name=name, **more)

    def begun(loop: Any, *args: Any, **more: Any) -> None:
        begin(loop, *args, **more)
        if sys._getframe(2).f_code.co_name == "while_loop":  # and not a gradient's
            name = loop.name.removesuffix("/while_context")
            loop._parallel_iterations = decide(name, loop.parallel_iterations)

    while_v2._build_while_op, control_flow_ops.WhileContext._init_from_args = built, begun


def alive(kind: type) -> list[Any]:
    # Unlike isinstance, this does not follow weak proxies, which may be dead.
    return [one for one in gc.get_objects() if issubclass(type(one), kind)]


def traced_graphs() -> dict[str, tf.Graph]:
    """The Python graph of every function that was traced in this process, by its name."""
    with assuming("find the functions that were traced"):
        functions = alive(atomic_function.AtomicFunction)
        return {tf.compat.as_str(one.name): one.graph for one in functions if one.graph is not None}


def registered_function(name: str) -> Any:
    """The FunctionDef that eager code can call by this name, if there is one."""
    with assuming("read a function's definition"):
        known = context.context()
        return known.get_function_def(name) if known.has_function(name) else None


class Resource(NamedTuple):
    name: str  # with its container
    kind: str  # its class in TensorFlow's runtime
    dtype: tf.DType | None  # of a variable
    fixed_shape: bool

    @property
    def is_iterator(self) -> bool:
        return "Iterator" in self.kind


def resource_behind(handle: tf.Tensor) -> Resource:
    with assuming("read the name of a resource"):
        found: Any = re.search(
            r'name="(.*)", device=.*container="(.*)", type="(?:[^"]*::)?(.*?)"'
            r"(?:.*DType enum: (\d+), Shape: (\S+))?",
            repr(handle),
        )
        dtype = tf.as_dtype(int(found[4])) if found[3] == "Var" else None
        fixed = not {"?", "<"} & set(found[5] or "")
        return Resource(f"{found[2]}/{found[1]}", found[3], dtype, fixed)


def handle_of(iterator: Any) -> tf.Tensor:
    with assuming("find an iterator's resource"):
        return iterator._iterator_resource


def flat_specs(dataset: tf.data.Dataset) -> list[tf.TensorSpec]:
    with assuming("read the types of a dataset's elements"):
        return list(map(tf.TensorSpec, dataset._flat_shapes, dataset._flat_types))


@contextlib.contextmanager
def naming_datasets(name: Callable[[tf.data.Dataset, bytes], bytes]) -> Iterator[None]:
    """While open, the op of each new dataset is named `name(dataset, the name that it has)`."""
    with assuming("name a dataset's op"):
        original = dataset_ops.DatasetV2._metadata.fget

    def metadata(dataset: tf.data.Dataset) -> Any:
        found = original(dataset)
        found.name = name(dataset, found.name)
        return found

    with patched(dataset_ops.DatasetV2, "_metadata", property(metadata)):
        yield


def dataset_name(node: Any) -> bytes:
    with assuming("name a dataset's op"):
        given = node.attr["metadata"].s if "metadata" in node.attr else b""
        return dataset_metadata_pb2.Metadata.FromString(given).name


def input_datasets(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    with assuming("find what a dataset is made from"):
        return list(dataset._inputs())


def iterated_datasets() -> dict[str, tf.data.Dataset | None]:
    """The dataset that each eager iterator reads, by the name of the iterator's resource."""
    with assuming("find the dataset behind an iterator"):
        handles = ((one._iterator_resource, one) for one in alive(iterator_ops.OwnedIterator))
        return {
            resource_behind(handle).name: getattr(iterator, "_dataset", None)
            for handle, iterator in handles
            if not tf.is_symbolic_tensor(handle)
        }


@contextlib.contextmanager
def watching_eager_ops(watch: Callable[[str, list[Any], list[Any]], None]) -> Iterator[None]:
    """While open, `watch` gets the type, inputs and attributes of each eager op or call."""

    def callback(
        op: Any, inputs: Any, attributes: Any, _: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        if graph is None:
            watch(tf.compat.as_str(op), list(inputs), list(attributes or ()))

    with assuming("watch eager ops"):
        op_callbacks.add_op_callback(callback)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(callback)
