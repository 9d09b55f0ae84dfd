"""Is a result the same as another? Every command asks here.

`gap_between` compares two arrays, and its callers differ only in the tolerance that they pass.
Where an array was not kept, its `digest` still tells whether another is identical to it.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from loopbench.protocol.evidence import ArrayForm, Gap, Reproduced, Survey
from loopbench.protocol.levers import Tolerance
from loopbench.protocol.recording import ArraySample
from loopbench.thresholds import REPLAY_ULPS, ROUNDING_ULPS, USUAL_RTOL

EQUAL = Tolerance(rtol=0, atol=0)  # only the sign of a zero, or the bits of a NaN, may differ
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
    rtol, atol = tolerance.rtol, tolerance.atol
    if rtol is None:
        float_bytes = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
        rtol = USUAL_RTOL.get(float_bytes, 0.0)
    if atol is None:
        # An element near zero is what is left of larger ones, and carries their rounding.
        atol = rtol * float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0
    beyond = distances > (0 if is_whole else atol + rtol * sizes)
    worst = np.argmax(np.where(beyond, distances, 0) if beyond.any() else distances)
    return Gap(tolerated=not beyond.any(), largest=distances[worst], beside=sizes[worst])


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
