"""Turns what a program returns into arrays, and arrays into JSON."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.comparing import digest_of_elements

LARGEST_SHOWN = 100  # elements; a larger array is given as a digest


def flatten(returned: Any) -> list[np.ndarray]:
    if isinstance(returned, (np.ndarray, np.generic)):
        return [np.asarray(returned)]
    leaves = tf.nest.flatten(returned, expand_composites=True)
    return [_array(leaf) for leaf in leaves if leaf is not None]


def _array(leaf: Any) -> np.ndarray:
    if isinstance(leaf, tf.TensorArray):
        leaf = leaf.stack()
    if isinstance(leaf, tf.Tensor) and leaf.dtype in (tf.variant, tf.resource):
        return np.asarray(f"<{leaf.dtype.name}>")
    return np.asarray(leaf)


def describe(arrays: Sequence[np.ndarray], structure: Any) -> Any:
    shown = [_shown(array) for array in arrays]
    slots = tf.nest.flatten(structure)
    filled = [slot is not None and not isinstance(slot, tf.Operation) for slot in slots]
    if sum(filled) != len(shown):
        return shown[0] if len(shown) == 1 else shown
    remaining = iter(shown)
    leaves = iter([next(remaining) if has_value else None for has_value in filled])

    def rebuild(part: Any) -> Any:
        if isinstance(part, Mapping):
            return {str(key): rebuild(part[key]) for key in sorted(part)}
        if isinstance(part, (list, tuple)):
            return [rebuild(item) for item in part]
        return (
            [next(leaves) for _ in tf.nest.flatten(part)]
            if tf.nest.is_nested(part)
            else next(leaves)
        )

    return rebuild(structure)


def _shown(array: np.ndarray) -> Any:
    if array.size > LARGEST_SHOWN:
        return f"{array.dtype}{list(array.shape)} sha256:{digest_of_elements(array)}"
    return _jsonable(array.tolist())


def _jsonable(value: Any) -> Any:
    if isinstance(value, list):
        return [_jsonable(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, (bool, int, str)) else str(value)
