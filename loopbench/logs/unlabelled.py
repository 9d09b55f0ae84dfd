"""Separates a Print with no message from the record that it was torn onto.

`x:[1][2]` is one Print of two tensors, or `x:[1]` and then `[2]`. A Print always writes the same
number of tensors, so the rest of the log tells which.
"""

import re
from collections import defaultdict

from loopbench.logs.values import QUOTED, TENSOR, parse_values

_VALUE = re.compile(rf"{QUOTED}|{TENSOR.pattern}")
_Shape = tuple[tuple[bool, int, bool], ...]


def tensors(payload: str) -> list[str]:
    """The text after a label, cut wherever one tensor directly follows another."""
    if "][" not in payload:
        return [payload]
    cuts = [m.end() for m in _VALUE.finditer(payload) if payload.startswith("[", m.end())]
    return [payload[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


class Layouts:
    """How many tensors each label was seen with, and what the unlabelled ones looked like."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, set[int]] = defaultdict(set)
        self._fewest: dict[str, int] = {}
        self._shapes: set[_Shape] = set()
        self._unlabelled_size = 0

    def note(self, label: str, parts: list[str]) -> bool:
        """Returns whether the label was seen with another number of tensors before."""
        counts = self._counts[label]
        counts.add(len(parts))
        self._fewest[label] = min(len(parts), self._fewest.get(label, len(parts)))
        if not label:
            self._shapes.add(_shape(parts))
        return len(counts) > 1

    def separate(self, label: str, parts: list[str]) -> list[str] | None:
        """The record's own text and then that of each Print torn onto it; None if it is unclear.

        Call it only once the whole log is noted.
        """
        own = self._fewest.get(label, len(parts))
        if len(parts) <= own:
            return ["".join(parts)]
        size = self._size()
        torn = [parts[start : start + size] for start in range(own, len(parts), size)]
        if len(torn[-1]) < size:
            return None
        # Without a label, a longer record may as well come from a second Print with no message.
        if not label and not self._shapes.issuperset(map(_shape, [parts[:own], *torn])):
            return None
        return ["".join(group) for group in [parts[:own], *torn]]

    def _size(self) -> int:
        """The tensors of the Print with no message: as seen alone, or else the fewest extra."""
        if not self._unlabelled_size:
            extra = (n - self._fewest[label] for label, seen in self._counts.items() for n in seen)
            self._unlabelled_size = self._fewest.get("") or min(filter(None, extra))
        return self._unlabelled_size


def _shape(parts: list[str]) -> _Shape:
    parsed = zip(parts, map(parse_values, parts), strict=True)
    return tuple((text[0] == "[", len(values), cut) for text, (values, cut) in parsed)
