"""Gives the ops of a Keras layer the user's line that made the layer.

When Keras calls a layer itself, as a Sequential model does, the only line of the user's on the
stack is the one with `model.fit`, which says nothing of the loop. So the layer is called through a
frame that bears the line which made it, and TensorFlow keeps that frame with each op.
"""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

from loopbench.worker.sources import current_stack, is_installed
from loopbench.worker.tf_private.patching import patched

MODULES = ("keras.src.layers.layer", "tf_keras.src.engine.base_layer")
_PASS_ON = lambda call, args, kwargs: call(*args, **kwargs)  # noqa: E731 (it must be one line)


@functools.cache
def _frame_at(file: str, line: int) -> Callable[..., Any]:
    code = _PASS_ON.__code__.replace(co_filename=file, co_firstlineno=line, co_name="<layer>")
    return types.FunctionType(code, {})


@contextlib.contextmanager
def noting_lines(module: Any) -> Iterator[None]:
    made_at: dict[int, tuple[str, int] | None] = {}
    new, call = module.Layer.__new__, module.Layer.__call__

    @functools.wraps(new)
    def noting(kind: type, *args: Any, **kwargs: Any) -> Any:
        layer = new(kind, *args, **kwargs)
        own = [frame for frame in current_stack() if not is_installed(frame[0])]
        made_at[id(layer)] = own[-1] if own else None
        return layer

    @functools.wraps(call)
    def calling(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if place := made_at.get(id(layer)):
            return _frame_at(*place)(call, (layer, *args), kwargs)
        return call(layer, *args, **kwargs)

    with (
        patched(module.Layer, "__new__", staticmethod(noting)),
        patched(module.Layer, "__call__", calling),
    ):
        yield
