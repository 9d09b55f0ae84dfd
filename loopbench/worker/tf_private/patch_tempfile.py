"""Tells of each file and folder that Python's `tempfile` makes."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from loopbench.worker.tf_private.patching import patched


@contextlib.contextmanager
def watching_temporary_files(on_made: Callable[[str], None]) -> Iterator[None]:
    """While open, `on_made` gets the absolute path of each."""

    def watched(create: Callable[..., Any]) -> Callable[..., Any]:
        def create_and_tell(*args: Any, **kwargs: Any) -> Any:
            made = create(*args, **kwargs)
            on_made(os.path.abspath(os.fsdecode(made[1] if isinstance(made, tuple) else made)))
            return made

        return create_and_tell

    with contextlib.ExitStack() as stack:
        for name in ("mkdtemp", "_mkstemp_inner"):
            stack.enter_context(patched(tempfile, name, watched(getattr(tempfile, name))))
        yield
