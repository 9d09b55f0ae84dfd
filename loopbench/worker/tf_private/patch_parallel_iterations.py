"""`loopbench.parallel_iterations`: sets the loops that a library builds for its caller."""

import contextvars
import functools
import sys
import warnings
from typing import Any, Self

import tensorflow as tf

from loopbench import scopes
from loopbench.errors import InputError
from loopbench.worker.tf_private.assumptions import assuming

with assuming("set the loops that a library builds"):
    from tensorflow.python.ops import control_flow_ops, while_v2

_open: contextvars.ContextVar[tuple["_SettingBlock", ...]] = contextvars.ContextVar(
    "blocks", default=()
)
_lines_that_traced: set[tuple[str, int]] = set()


@tf.autograph.experimental.do_not_convert
def parallel_iterations(value: int, scope: scopes.Scopes = None) -> "_SettingBlock":
    """Gives this setting to every graph loop that is traced inside the `with` block, whatever the
    code that builds it asks for. A loop's gradient takes it over.

    `scope` limits it to the loops in these name scopes. Of nested blocks, the innermost that
    covers a loop holds. A tf.function that was traced earlier keeps its loops as they are.
    """
    if type(value) is not int or value < 1:
        raise InputError(f"parallel_iterations is {value!r}; use a whole number, 1 or more.")
    _install()
    return _SettingBlock(value, scopes.split_scopes(scope))


class _SettingBlock:
    def __init__(self, value: int, wanted: list[str]) -> None:
        self.value, self.scopes = value, wanted
        self.met: list[str] = []

    def __enter__(self) -> Self:
        caller = sys._getframe(1)
        self._line = caller.f_code.co_filename, caller.f_lineno
        self._token = _open.set((*_open.get(), self))
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        _open.reset(self._token)
        # In a training loop, only the first pass through the block traces anything.
        if scopes.places_within(self.met, self.scopes):
            _lines_that_traced.add(self._line)
        elif kind is None and self._line not in _lines_that_traced:
            why = (
                f"no loop is in its scope. The loops are: {', '.join(dict.fromkeys(self.met))}."
                if self.met
                else "no graph loop was traced in it. Put it around the first call of the "
                "tf.function or the model, or around the lines that build the graph."
            )
            warnings.warn(f"loopbench.parallel_iterations set nothing: {why}", stacklevel=2)


def _setting_for(name: str, own: int) -> int:
    for block in _open.get():
        block.met.append(name)
        own = block.value if scopes.places_within([name], block.scopes) else own
    return own


@functools.cache
def _install() -> None:
    """From now on each forward loop asks the open blocks for its setting."""
    with assuming("set the loops that a library builds"):
        build, begin = while_v2._build_while_op, control_flow_ops.WhileContext._init_from_args

    def built(*args: Any, parallel_iterations: int, name: str, **more: Any) -> Any:
        if name.endswith("/"):  # a gradient loop's has none; it copies its forward loop
            parallel_iterations = _setting_for(name.removesuffix("/"), parallel_iterations)
        return build(*args, parallel_iterations=parallel_iterations, name=name, **more)

    def begun(loop: Any, *args: Any, **more: Any) -> None:
        begin(loop, *args, **more)
        if sys._getframe(2).f_code.co_name == "while_loop":  # and not a gradient's
            name = loop.name.removesuffix("/while_context")
            loop._parallel_iterations = _setting_for(name, loop.parallel_iterations)

    while_v2._build_while_op, control_flow_ops.WhileContext._init_from_args = built, begun
