"""Turns a private API that has changed into an error that names the versions to install."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from loopbench.errors import InternalError

TESTED_VERSIONS = "2.16 to 2.22"


@contextlib.contextmanager
def assuming(what: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError, IndexError, KeyError, TypeError) as error:
        raise broken_assumption(f"{what} ({error})") from error


def broken_assumption(what: str) -> InternalError:
    return InternalError(
        f"TensorFlow {tf.__version__} does not let loopbench {what}. "
        f"loopbench is tested with TensorFlow {TESTED_VERSIONS}; install one of those."
    )
