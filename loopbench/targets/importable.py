"""Finds the name under which a worker can import a function that was passed as an object."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from loopbench.protocol.evidence import Mode


def importable_as(given: Callable[..., Any]) -> tuple[str, Mode | None] | None:
    """The function as file.py:name, with a mode if it differs from the one of that name.

    The two may differ only by a plain tf.function around one of them, which the mode then stands
    for. None if the file has no such function, or cannot be imported.
    """
    inner = getattr(given, "python_function", given)
    code = inspect.unwrap(inner)
    file = getattr(getattr(code, "__code__", None), "co_filename", "")
    scope = getattr(code, "__globals__", {})
    # Importing a script would run it again, and a notebook's cell has no file to import.
    importable = Path(file).is_file() and scope.get("__file__") and not _is_unguarded(scope, file)
    named = list(scope.items()) if importable else []
    named.sort(key=lambda item: item[0] != code.__name__)
    options = (getattr(given, "_jit_compile", None), getattr(given, "input_signature", None))
    plainly_wrapped = not any(options) and getattr(given, "_autograph", False)
    for name in (name for name, value in named if value is given):
        return f"{file}:{name}", None
    for name, value in named:
        if value is inner and plainly_wrapped:
            return f"{file}:{name}", "function"
        if inspect.getattr_static(value, "_python_function", None) is given:
            return f"{file}:{name}", "eager"
    return None


def _is_unguarded(scope: Mapping[str, Any], file: str) -> bool:
    return scope.get("__name__") == "__main__" and b"__main__" not in Path(file).read_bytes()
