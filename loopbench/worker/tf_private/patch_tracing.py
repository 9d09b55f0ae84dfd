"""Intercepts the building of graphs: each trace of a function, and each growth of a Session."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("see graphs being built"):
    from tensorflow.python.client.session import BaseSession
    from tensorflow.python.eager.polymorphic_function import tracing_compilation
    from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function


class Trace(NamedTuple):
    name: str
    signature: Any  # a FunctionType
    is_first: bool  # of this tf.function object


@contextlib.contextmanager
def intercepting_traces(
    on_trace: Callable[[Trace, Callable[[], Any]], Any],
    on_new: Callable[[str], None],
    on_extend: Callable[[Any, Callable[[], None]], None],
) -> Iterator[None]:
    """`on_new` gets the name of each new tf.function. The others run in place of the work."""
    with assuming("see graphs being built"):
        create = tracing_compilation._create_concrete_function
        initialise, extend = Function.__init__, BaseSession._extend_graph

    @functools.wraps(create)
    def creating(signature: Any, context: Any, graph: Any, options: Any) -> Any:
        trace = Trace(str(options.name), signature, not options.function_cache)
        return on_trace(trace, functools.partial(create, signature, context, graph, options))

    @functools.wraps(initialise)
    def initialising(function: Any, *args: Any, **kwargs: Any) -> None:
        initialise(function, *args, **kwargs)
        on_new(str(function._name))

    @functools.wraps(extend)
    def extending(session: Any) -> None:
        on_extend(session, functools.partial(extend, session))

    with (
        patched(tracing_compilation, "_create_concrete_function", creating),
        patched(Function, "__init__", initialising),
        patched(BaseSession, "_extend_graph", extending),
    ):
        yield
