"""Replaces an attribute for a while, and finds objects that a library keeps no list of."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    """As unittest.mock.patch.object, which would import asyncio into every recorded script."""
    own = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


def live_objects(kind: type) -> list[Any]:
    # Unlike isinstance, this does not follow weak proxies, which may be dead.
    return [thing for thing in gc.get_objects() if issubclass(type(thing), kind)]
