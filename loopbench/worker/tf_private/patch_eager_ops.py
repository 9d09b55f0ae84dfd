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

    def hook(original: Any, name_at: int) -> Any:
        def execute(*args: Any) -> Any:
            if watcher.ops_to_watch > 0:
                return watcher.watch_op(args[name_at], functools.partial(original, *args))
            watcher.ops_passed += 1
            return original(*args)

        return execute

    with assuming("see eager ops"):
        fast, slow = hook(pywrap_tfe.TFE_Py_FastPathExecute, 1), hook(pywrap_tfe.TFE_Py_Execute, 2)
    with (
        patched(pywrap_tfe, "TFE_Py_FastPathExecute", fast),
        patched(pywrap_tfe, "TFE_Py_Execute", slow),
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
