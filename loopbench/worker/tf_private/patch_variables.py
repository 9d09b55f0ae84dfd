"""Tells of each new variable."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("see variables being made"):
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable


@contextlib.contextmanager
def noting_variables(on_variable: Callable[[Any], None]) -> Iterator[None]:
    original = ResourceVariable.__init__

    @functools.wraps(original)
    def initialise(variable: Any, *args: Any, **kwargs: Any) -> None:
        original(variable, *args, **kwargs)
        on_variable(variable)

    with patched(ResourceVariable, "__init__", initialise):
        yield
