"""Wraps the callbacks of tf.py_function and tf.numpy_function, so that they can be timed."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from loopbench.worker.tf_private.assumptions import assuming

with assuming("time Python callbacks"):
    from tensorflow.python.ops import script_ops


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
