"""Steers new temporary files into a folder that loopbench removes.

Containing a run does not make this needless, since AutoGraph writes a temporary file for each
function that it converts:
- In a contained run, that file would count as a write. The user would be told that the program
  wrote files, and from then on every file would be slower to open.
- The shipped variants and --in-place have no layer. A job ends without its exit handlers, so each
  would leave its files in the user's temp folder, and so would a script that is killed.

Setting TMPDIR or `tempfile.tempdir` would be simpler, but a program may look for its data there.
"""

import inspect
import os
import tempfile
from collections.abc import Callable
from typing import Any

import wrapt

AUTOGRAPH = "__autograph_generated_file"  # TensorFlow removes these in an exit handler


def find_folder() -> str:
    """The system's temp folder. Python does not remember it, since the program may set TMPDIR."""
    found, tempfile.tempdir = tempfile.gettempdir(), None
    return found


def redirect(folder: str, recorded: bool, usual: str) -> None:
    """A program that is `recorded` keeps the files that would outlast it under plain `python`.
    They may be its output. `usual` is the system's temp folder."""

    # Python tests a folder by writing a file in it, which would count as the run's first write.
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
