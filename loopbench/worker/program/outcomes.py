"""Keeps a call's outputs and final variables in a file, for another process to compare with."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from loopbench import comparing
from loopbench.protocol.evidence import ArrayForm, ArrayName, Gap, NamedGap
from loopbench.protocol.levers import Tolerance

Outcome = Mapping[ArrayName, np.ndarray]
# Each array's name, form and digest. Only arrays of numbers are kept whole, by their place here.
_INDEX = TypeAdapter(list[tuple[ArrayName, ArrayForm, str]])


def keep(outcome: Outcome, file: Path) -> None:
    index, numbers = [], {}
    for place, (name, array) in enumerate(outcome.items()):
        index.append((name, comparing.form_of(array), comparing.digest(array)))
        if comparing.is_numeric(array):
            numbers[str(place)] = comparing.as_numbers(array)
    file.parent.mkdir(exist_ok=True)
    np.savez(file, index=_INDEX.dump_json(index).decode(), **numbers)  # type: ignore[arg-type]


def gaps(outcome: Outcome, file: Path, tolerance: Tolerance) -> list[NamedGap]:
    """One for each array that is not identical to the one that was kept."""
    found = _gaps(outcome, file, tolerance)
    return [NamedGap(array=name, **dict(gap)) for name, gap in found if gap]


def _gaps(
    outcome: Outcome, file: Path, tolerance: Tolerance
) -> Iterator[tuple[ArrayName, Gap | None]]:
    with np.load(file) as kept:
        index = _INDEX.validate_json(str(kept["index"]))
        known = {name for name, _, _ in index}
        yield from ((name, Gap(kind="new")) for name in outcome if name not in known)
        for place, (name, form, digest) in enumerate(index):
            if (array := outcome.get(name)) is None:
                yield name, Gap(kind="missing")
            elif gap := comparing.gap_in_form(comparing.form_of(array), form):
                yield name, gap
            elif comparing.digest(array) == digest:
                continue
            elif comparing.is_numeric(array):
                before = kept[str(place)].astype(array.dtype, copy=False)
                yield name, comparing.gap_between(array, before, tolerance)
            else:
                yield name, Gap(kind="content")
