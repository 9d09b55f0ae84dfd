"""Lets a module be imported from other code than its file holds."""

import contextlib
import types
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from typing import Any

from loopbench.worker.tf_private.patching import patched


def importing_instead(
    code_for: Callable[[str], types.CodeType | None],
) -> contextlib.AbstractContextManager[None]:
    """While open, a module runs `code_for(its path)`, unless that is None."""
    original = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        return code_for(loader.path) or original(loader, name)

    return patched(SourceFileLoader, "get_code", get_code)
