"""Calls a function or a model once under a recorder, whichever way it has to be called."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from loopbench.errors import NeedsArrays
from loopbench.protocol.evidence import Mode
from loopbench.protocol.notes import CalledAsGraph
from loopbench.worker.pipelines.upstream import ancestors
from loopbench.worker.program.session_mode import fetchable, initialisers
from loopbench.worker.recorder.inputs import (
    Specs,
    fitted,
    made_inputs,
    read_arrays,
    read_inputs,
    spelt,
)
from loopbench.worker.recorder.watching import Recorder
from loopbench.worker.tf_private.eager import eager_mode
from loopbench.worker.tf_private.keras_inputs import input_name

v1 = tf.compat.v1


def is_traced(function: Any) -> bool:
    kinds = tf.types.experimental
    return isinstance(function, (kinds.PolymorphicFunction, kinds.ConcreteFunction))


def is_layer(thing: Any) -> bool:
    packages = (sys.modules.get(name) for name in ("keras", "tf_keras"))
    return any(isinstance(thing, package.layers.Layer) for package in packages if package)


@dataclass
class Invocation:
    recorder: Recorder
    name: str
    mode: Mode | None
    seed: int
    files: Sequence[tuple[str, str]] = ()  # from --input
    given: dict[str, tf.Tensor] = field(default_factory=dict)  # all that was read or made up

    def inputs(self, specs: Specs, optional: Sequence[str] = ()) -> dict[str, tf.Tensor]:
        with tf.init_scope(), eager_mode():
            self.given = read_inputs(self.files, specs, self.name)
            missing = {k: v for k, v in specs.items() if k not in self.given and k not in optional}
            made, notes = made_inputs(missing, self.name, self.seed)
        self.recorder.notes += notes
        self.given |= made
        return self.given

    def blame_inputs(self, cause: str) -> NeedsArrays:
        said = ", ".join(f"{name} ({spelt(x.dtype, x.shape)})" for name, x in self.given.items())
        return NeedsArrays(
            f"{self.name} failed on the input {said}: {cause}\nGive arrays of the shapes, dtypes "
            "and values that it takes, with --input NAME=FILE.npy."
        )

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """With these arguments, and those that --input or its signature gives."""
        if self.mode == "session" and tf.executing_eagerly():
            with tf.Graph().as_default():
                return self.call(function, args, kwargs)
        if is_layer(function) and not args and not kwargs:
            args = [self._model_inputs(function)]
        elif tf.executing_eagerly():
            kwargs = {**kwargs, **self.inputs(*_parameters(function, args, kwargs))}
        else:
            kwargs = {**kwargs, **self._placeholders(function, args, kwargs)}
        if not tf.executing_eagerly():
            return function(*args, **kwargs)
        if self.mode == "eager":
            return _run_eagerly(lambda: function(*args, **kwargs))
        if is_layer(function):
            function = self._as_graph(function, args, kwargs)
        elif self.mode == "function" and not is_traced(function):
            function = tf.function(function)
        if is_traced(function):
            self._trace(function, args, kwargs)
        return function(*args, **kwargs)

    def _trace(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Traces it first, so that the calls which create its variables are not recorded."""
        self.recorder.paused = True
        if hasattr(function, "get_concrete_function"):
            function.get_concrete_function(*args, **kwargs)
        self.recorder.paused, self.recorder.keeps_loopless = False, True

    def _as_graph(self, layer: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self.recorder.notes.append(CalledAsGraph(model=self.name))

        def call(*args: Any, **kwargs: Any) -> Any:
            return layer(*args, **kwargs)

        call.__name__ = layer.name
        return tf.function(call, autograph=False)

    def _model_inputs(self, model: Any) -> Any:
        known = getattr(model, "inputs", None) or []
        names = [input_name(tensor) for tensor in known]
        specs: Specs = {
            name: tf.TensorSpec(tensor.shape, tensor.dtype)
            for name, tensor in zip(names, known, strict=True)
        } or {(self.files[0][0] if self.files else "") or "inputs": None}
        given = self.inputs(specs)
        values = [given[name] for name in specs]
        structure = getattr(model, "input", None) if len(values) > 1 else None
        if isinstance(structure, Mapping):
            return {key: values[_place(tensor, known)] for key, tensor in structure.items()}
        return values if len(values) > 1 else values[0]

    def _placeholders(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> dict[str, tf.Tensor]:
        """In a graph, a tensor argument is a placeholder, and is fed like the function's own."""
        specs, _ = _parameters(function, args, kwargs)
        files = self.files if specs else ()  # otherwise they are all for its own placeholders
        arrays = {k: v for k, v in read_arrays(files, specs).items() if k in specs}
        with eager_mode():
            tensors = {name: fitted(name, array, None) for name, array in arrays.items()}
        return {name: v1.placeholder(x.dtype, x.shape, name) for name, x in tensors.items()}

    def run_graph(self, returned: Any) -> None:
        """Runs the graph that a function built, in a Session of its own."""
        graph = (fetches := fetchable(returned))[0].graph
        waiting = placeholders_behind(fetches)
        specs = {name: tf.TensorSpec(x.shape, x.dtype) for name, x in waiting.items()}
        optional = [name for name, x in waiting.items() if x.op.type != "Placeholder"]
        feeds = {waiting[name]: x.numpy() for name, x in self.inputs(specs, optional).items()}
        with v1.Session(graph=graph) as session:
            self.recorder.paused = True
            for ops in initialisers(graph):
                session.run(ops)
            self.recorder.paused, self.recorder.keeps_loopless = False, True
            session.run(fetches, feeds)


def placeholders_behind(fetches: Sequence[Any]) -> dict[str, tf.Tensor]:
    ops = ancestors(fetches)
    found = (op for op in ops if op.type in ("Placeholder", "PlaceholderWithDefault"))
    return {op.name: op.outputs[0] for op in sorted(found, key=lambda op: op.name)}


def _place(tensor: Any, among: Sequence[Any]) -> int:
    return next(n for n, other in enumerate(among) if other is tensor)


def _run_eagerly(call: Callable[[], Any]) -> Any:
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        return call()
    finally:
        tf.config.run_functions_eagerly(before)


def _parameters(
    function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Specs, list[str]]:
    """The parameters that have no argument yet, and which of them have a default."""
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        return {} if args or kwargs else function.structured_input_signature[1], []
    try:
        signature = inspect.signature(getattr(function, "python_function", function))
    except (TypeError, ValueError):
        return {}, []
    named = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    ]
    if named and named[0].name == "self" and is_traced(function):  # a method, bound by TensorFlow
        del named[0]
    declared = getattr(function, "input_signature", None) or ()
    specs = dict(zip((parameter.name for parameter in named), declared, strict=False))
    left = [parameter for parameter in named[len(args) :] if parameter.name not in kwargs]
    optional = [parameter.name for parameter in left if parameter.default is not parameter.empty]
    return {parameter.name: specs.get(parameter.name) for parameter in left}, optional
