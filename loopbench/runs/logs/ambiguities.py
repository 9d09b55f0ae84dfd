"""What the text leaves open, gathered while parsing and said once for each kind."""

from collections import Counter
from enum import Enum


class Doubt(Enum):
    UNLABELLED = (
        "Skipped values with no label ({where}): they look like NumPy's output, and when torn "
        "onto another record they pass for one more of its tensors. Give each print a message."
    )
    LOOKALIKE = (
        "Skipped text that may be a record or other output ({where}). "
        "If it is a record, name the labels with --label."
    )
    UNCLOSED = "Skipped text whose brackets never close ({where}); it may be a record cut off."
    MAYBE_CUT = "The log ends with no newline ({where}), so its last record may be cut short."
    MIXED = "Read records that share a line with other output, and left that out ({where})."
    UNQUOTED = (
        "Print does not quote strings ({where}), so one with a space, a bracket or a final "
        "'...' may be misread. Use tf.print, which quotes them."
    )
    FIELDS = "Read a print with several labels as a record for each, not as torn ({where})."
    NOT_UTF8 = "Some bytes are not UTF-8 and were replaced ({where})."


class Doubts:
    """Counts the lines that raise each doubt, and keeps the first as an example."""

    def __init__(self) -> None:
        self._counts: Counter[Doubt] = Counter()
        self._first: dict[Doubt, str] = {}

    def add(self, doubt: Doubt, number: int, text: str) -> None:
        self._counts[doubt] += 1
        if doubt not in self._first:
            self._first[doubt] = f"line {number}: {text[:40] + '…' * (len(text) > 40)!r}"

    def sentences(self) -> list[str]:
        return [doubt.value.format(where=self._where(doubt)) for doubt in self._first]

    def _where(self, doubt: Doubt) -> str:
        count, first = self._counts[doubt], self._first[doubt]
        return first if count == 1 else f"{count:,} lines, from {first}"
