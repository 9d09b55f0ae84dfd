"""Replaces a run's derived files whole, and never through a link that the run may hold."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A rename replaces a link itself, where opening the path would write to the link's target."""
    unfinished = path.with_name(f".{secrets.token_hex(4)}.part")
    try:
        with unfinished.open("xb") as file:
            yield file
        os.replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def replace(path: Path, content: bytes) -> Path:
    with replacing(path) as file:
        file.write(content)
    return path


def own_folder(path: Path) -> Path:
    if path.is_symlink():
        path.unlink()
    path.mkdir(exist_ok=True)
    return path
