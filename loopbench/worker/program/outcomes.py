"""Holds a call's outputs and final variables against those of another process."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from loopbench.protocol.evidence import Gap
from loopbench.protocol.levers import Tolerance
from loopbench.thresholds import USUAL_RTOL
from loopbench.worker.program.fingerprints import digest

Outcome = Mapping[str, np.ndarray]


def keep(outcome: Outcome, file: Path) -> None:
    index = {name: [str(x.dtype), list(x.shape), digest(x)] for name, x in outcome.items()}
    numbers = {str(n): _numbers(x) for n, x in enumerate(outcome.values()) if _is_numeric(x)}
    file.parent.mkdir(exist_ok=True)
    np.savez(file, index=json.dumps(index), **numbers)  # type: ignore[arg-type]


def gaps(outcome: Outcome, file: Path, tolerance: Tolerance) -> list[Gap]:
    """One for each array that is not identical to the one that was kept."""
    with np.load(file) as kept:
        index = json.loads(str(kept["index"]))
        found = [_unlike(name, "is new") for name in outcome if name not in index]
        for number, (name, (dtype, shape, its_digest)) in enumerate(index.items()):
            if (array := outcome.get(name)) is None:
                found.append(_unlike(name, "is missing"))
            elif (str(array.dtype), list(array.shape)) != (dtype, shape):
                now = f"{array.dtype}{list(array.shape)}"
                found.append(_unlike(name, f"is {now}, and was {dtype}{shape}"))
            elif digest(array) != its_digest:
                numeric = _is_numeric(array)
                found.append(
                    gap(name, array, kept[str(number)], tolerance)
                    if numeric
                    else _unlike(name, "has other values")
                )
    return found


def gap(name: str, array: np.ndarray, before: np.ndarray, tolerance: Tolerance) -> Gap:
    """As np.allclose has it, but whole numbers, infinities and NaNs must stay as they were."""
    now, before = np.ravel(_numbers(array)), np.ravel(before)
    finite = np.isfinite(before) & np.isfinite(now)
    if not np.array_equal(now[~finite], before[~finite], equal_nan=True):
        return _unlike(name, "has an infinity or a NaN in another place")
    exact = array.dtype.kind in "biu"
    wide = np.promote_types(now.dtype, np.float64)
    sizes = np.abs(before[finite].astype(wide))
    with np.errstate(over="ignore"):
        distances = np.abs(now[finite].astype(wide) - before[finite])
    distances = np.minimum(distances, np.finfo(np.float64).max)
    if not distances.any():  # only the sign of a zero, or the bits of a NaN
        return Gap(name=name, tolerated=not exact, largest=0.0, beside=0.0)
    rtol, atol = tolerance.rtol, tolerance.atol
    if rtol is None:
        rtol = USUAL_RTOL.get(array.dtype.itemsize // (1 + (array.dtype.kind == "c")), 0.0)
    if atol is None:
        # An element near zero is what is left of larger ones, and carries their rounding.
        atol = rtol * float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0
    beyond = distances > (0 if exact else atol + rtol * sizes)
    worst = np.argmax(distances * beyond if beyond.any() else distances)
    return Gap(name=name, tolerated=not beyond.any(), largest=distances[worst], beside=sizes[worst])


def _unlike(name: str, how: str) -> Gap:
    return Gap(name=name, tolerated=False, otherwise=how)


def _is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind in "biufc" or array.dtype.name == "bfloat16"


def _numbers(array: np.ndarray) -> np.ndarray:
    """NumPy cannot store a bfloat16."""
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
