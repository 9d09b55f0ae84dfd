"""Converts the pickle in which a recording keeps a graph's Python callbacks."""

from typing import Any

_AUTOGRAPH_IN_FORMAT_1 = ("loopbench.worker.internals", "_autograph_module")
_AUTOGRAPH = ("loopbench.worker.tf_private.python_callbacks", "autograph_module")


def current_name(stored_format: int, module: str, name: str) -> tuple[str, str]:
    """Where the function or class that a pickle names is today."""
    if stored_format > 1:
        return module, name
    if (module, name) == _AUTOGRAPH_IN_FORMAT_1:
        return _AUTOGRAPH
    # The user's code may have imported a public function, which a pickle names by its file.
    if module.startswith(("loopbench.workflows.", "loopbench.worker.retracing.")):
        return "loopbench", name
    return module, name


def current_contents(stored_format: int, contents: tuple[Any, ...]) -> tuple[Any, ...]:
    """The callbacks, the states of Python's and NumPy's generators, and AutoGraph's lines."""
    return (*contents, []) if stored_format == 1 else contents
