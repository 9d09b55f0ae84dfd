"""Intercepts each call of a tf.function from eager code."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patch_datasets import OnDataset
from loopbench.worker.tf_private.patching import patched

with assuming("find where graphs are called"):
    from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
    from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function

_calling = threading.local()


class Caller(NamedTuple):
    """A tf.function, and the arguments that Python called it with."""

    function: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


# Takes the traced function, its inputs, a way to make the call, and the caller if it is known.
OnFunctionCall = Callable[[Any, Sequence[tf.Tensor], Callable[[], Any], Caller | None], Any]


@contextlib.contextmanager
def intercepting_function_calls(
    on_call: OnFunctionCall, on_dataset: OnDataset = lambda _: None
) -> Iterator[None]:
    """While open, `on_call` runs in place of each call. `on_dataset` is told of each dataset that
    is passed as an argument."""
    with assuming("see graph calls"):
        call_flat = _function_hook(AtomicFunction.call_flat, on_call)
        call = _caller_hook(Function._call, on_dataset)
    with patched(AtomicFunction, "call_flat", call_flat), patched(Function, "_call", call):
        yield


def _function_hook(original: Any, on_call: OnFunctionCall) -> Any:
    @functools.wraps(original)
    def call_flat(function: Any, *inputs: tf.Tensor) -> Any:
        if not tf.executing_eagerly():
            return original(function, *inputs)
        run = functools.partial(original, function, *inputs)
        return on_call(function, inputs, run, getattr(_calling, "caller", None))

    return call_flat


def _caller_hook(original: Any, on_dataset: OnDataset) -> Any:
    """Notes the tf.function and the Python arguments behind the graph call that follows."""

    dataset_class = tf.data.Dataset

    @functools.wraps(original)
    def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        for given in (*args, *kwargs.values()):
            # Inside, only a placeholder stands for it. isinstance is slow for an abstract class.
            if dataset_class in type(given).__mro__:
                on_dataset(given)
        outer = getattr(_calling, "caller", None)
        _calling.caller = Caller(function, args, kwargs)
        try:
            return original(function, *args, **kwargs)
        finally:
            _calling.caller = outer

    return call
