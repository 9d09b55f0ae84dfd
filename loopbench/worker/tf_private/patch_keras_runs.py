"""Intercepts a Keras model's fit, evaluate and predict."""

import contextlib
import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from loopbench.worker.tf_private.patching import patched

MODULES = ("keras.src.models.model", "tf_keras.src.engine.training")
OnRun = Callable[[str, Callable[[], Any]], Any]  # takes the method's name, and a way to call it


def is_predicting() -> bool:
    """Whether this thread is inside a Keras model's predict."""
    return any(
        frame.f_code.co_name == "predict"
        and frame.f_globals.get("__name__", "").startswith(("keras.", "tf_keras."))
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


@contextlib.contextmanager
def intercepting_runs(on_run: OnRun, module: Any) -> Iterator[None]:
    def hook(name: str) -> Any:
        original = getattr(module.Model, name)

        @functools.wraps(original)
        def run(*args: Any, **kwargs: Any) -> Any:
            return on_run(name, functools.partial(original, *args, **kwargs))

        return run

    with contextlib.ExitStack() as patches:
        for name in ("fit", "evaluate", "predict"):
            patches.enter_context(patched(module.Model, name, hook(name)))
        yield
