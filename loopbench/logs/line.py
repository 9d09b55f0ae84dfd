"""Splits one line into the records on it."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from loopbench.logs.capture.prefixes import without_escapes
from loopbench.logs.noise import PRINT_PREFIX, is_noise
from loopbench.logs.record import MAX_LABEL_CHARS, Value, clean_label
from loopbench.logs.values import NUMBER, SCALAR, TENSOR, parse_values

_TEXT = rf"[^\[\]\n\x00]{{1,{MAX_LABEL_CHARS}}}"
_PREFIX = re.compile(PRINT_PREFIX)
_SCALAR = re.compile(SCALAR)
_GAP = re.compile(r",?[ \t]++")
# The ways that a message meets its first value, in the order tried.
_HEADS = (
    re.compile(rf"{_TEXT}?(?<=[:=])[ \t]++(?={SCALAR})"),  # i: 3
    re.compile(rf"{_TEXT}+(?=\[)"),  # i:[3]
    re.compile(rf"(?![A-Z_]{{4}})[^\W\d]\w{{0,{MAX_LABEL_CHARS}}}+[:=](?={NUMBER}$)"),  # i=3
)
_LOGGED_HEADS = (*_HEADS, re.compile(rf"{_TEXT}?(?<= )(?={SCALAR})"))  # i 3
_NEXT_FIELD = re.compile(rf",?[ \t]++(?=[^\W\d]{_TEXT}?(?<=[:=])[ \t]++(?:\[|{SCALAR}))")
# With no `:` or `=` at its end, such text is code or prose: `x = y[0]`, `[2] vs. [3]`.
_NO_LABEL = re.compile(r"^\s|^[-+*/,.;] ?\w|[=(]|:\W")
_UNLABELLED = re.compile(rf"(?>(?:[-+.e0-9\s\[\]]++|nan|inf)+)$|(?>(?:{SCALAR} *+)+)$")
_NUMPY = re.compile(r"\[ +[-\d]|\d  +[-\d]|\d\.[ \]]|\d +\]")
_PYTHON = re.compile(r", |\d,\d+[,\]]|(?<!\\)'")


class Piece(NamedTuple):
    """A record as found on its line."""

    head: str  # the message as printed; empty for a record with no label
    payload: str  # the values as printed
    values: list[Value]
    truncated: bool
    unquoted: bool  # holds strings whose ends the text does not show
    same_print: bool  # a later field of `tf.print("i:", i, "x:", x)`, so no tear


class LineSplitter:
    """Reads named labels wherever they fit, and any other only where it looks like one.

    The `bare` messages need no `:` before a value, but are not trusted as far as named ones.
    """

    def __init__(self, labels: Sequence[str], bare: Collection[str] = ()) -> None:
        names = {without_escapes(label).strip() for label in labels}
        self.names = names | {clean_label(name) for name in names}
        self._are_named = bool(labels)
        self._named = re.compile(
            rf"[ \t]*+(?:{_any_of(self.names)})[ \t]*+[:=]?[ \t]*+(?=\[|(?<=[ \t:=]){SCALAR})"
            if labels
            else rf"(?:{_any_of(bare)}) ++(?=\[|{SCALAR})"
        )

    def split(self, line: str) -> tuple[list[Piece], str]:
        """The records at the start of the line, and the text left after them."""
        pieces: list[Piece] = []
        start, same_print = 0, False
        while start < len(line):
            found = self._labelled(line, start, same_print)
            if found is None and (not pieces or "" in self.names):
                found = self._unlabelled(line, start)
            if found is None:
                break
            piece, start = found
            pieces.append(piece)
            field = self._next_field(line, start)
            start, same_print = field or start, bool(field)
        return pieces, line[start:]

    def _labelled(self, line: str, start: int, same_print: bool) -> tuple[Piece, int] | None:
        if logged := _PREFIX.match(line, start):
            start = logged.end()
        for head, named in self._heads(line, start, bool(logged)):
            first = start + len(head)
            end = _end_of_values(line, first)
            # Only tf.print ends on a bare value, and it writes its newline in the same go.
            if end == first or not (
                end == len(line) or line[end - 1] == "]" or self._next_field(line, end)
            ):
                continue
            payload = line[first:end]
            piece = piece_of(head, payload, same_print)
            if named or _is_printed(head, payload, piece.unquoted, bool(logged)):
                return piece, end
        return self._unlabelled(line, start) if logged else None

    def _unlabelled(self, line: str, start: int) -> tuple[Piece, int] | None:
        """Values with no label that end the line, or that the next record was torn onto."""
        end = _end_of_values(line, start)
        payload = line[start:end]
        if not payload or _is_pythons(payload):
            return None
        if end < len(line) and (
            payload[-1] != "]" or (line[end] in " \t" and not self._named.match(line, end))
        ):
            return None
        piece = piece_of("", payload)
        # Words in brackets are common in other output, so they count only when asked for.
        if piece.unquoted and ("" not in self.names or is_noise(line, start)):
            return None
        return piece, end

    def _heads(self, line: str, start: int, logged: bool) -> Iterator[tuple[str, bool]]:
        if match := self._named.match(line, start):
            yield match[0], self._are_named
        if logged or not is_noise(line, start):
            for pattern in _LOGGED_HEADS if logged else _HEADS:
                if (match := pattern.match(line, start)) and clean_label(match[0]):
                    yield match[0], False

    def _next_field(self, line: str, end: int) -> int | None:
        gap = _GAP.match(line, end)
        if gap and (self._named.match(line, gap.end()) or _NEXT_FIELD.match(line, end)):
            return gap.end()
        return None


def piece_of(head: str, payload: str, same_print: bool = False) -> Piece:
    values, truncated = parse_values(payload)
    unquoted = str in map(type, values) and '"' not in payload.replace('\\"', "")
    return Piece(head, payload, values, truncated, unquoted, same_print)


def _any_of(labels: Collection[str]) -> str:
    longest_first = sorted(filter(None, labels), key=len, reverse=True)
    return "|".join(map(re.escape, longest_first)) or "(?!)"


def _end_of_values(line: str, end: int) -> int:
    """Print sets its tensors side by side; tf.print puts a space between them."""
    start = end
    while value := TENSOR.match(line, start) or _SCALAR.match(line, start):
        end = value.end()
        if gap := _GAP.match(line, end):
            start = gap.end()
        elif line.startswith("[", end):
            start = end
        else:
            break
    return end


def _is_printed(head: str, payload: str, unquoted: bool, logged: bool) -> bool:
    """Whether TensorFlow could have written this, and more likely than Python or NumPy did."""
    if _UNLABELLED.match(head) and head.endswith(" ") and head[0] != "e":
        return False  # tf.print(1, x)
    if logged:
        return True
    if not head.rstrip().endswith((":", "=")) and (unquoted or _NO_LABEL.search(head)):
        return False
    if head.count("(") > head.count(")"):
        return False
    return not _is_pythons(payload)


def _is_pythons(payload: str) -> bool:
    """Whether the values are spaced or punctuated as Python and NumPy do, and TensorFlow never."""
    return '"' not in payload and bool(
        _PYTHON.search(payload) or (_NUMPY.search(payload) and not _has_words(payload))
    )


def _has_words(payload: str) -> bool:
    return any(map(str.isalpha, re.sub("nan|inf|e", "", payload)))
