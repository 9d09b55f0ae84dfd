"""Is a result the same as another? Every command asks here.

`gap_between` compares two arrays, and its callers differ only in the tolerance that they pass.
Where an array was not kept, its `digest` still tells whether another is identical to it, and its
sketch how near another is.
"""

import functools
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from loopbench.protocol.evidence import ArrayForm, ArrayName, Gap, NamedGap, Reproduced, Survey
from loopbench.protocol.levers import Tolerance
from loopbench.protocol.recording import ArraySample
from loopbench.thresholds import (
    NEGLIGIBLE_RTOLS,
    REPLAY_ULPS,
    ROUNDING_ULPS,
    UPDATE_RTOLS,
    USUAL_RTOL,
)

EQUAL = Tolerance(rtol=0, atol=0)  # only the sign of a zero, or the bits of a NaN, may differ
_SKETCHED = 32  # numbers, that stand for an array
_ELEMENTS_A_SUM = 4  # at least, in a blurred sketch
_UPDATE_ULPS = 8  # of a weight, by which adding the same update can differ
_NO_LARGER = 10  # ratio of a slot or a new bias to the weights' update
_SAMPLED = 500  # elements of an array
_LARGEST_UNHASHED = 1024  # bytes
_MOST_REPLAY_GAP = 0.01  # of an array's largest element, however coarse its dtype


def gap_between(now: np.ndarray, before: np.ndarray, tolerance: Tolerance = EQUAL) -> Gap | None:
    """None if the two are identical, bit for bit. Otherwise the gap says if it is `tolerated`.

    The tolerance is that of np.allclose, but whole numbers, infinities and NaNs must not change.
    """
    if gap := gap_in_form(form_of(now), form_of(before)):
        return gap
    if _content(now) == _content(before):
        return None
    if not is_numeric(now):
        return Gap(kind="content")
    numbers, earlier = np.ravel(as_numbers(now)), np.ravel(as_numbers(before))
    finite = np.isfinite(numbers) & np.isfinite(earlier)
    if not np.array_equal(numbers[~finite], earlier[~finite], equal_nan=True):
        return Gap(kind="not_finite")
    return _numeric_gap(numbers[finite], earlier[finite], now.dtype, tolerance)


def agree(now: np.ndarray, before: np.ndarray, tolerance: Tolerance) -> bool:
    """Whether the two are identical, or within the tolerance."""
    gap = gap_between(now, before, tolerance)
    return gap is None or gap.tolerated


def are_identical(now: Sequence[np.ndarray], before: Sequence[np.ndarray]) -> bool:
    return len(now) == len(before) and not any(map(gap_between, now, before))


def gap_in_form(now: ArrayForm, before: ArrayForm) -> Gap | None:
    return None if now == before else Gap(kind="form", form=now, earlier_form=before)


def _numeric_gap(now: np.ndarray, before: np.ndarray, dtype: np.dtype, tolerance: Tolerance) -> Gap:
    is_whole = dtype.kind in "biu"
    wide = np.promote_types(now.dtype, np.float64)
    sizes = np.abs(before.astype(wide))
    with np.errstate(over="ignore"):
        distances = np.abs(now.astype(wide) - before)
    distances = np.minimum(distances, np.finfo(np.float64).max)
    if not distances.any():  # only the sign of a zero, or the bits of a NaN
        return Gap(tolerated=not is_whole, largest=0.0, beside=0.0)
    rtol = rtol_for(dtype.name, tolerance)
    atol = rtol * usual_size(sizes) if tolerance.atol is None else tolerance.atol
    allowed = 0 if is_whole else atol + rtol * sizes
    beyond = distances > allowed
    worst = np.argmax(np.where(beyond, distances, 0) if beyond.any() else distances)
    with np.errstate(divide="ignore", over="ignore"):
        excess = float(np.max(distances / np.where(distances > 0, allowed, 1)))
    return Gap(
        tolerated=not beyond.any(),
        largest=distances[worst],
        beside=sizes[worst],
        excess=excess if np.isfinite(excess) else None,
    )


