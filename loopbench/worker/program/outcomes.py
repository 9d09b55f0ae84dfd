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


def gaps(outcome: Outcome, file: Path, tolerance: Tolerance, start: Outcome) -> list[NamedGap]:
    """One for each array that is not identical to the one that was kept. `start` has the variables
    as they were before the calls."""
    floats = {
        name: value
        for name, value in start.items()
        if comparing.is_float(value.dtype.name) and np.shape(outcome.get(name, 0)) == value.shape
    }
    moved = comparing.weights_update((outcome[name], value) for name, value in floats.items())
    found = []
    for name, gap, before in _changes(outcome, file):
        if before is not None and name in floats:
            values = (outcome[name], before, floats[name])
            found.append(comparing.variable_gap(name, before.dtype.name, values, tolerance, moved))
        elif (
            gap := gap
            if before is None
            else comparing.gap_between(outcome[name], before, tolerance)
        ):
            found.append(NamedGap(array=name, **dict(gap)))
    return list(filter(None, found))


def _changes(
    outcome: Outcome, file: Path
) -> Iterator[tuple[ArrayName, Gap | None, np.ndarray | None]]:
    """Each array that has changed: with its gap, or else with the numbers that it had."""
    with np.load(file) as kept:
        index = _INDEX.validate_json(str(kept["index"]))
        known = {name for name, _, _ in index}
        yield from ((name, Gap(kind="new"), None) for name in outcome if name not in known)
        for place, (name, form, digest) in enumerate(index):
            if (array := outcome.get(name)) is None:
                yield name, Gap(kind="missing"), None
            elif gap := comparing.gap_in_form(comparing.form_of(array), form):
                yield name, gap, None
            elif comparing.digest(array) == digest:
                continue
            elif comparing.is_numeric(array):
                yield name, None, kept[str(place)].astype(array.dtype, copy=False)
            else:
                yield name, Gap(kind="content"), None
