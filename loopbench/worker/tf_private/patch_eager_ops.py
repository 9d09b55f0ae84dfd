"""Counts eager ops, and intercepts the gradients of a tape."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("see eager ops"):
    from tensorflow.python import pywrap_tfe
    from tensorflow.python.eager import imperative_grad


class OpWatcher(Protocol):
    ops_to_watch: int
    ops_passed: int

    def watch_op(self, name: str, run: Callable[[], Any]) -> Any: ...


@contextlib.contextmanager
def counting_eager_ops(watcher: OpWatcher) -> Iterator[None]:
    """TensorFlow's own op callbacks would take every op off its fast path."""

    with assuming("see eager ops"):
        fast, slow = pywrap_tfe.TFE_Py_FastPathExecute, pywrap_tfe.TFE_Py_Execute

    def execute(*args: Any) -> Any:
        if watcher.ops_to_watch > 0:
            return watcher.watch_op(args[1], functools.partial(fast, *args))
        watcher.ops_passed += 1
        return fast(*args)

    def execute_slowly(*args: Any) -> Any:
        if (name := args[2])[:1] not in ("_", b"_"):  # else it is a function, and no op
            if watcher.ops_to_watch > 0:
                return watcher.watch_op(name, functools.partial(slow, *args))
            watcher.ops_passed += 1
        return slow(*args)

    with (
        patched(pywrap_tfe, "TFE_Py_FastPathExecute", execute),
        patched(pywrap_tfe, "TFE_Py_Execute", execute_slowly),
    ):
        yield


@contextlib.contextmanager
def intercepting_gradients(on_gradient: Callable[[Callable[[], Any]], Any]) -> Iterator[None]:
    with assuming("see gradients being taken"):
        original = imperative_grad.imperative_grad

    @functools.wraps(original)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        return on_gradient(functools.partial(original, *args, **kwargs))

    with patched(imperative_grad, "imperative_grad", gradient):
        yield
