"""The Python that a graph calls back into, and the code that AutoGraph generated for it."""

import types
from typing import Any

from loopbench.worker.sources import is_installed
from loopbench.worker.tf_private.assumptions import assuming

with assuming("import the internals of Python callbacks"):
    from tensorflow.python.autograph.impl import api as autograph
    from tensorflow.python.data.ops import dataset_ops
    from tensorflow.python.ops import script_ops


def registered_callback(token: str) -> Any:
    with assuming("find a Python callback"):
        return script_ops._py_funcs._funcs[token]


def function_behind(token: str) -> Any:
    """What the program gave to tf.py_function or tf.numpy_function. None if that is gone."""
    with assuming("find a Python callback"):
        callback = script_ops._py_funcs._funcs.get(token)
        return callback._func if isinstance(callback, script_ops.EagerFunc) else callback


def register_callbacks(by_token: dict[str, Any]) -> None:
    with assuming("register a Python callback"):
        script_ops._py_funcs._funcs.update(by_token)
        script_ops._py_funcs._unique_id += 1 << 40  # so that no new token is one of these


def reduce_for_pickle(thing: Any) -> tuple[Any, ...] | None:
    """How to pickle TensorFlow's own objects that callbacks hold, and that refuse it."""
    with assuming("save a Python callback"):
        if type(thing) is types.ModuleType and thing is autograph_module():
            return autograph_module, ()
        if type(thing) is dataset_ops.DatasetV2._GeneratorState:  # without its running generators
            return type(thing), (thing._generator,)
    return None


def autograph_module() -> Any:
    """What converted code calls `ag__`. It cannot be imported.

    Recordings name this function in their pickles, so moving it takes a migration.
    """
    return autograph._TRANSPILER.get_extra_locals()["ag__"]


def converted_lines() -> list[tuple[str, int, str, int]]:
    """Each file and line that AutoGraph has generated, with the user's that it stands for."""
    with assuming("find the lines that AutoGraph converted"):
        by_function = list(autograph._TRANSPILER._cache._cache.values())
        maps = (
            converted.source_map for by_options in by_function for converted in by_options.values()
        )
        return [
            (*generated, origin.loc.filename, origin.loc.lineno)
            for source_map in maps
            for generated, origin in (source_map or {}).items()
            if not is_installed(origin.loc.filename)
        ]
