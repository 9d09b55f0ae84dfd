"""The arrays for a model's inputs or a function's tensor arguments: read from files, or made up."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from loopbench.errors import InputError, NeedsArrays, did_you_mean
from loopbench.protocol.notes import MadeUpInput, MadeUpInputs, Note
from loopbench.wording import listed

_MADE_SIZE = 16  # of each dimension that a signature leaves open, and of a scalar integer
Specs = Mapping[str, tf.TensorSpec | None]  # None takes any array


def spelt(dtype: tf.DType, shape: Sequence[int | None] | None) -> str:
    sizes = "of any shape" if shape is None else str(list(shape))
    return f"{dtype.name} {sizes}"


def read_inputs(files: Sequence[tuple[str, str]], specs: Specs, owner: str) -> dict[str, tf.Tensor]:
    """Takes a name, which may be empty, and a file for each `--input`."""
    arrays = read_arrays(files, specs)
    for name in (name for name in arrays if name not in specs):
        hint = did_you_mean(name, specs) + f" It takes: {', '.join(specs) or 'none'}."
        raise InputError(f"{owner} has no input {name}.{hint}")
    return {name: fitted(name, array, specs[name]) for name, array in arrays.items()}


def read_arrays(files: Sequence[tuple[str, str]], specs: Specs) -> dict[str, np.ndarray]:
    return {k: v for name, file in files for k, v in _named(name, Path(file), specs).items()}


def _named(name: str, file: Path, specs: Specs) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(file, allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{file.name} is not a plain array in .npy or .npz form. Write it with "
            'np.save("x.npy", array); an array of Python objects needs a dtype, such as str.'
        ) from None
    if name in arrays and name:
        return {name: arrays[name]}
    if len(arrays) == 1 and (name or (len(specs) == 1 and set(arrays) <= {"", "arr_0"})):
        return {name or next(iter(specs)): next(iter(arrays.values()))}
    if name:
        raise InputError(
            f"{file.name} holds {listed(arrays) or 'no array'}, and none is named {name}. Save it "
            f"with np.savez(file, {name}=array)."
        )
    if "" in arrays:
        raise InputError(
            f"Say which input {file.name} is, as in --input {next(iter(specs), 'x')}={file.name}. "
            f"The inputs are: {', '.join(specs) or 'none'}."
        )
    return arrays


def fitted(name: str, array: np.ndarray, spec: tf.TensorSpec | None) -> tf.Tensor:
    array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind not in "biufcSU":
        raise InputError(f"The input {name} is {array.dtype}. Save it as numbers or as text.")
    tensor = tf.constant(array)
    if spec is None:
        return tensor
    wanted = spelt(spec.dtype, None if spec.shape.rank is None else spec.shape.as_list())
    refusal = f"The input {name} is {spelt(tensor.dtype, array.shape)}, and must be {wanted}."
    if not spec.shape.is_compatible_with(array.shape):
        unbatched = spec.shape.rank and spec.shape[1:].is_compatible_with(array.shape)
        fix = "Add a batch dimension: array[None]." if unbatched else "Save one of that shape."
        raise InputError(f"{refusal} {fix}")
    if tensor.dtype == spec.dtype:
        return tensor
    # NumPy's defaults are 64 bits wide and TensorFlow's 32, so only the kind has to match.
    if tensor.dtype.is_floating and spec.dtype.is_floating:
        return tf.cast(tensor, spec.dtype)
    if tensor.dtype.is_integer and (spec.dtype.is_integer or spec.dtype.is_floating):
        cast = tf.cast(tensor, spec.dtype)
        if np.array_equal(cast.numpy(), array):
            return cast
        raise InputError(f"{refusal} Its values do not fit that type; save smaller ones.")
    raise InputError(f'{refusal} Save it with array.astype("{_numpy_name(spec.dtype)}").')


def _numpy_name(dtype: tf.DType) -> str:
    return "str" if dtype == tf.string else dtype.name


def made_inputs(specs: Specs, owner: str, seed: int) -> tuple[dict[str, tf.Tensor], list[Note]]:
    """Makes up a tensor for each spec. Also gives a note that says so, if there are any."""
    generator, made = np.random.default_rng(seed), {}
    for name, spec in specs.items():
        plain = isinstance(spec, tf.TensorSpec) and (spec.dtype.is_numeric or spec.dtype.is_bool)
        if spec is None or not plain or spec.shape.rank is None:
            raise NeedsArrays(
                f"{owner} needs the input {name}, and its signature does not say enough to make "
                f"one up. Save a real one with np.save, and add --input {name}=FILE.npy."
            )
        shape = [_MADE_SIZE if n is None else n for n in spec.shape]
        # An integer is usually an index. 1 is valid as an index, and seldom means padding.
        whole = np.full(shape, 1 if shape else _MADE_SIZE)
        values = generator.random(shape) if spec.dtype.is_floating else whole
        made[name] = tf.cast(values, spec.dtype)
    inputs = tuple(
        MadeUpInput(name=name, dtype=tensor.dtype.name, shape=tuple(tensor.shape))
        for name, tensor in made.items()
    )
    return made, [MadeUpInputs(inputs=inputs)] if inputs else []
