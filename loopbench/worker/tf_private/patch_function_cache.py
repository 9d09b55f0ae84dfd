"""Makes every tf.function trace again, so that an edit to its Python takes effect."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("trace a function again"):
    from tensorflow.python.eager.polymorphic_function import tracing_compilation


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
