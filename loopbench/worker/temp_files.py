"""Steers new temporary files into a folder that loopbench removes.

A process that is killed, or that ends without its exit handlers, cannot remove its own. TMPDIR and
`tempfile.gettempdir()` stay as they are, because a program may look for its data there.
"""

import inspect
import os
import tempfile
from collections.abc import Callable
from typing import Any

import wrapt

AUTOGRAPH = "__autograph_generated_file"  # TensorFlow removes these in an exit handler


def find_folder() -> str:
    """The system's temp folder. Python looks again when it is next asked."""
    found, tempfile.tempdir = tempfile.gettempdir(), None
    return found


def redirect(folder: str, recorded: bool, usual: str) -> None:
    """A program that is `recorded` keeps the files that would outlast it under plain `python`.
    They may be its output. `usual` is the system's temp folder."""

    # Python tries the folder by writing to it, after which a contained run reads more slowly.
    def find(search: Callable[..., str], _: Any, args: Any, kwargs: Any) -> str:
        return usual if os.environ.get("TMPDIR", usual) == usual else search(*args, **kwargs)

    def steer(create: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> Any:
        call = inspect.signature(create).bind(*args, **kwargs)
        given = call.arguments
        passing = given.get("delete", True) or given.get("prefix") == AUTOGRAPH
        if given.get("dir") is None and (passing or not recorded):
            in_bytes = any(isinstance(given.get(part), bytes) for part in ("prefix", "suffix"))
            given["dir"] = folder.encode() if in_bytes else folder
        return create(*call.args, **call.kwargs)

    wrapt.wrap_function_wrapper(tempfile, "_get_default_tempdir", find)
    lasting = () if recorded else ("mkstemp", "mkdtemp")
    for name in ("NamedTemporaryFile", "TemporaryDirectory.__init__", *lasting):
        wrapt.wrap_function_wrapper(tempfile, name, steer)
