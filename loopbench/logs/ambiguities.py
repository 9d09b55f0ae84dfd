"""What the text leaves open, gathered while parsing and said once for each kind."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum

from loopbench.wording import MOST_NAMED, clipped


class Doubt(Enum):
    UNLABELLED = (
        "Values with no label were skipped ({where}), because Python and NumPy print the same. "
        "If they come from a print with no message, read them with {with_unlabelled}."
    )
    UNEVEN = (
        "One label comes with different numbers of tensors ({where}). If a Print with no message "
        "landed on those lines, separate it with {with_unlabelled}."
    )
    SEPARATED = (
        "Where a record had more tensors than the shortest of its label, the extra ones were read "
        "as the Print with no message ({where}). Give that Print a message to be certain."
    )
    INSEPARABLE = (
        "Some tensors with no label could not be assigned to one print ({where}), so the program "
        "may have several with no message. Give each print a message."
    )
    LOOKALIKE = (
        "Some skipped lines may be prints or may be other output ({where}). "
        "If they are prints, name their labels{with_guess}."
    )
    UNCLOSED = "Text whose brackets never close was skipped ({where}). It may be a print cut off."
    MAYBE_CUT = "The log ends with no newline ({where}), so its last value may be cut short."
    MIXED = "Other output shares a line with a record ({where}). Only the record was read."
    UNQUOTED = (
        "Print does not quote strings ({where}), so one with a space, a bracket or a final "
        "'...' may be misread. Use tf.print, which quotes them."
    )
    FIELDS = "One print has several labels ({where}). Each was read as a record of its own."
    WRAPPED = (
        "PowerShell broke a line between two digits ({where}), which were read as one number. "
        'To save lines whole, run: cmd /c "python program.py 2> print.log"'
    )
    NOT_TEXT = (
        "Some bytes are not UTF-8 text ({where}), so records there may be lost. Give a text file "
        "in UTF-8, or in UTF-16 with a byte-order mark; unpack a zip or tar archive first."
    )


def label_flags(labels: Iterable[str]) -> str:
    """The options that select these labels, ready to paste."""
    names = list(labels)
    flags = " ".join(f"--label {shlex.quote(name)}" for name in names[:MOST_NAMED])
    return flags + " and a --label for each of the others" * (len(names) > MOST_NAMED)


class Doubts:
    """Counts the lines that raise each doubt, and keeps the first as an example."""

    def __init__(self) -> None:
        self.counts: Counter[Doubt] = Counter()
        self.guesses: Counter[str] = Counter()  # These would be the labels of skipped lines.
        self._first: dict[Doubt, str] = {}

    def add(self, doubt: Doubt, number: int, text: str) -> None:
        self.counts[doubt] += 1
        if doubt not in self._first:
            self._first[doubt] = f"line {number}: {clipped(text, 41)!r}"

    def sentences(self, labels: Sequence[str]) -> list[str]:
        """Each remedy repeats `labels`, because naming one label leaves out all the others."""
        guess = [label for label, _ in self.guesses.most_common(1)]
        remedies = {
            "with_unlabelled": label_flags(["", *labels]),
            "with_guess": f", as in {label_flags(dict.fromkeys([*guess, *labels]))}"
            if guess
            else " with --label",
        }
        return [
            doubt.value.format(where=self._where(doubt), **remedies)
            for doubt in self._first
            if not (doubt is Doubt.UNEVEN and Doubt.UNLABELLED in self._first)
        ]

    def _where(self, doubt: Doubt) -> str:
        count, first = self.counts[doubt], self._first[doubt]
        return first if count == 1 or doubt is Doubt.UNEVEN else f"{count:,} lines, from {first}"
