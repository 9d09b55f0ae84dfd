"""Traces a tf.function again for each rewrite that `tune` may try, just before it is called.

None of these traces is run, so the program goes on as if they had not been made.
"""

import contextlib
import logging
import random
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.protocol.levers import Levers, Retracing, Rewrite
from loopbench.protocol.recording import Retraced
from loopbench.source.files import NoEdit, UserFiles
from loopbench.source.rewrites import possible_rewrites
from loopbench.worker.failures import describe
from loopbench.worker.graphdef.catalogue import Catalogue
from loopbench.worker.graphdef.library import functions_by_name
from loopbench.worker.graphdef.nodes import must_compile
from loopbench.worker.program.edited_code import running_edited
from loopbench.worker.recorder.function_call import FunctionCall
from loopbench.worker.recorder.saving import CallSaver, GraphCall, catalogue_call
from loopbench.worker.saved.store import Store
from loopbench.worker.sources import files_seen
from loopbench.worker.tf_private.assumptions import broken_assumption
from loopbench.worker.tf_private.functions import made_variables, untraced_twin
from loopbench.worker.tf_private.patch_function_cache import tracing_afresh
from loopbench.worker.tf_private.patch_function_calls import intercepting_function_calls
from loopbench.worker.tf_private.patching import live_objects

_MOST_S = 30.0  # for one call, after which no further trace is begun


class _Traced(BaseException):
    """Raised in place of the call."""


def retraces(call: GraphCall, asked: Retracing, store: Store, file: str) -> list[Retraced]:
    if not isinstance(call, FunctionCall) or not call.can_be_retraced:
        return []
    try:
        catalogued = catalogue_call(call, file)
        catalogue = Catalogue(catalogued.definition, catalogued.origins, catalogued.top, call.given)
        loops, in_scope = catalogued.loops, catalogue.swept_loops(asked.scope)
    except Exception:  # it must not reach the program; measuring meets it again, and says so
        return []
    top = functions_by_name(catalogued.definition).get(catalogued.top)
    compiled = top is not None and must_compile(top.attr)
    paths, found, end = files_seen(), [], time.monotonic() + _MOST_S
    for rewrite in possible_rewrites(loops, in_scope, UserFiles(paths), False, compiled):
        if not set(Levers(rewrite=rewrite).names) <= set(asked.levers):
            continue
        if time.monotonic() > end:
            error = (
                f"tracing the earlier options took over {_MOST_S:g} s. Use --levers to try fewer "
                "options"
            )
            found.append(Retraced(rewrite=rewrite, error=error))
            continue
        try:
            with _unnoticed(), running_edited(rewrite, paths):
                saver = CallSaver(_retraced(call, rewrite), None, store, file)
            found.append(saver.as_retrace(rewrite))
        except Exception as error:
            said = str(error) if isinstance(error, NoEdit) else describe(error)
            found.append(Retraced(rewrite=rewrite, error=said))
    return found


@contextlib.contextmanager
def _unnoticed() -> Iterator[None]:
    """Hides a trace from the program: restores its random generators, and mutes warnings."""
    own = (
        generator for generator in live_objects(random.Random) if type(generator) is random.Random
    )
    resets = [
        *(partial(generator.setstate, generator.getstate()) for generator in own),
        *(
            partial(setattr, generator, "state", generator.state)
            for generator in live_objects(np.random.BitGenerator)
        ),
        partial(np.random.set_state, np.random.get_state(legacy=False)),
    ]
    level = tf.get_logger().level
    tf.get_logger().setLevel(logging.ERROR)
    try:
        yield
    finally:
        tf.get_logger().setLevel(level)
        for reset in resets:
            reset()


def _retraced(call: FunctionCall, rewrite: Rewrite) -> FunctionCall:
    assert call.caller
    function, args, kwargs = call.caller
    twin = untraced_twin(function, rewrite.jit_compile)

    def catch(*intercepted: Any) -> object:
        made = FunctionCall(*intercepted)
        if made.caller and made.caller.function is twin:
            raise _Traced(made)
        return made.run()

    with tracing_afresh():
        twin.get_concrete_function(*args, **kwargs)
        if made_variables(twin):
            raise NoEdit("the function makes new variables each time that it is traced")
        try:
            with intercepting_function_calls(catch):
                twin(*args, **kwargs)
        except _Traced as traced:
            traced.args[0].stands_for = call
            return traced.args[0]
    raise broken_assumption("catch the call of a function that it traced again")