def usual_size(array: np.ndarray) -> float:
    """An element near zero is what is left of larger ones, and carries their rounding."""
    return float(np.median(np.abs(array[array != 0]))) if array.any() else 0.0


def rtol_for(dtype: str, tolerance: Tolerance) -> float:
    return USUAL_RTOL.get(_float_bytes(dtype), 0.0) if tolerance.rtol is None else tolerance.rtol


def _float_bytes(dtype: str) -> int:
    if dtype == "bfloat16":
        return 2
    return np.dtype(dtype).itemsize // (2 if dtype.startswith("complex") else 1)


def is_float(dtype: str) -> bool:
    return dtype.startswith(("float16", "float32", "float64", "bfloat16", "complex"))


def epsilon_of(dtype: str) -> float:
    return 2.0**-7 if dtype == "bfloat16" else float(np.finfo(dtype).eps)


# Variables


def weights_update(variables: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """The size of the largest update, given each variable of floats and its earlier value.

    A total or a slot, which changes by as much as it holds, is no weight.
    """
    sizes = ((_rms(now - start), _rms(start)) for now, start in variables if now.size > 1)
    return max((update for update, size in sizes if update < size), default=0.0)


def variable_gap(
    name: ArrayName,
    dtype: str,
    values: tuple[np.ndarray, np.ndarray, np.ndarray | None],
    tolerance: Tolerance,
    weights_moved: float,
) -> NamedGap | None:
    """For floats. `values` are the variable now, in the earlier run, and at the start of both.

    A wrong update can hide in the rounding of a large weight, so updates are compared too.
    """
    now, before, start = values
    rtol, size = rtol_for(dtype, tolerance), _rms(before)
    is_small = size <= _NO_LARGER * weights_moved
    negligible = NEGLIGIBLE_RTOLS * rtol * weights_moved if is_small else 0.0
    atol = max(rtol * size, negligible) if tolerance.atol is None else tolerance.atol
    if not (gap := gap_between(now, before, Tolerance(rtol=rtol, atol=atol))):
        return None
    if start is not None and gap.excess and tolerance.atol is None:
        distance, update = _rms(now - before), _rms(before - start)
        rounding = _UPDATE_ULPS * epsilon_of(dtype) * size
        excess = distance / (UPDATE_RTOLS * rtol * update + rounding + negligible)
        if excess > max(1.0, gap.excess):
            return NamedGap(
                array=name, of_update=True, largest=distance, beside=update, excess=excess
            )
    return NamedGap(array=name, **dict(gap))


def _rms(array: np.ndarray) -> float:
    sizes = np.abs(as_numbers(array[np.isfinite(array)])).astype(np.float64)
    largest = float(sizes.max(initial=0.0))
    return largest and largest * float(np.sqrt(np.mean(np.square(sizes / largest))))


def rounding_of(dtype: np.dtype) -> Tolerance:
    """What adding a few floats in another order can change."""
    return Tolerance(rtol=ROUNDING_ULPS * float(np.finfo(dtype).eps), atol=0)


def form_of(array: np.ndarray) -> ArrayForm:
    return ArrayForm(dtype=str(array.dtype), shape=array.shape)


def is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind in "biufc" or array.dtype.name == "bfloat16"


def as_numbers(array: np.ndarray) -> np.ndarray:
    """NumPy by itself can neither store a bfloat16 nor compute with one."""
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


# Arrays that are not kept whole


def fingerprint(arrays: Sequence[np.ndarray]) -> tuple[Any, ...]:
    """Equal for identical results, and cheap enough to take on every call."""
    return tuple((array.shape, _content(array)) for array in arrays)


def digest(array: np.ndarray) -> str:
    return hashlib.sha256(repr(fingerprint([array])).encode()).hexdigest()[:16]


def digest_of_elements(array: np.ndarray) -> str:
    """It leaves out the shape."""
    return hashlib.sha256(_content(array)).hexdigest()[:16]


def _content(array: np.ndarray) -> bytes:
    content: Any
    if array.dtype.hasobject:
        content = repr(array.tolist()).encode()
    elif array.nbytes > _LARGEST_UNHASHED:
        content = np.ravel(array).view(np.uint8)  # it is read where it lies
    else:
        content = array.tobytes()
    return content if len(content) <= _LARGEST_UNHASHED else hashlib.sha256(content).digest()


def sketch_of(array: np.ndarray, most: int = _SKETCHED) -> tuple[tuple[float, ...], str | None]:
    """A few numbers that stand for an array of floats, and a digest of where it is not finite.

    A small array stands for itself. In a larger one, each number is a weighted sum of every
    `most`-th element. So a change to any element shows, at about the size of the elements, and
    the sketch of a difference is the difference of the sketches.
    """
    flat = np.ravel(as_numbers(array))
    flat, not_finite = flat.view(flat.real.dtype), None
    if not (finite := np.isfinite(flat)).all():
        not_finite = digest(np.nan_to_num(np.where(finite, 0, flat), nan=1, posinf=2, neginf=3))
        flat = np.where(finite, flat, 0)
    if flat.size > most:
        rows = np.pad(flat, (0, -flat.size % most)) if flat.size % most else flat
        rows = rows.reshape(-1, most)
        # A matrix product would wake BLAS's threads, which then take a core from the program.
        flat = np.nan_to_num(np.einsum("i,ij->j", _weights(len(rows)), rows, dtype=np.float64))
    return tuple(flat.tolist()), not_finite


def blurred_sketch_of(array: np.ndarray) -> tuple[tuple[float, ...], str | None]:
    """For a journal that a run keeps. Its few sums do not give away a small array's elements."""
    return sketch_of(array, min(_SKETCHED, max(1, array.size // _ELEMENTS_A_SUM)))


@functools.lru_cache(64)
def _weights(count: int) -> np.ndarray:
    drawn = np.random.default_rng(0).uniform(-1, 1, count)
    return (drawn + np.copysign(0.5, drawn)) / np.sqrt(count)


def sample_of(array: np.ndarray) -> ArraySample:
    if array.dtype.kind == "f":
        sample = np.ravel(array)[:: max(1, array.size // _SAMPLED)]
        if np.isfinite(sample).all():
            epsilon = float(np.finfo(array.dtype).eps)
            return ArraySample(digest=digest(array), sample=sample.tolist(), epsilon=epsilon)
    return ArraySample(digest=digest(array), sample=None)


def reproduced(arrays: Sequence[np.ndarray], recorded: Sequence[ArraySample]) -> Reproduced:
    """Whether a repeat of a recorded call gave what the call gave the program."""
    if len(arrays) != len(recorded):
        return "different"
    pairs = zip(map(sample_of, arrays), recorded, strict=True)
    changed = [(now, before) for now, before in pairs if now.digest != before.digest]
    if not changed:
        return "identical"
    return "rounding" if all(_is_rounded(*pair) for pair in changed) else "different"


def _is_rounded(now: ArraySample, before: ArraySample) -> bool:
    if not now.sample or not before.sample:
        return False
    share = min(REPLAY_ULPS * now.epsilon, _MOST_REPLAY_GAP)
    tolerance = Tolerance(rtol=0, atol=share * max(map(abs, before.sample)))
    gap = gap_between(np.array(now.sample), np.array(before.sample), tolerance)
    # If the samples are equal, the arrays differ somewhere else, by an unknown amount.
    return bool(gap and gap.tolerated and gap.largest)


def same_result(
    results: list[Any], baseline: list[Any], parallel_iterations: int | None, survey: Survey | None
) -> bool | None:
    """Whether a setting's distinct results are those of a baseline at `parallel_iterations`.

    A run keeps each result as JSON or as a digest, so these have to be identical. None if the
    baseline does not agree with itself. At 1, the survey is one more of its calls.
    """
    again = [survey.result] if survey and parallel_iterations == 1 and not survey.cut else baseline
    return results == baseline if results and len(baseline) == 1 and baseline == again else None
