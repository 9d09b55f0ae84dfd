"""Reads a log's lines. Each gives records, a skipped line or a doubt.

`read_lines` handles those with known labels and plain numbers, and `LineReader` all the others.
"""

import re
from collections.abc import Sequence

from loopbench.errors import InputError
from loopbench.logs.ambiguities import Doubt, Doubts
from loopbench.logs.line import LineSplitter, Piece, piece_of
from loopbench.logs.noise import (
    PRINT_PREFIX,
    after_known_bars,
    after_other_bar,
    is_noise,
    quoted_lines,
)
from loopbench.logs.record import (
    MAX_DEPTH,
    MAX_LABEL_CHARS,
    MAX_RECORD_CHARS,
    Record,
    SkippedLine,
    clean_label,
)
from loopbench.logs.unlabelled import Layouts, tensors
from loopbench.logs.values import IN_NUMBERS, NUMBER, QUOTED, plain_numbers

_QUOTED = re.compile(rf'\\.|{QUOTED}|"[^\n]*+')
_ROW = re.compile(r"[ \t]++(?:[\[\]]|\.\.\.)")
_PREFIX = re.compile(PRINT_PREFIX)
_TOO_DEEP = re.compile(rf"(?:{PRINT_PREFIX})?[^\[\]]{{0,{MAX_LABEL_CHARS}}}+\[{{{MAX_DEPTH + 1}}}")
_LOOKALIKE = re.compile(rf"\[[-\d]|\]$|[:=] {NUMBER}$|^(?:\S++ ){{1,3}}{NUMBER}$")
_NUMPY_ROW = re.compile(r"(?= |\[++ |.*?(?:\d  |\d\.[ \]]))[-+.e\d\s\[\]]++")
_GUESS = re.compile(rf"(\S.{{0,{MAX_LABEL_CHARS}}}?)(?:\[[-+.,e\d\s\[\]]*+(?<=\])|(?<= ){NUMBER})")
_MOST_GUESSES = 1000

_LONGEST = 100_000  # longer lines go to the reader, which holds the size limit
_WORDS = rf"[{IN_NUMBERS} ]*+"
_VECTOR = rf"\[{_WORDS}\]"
_MATRIX = rf"(?:{_VECTOR}|\[(?>(?:{_VECTOR})+)(?:\.\.\.)?\])"
_CUBE = rf"(?:{_VECTOR}|\[(?>{_MATRIX}+)(?:\.\.\.)?\])"
_HEAD = rf"([^\[\]]{{1,{MAX_LABEL_CHARS}}}+)"
# Commonest first: one flat tensor; then any up to rank 3, behind glog's prefix or not; `i: 3`.
_FLAT = re.compile(rf"{_HEAD}\[({_WORDS})\](?!\[)")
_NESTED = re.compile(rf"(?:{PRINT_PREFIX})?{_HEAD}((?>{_CUBE}+))")
_BARE = re.compile(rf"([^:=]*+[:=] )([{IN_NUMBERS}]++)(?<!\.)")


def read_lines(lines: list[str], reader: "LineReader") -> None:
    """Nearly all the time on a large log is spent here, hence the local names."""
    records, label_of, new = reader.records, reader.safe_heads.get, tuple.__new__
    append, flat, nested, bare = records.append, _FLAT.match, _NESTED.match, _BARE.fullmatch
    for number, line in enumerate(lines, 1):
        start, found, size = 0, 0, len(line)
        while start < size < _LONGEST:
            if match := flat(line, start) or bare(line, start):
                head, words = match.groups()
                if truncated := "..." in words:
                    words = words.removesuffix("...").replace(" ... ", " ")
            elif match := nested(line, start):
                head, words = match.groups()
                if (count := len(tensors(words)) if "[[" in words else words.count("[")) > 1:
                    head = (head, count)
                truncated = "...]" in words
                words = words.replace("...]", "]").replace("][", " ")
                words = words.replace("[", "").replace("]", "")
            else:
                break
            if (label := label_of(head)) is None or (values := plain_numbers(words)) is None:
                break
            append(new(Record, (label, values, truncated, number)))
            start = match.end()
            found += 1
        if start < size:
            del records[len(records) - found :]
            reader.read(number)
        elif found > 1:
            reader.torn_lines += 1


class LineReader:
    """Gathers what the lines give. It blanks the later lines that it reads along with one.

    With the `learnt` layouts of an earlier reading, it separates a Print with no message.
    """

    def __init__(
        self, lines: list[str], labels: Sequence[str], learnt: Layouts | None = None
    ) -> None:
        self.records: list[Record] = []
        self.skipped: list[SkippedLine] = []
        self.torn_lines = 0
        self.doubts = Doubts()
        self.seen: dict[str, None] = {}  # every label so far, in order
        # These messages need no second look. One with several tensors is keyed with their number.
        self.safe_heads: dict[str | tuple[str, int], str] = {}
        self.layouts = Layouts()
        self._learnt = learnt
        self._almost: set[str] = set()  # Each of these came before a value on one skipped line.
        self._lines = lines
        self._splitter = LineSplitter(labels)
        self.names = self._splitter.names
        self._bracket_in_name = any("[" in name for name in self.names)

    def read(self, number: int) -> None:
        rows = self._take_rows(number)
        text = "\n".join(rows).rstrip()
        before = len(self.records)
        for part in text.split("\r"):  # a progress bar rewrites its line
            if part.strip():
                self._read_part(part.rstrip(), number)
        if len(self.records) == before:
            if len(rows) == 1:
                rows += self._take(number, quoted_lines(self._lines, number - 1))
            self.skipped += [
                SkippedLine(n, row) for n, row in enumerate(rows, number) if row.strip()
            ]

    def _take_rows(self, number: int) -> list[str]:
        """The line, with the further rows of any matrix that tf.print began on it."""
        lines = self._lines
        line, end = lines[number - 1], number
        depth, size = _opened(line), len(line)
        label_alone = line.rstrip().endswith((":", "="))  # tf.print("m:\n", m)
        while end < len(lines) and size <= MAX_RECORD_CHARS:
            row = lines[end]
            if depth > 0:
                if row.strip() and not _ROW.match(row):
                    break
            elif not (label_alone and end == number and row.startswith(" [")):
                break
            depth, size, end = depth + _opened(row), size + len(row), end + 1
        if size > MAX_RECORD_CHARS:
            raise InputError(
                f"line {number} starts a record of over {MAX_RECORD_CHARS:,} characters, the most "
                "that loopbench reads. Print fewer values with summarize, or delete the line."
            )
        rows = [line, *self._take(number, end - number)]
        if label_alone and len(rows) > 1:
            rows[:2] = [line + rows[1], ""]
        return rows

    def _take(self, number: int, count: int) -> list[str]:
        taken = self._lines[number : number + count]
        self._lines[number : number + count] = [""] * count
        return taken

    def _read_part(self, text: str, number: int) -> None:
        pieces, rest = self._splitter.split(text)
        if rest and not any(map(self._is_known, pieces)):
            if (tail := after_known_bars(text)) is not None:
                text = tail
                pieces, rest = self._splitter.split(text)
            elif tail := after_other_bar(text):
                self._read_guessed_tail(tail, text, number)
                return
        if rest:
            pieces = self._before_other_text(pieces, rest, text, number)
        self._keep(pieces, text, number)

    def _read_guessed_tail(self, tail: str, text: str, number: int) -> None:
        """The bar's end is a guess, so only a known label confirms it."""
        pieces, rest = self._splitter.split(tail)
        if not rest and all(map(self._is_known, pieces)):
            self.doubts.add(Doubt.MIXED, number, text)
            self._keep(pieces, text, number)
        elif pieces:
            self._doubt_lookalike(tail, number)

    def _before_other_text(
        self, pieces: list[Piece], rest: str, text: str, number: int
    ) -> list[Piece]:
        """Print leaves its line open for a moment, so anything may follow a record."""
        if _TOO_DEEP.match(rest):
            raise InputError(
                f"line {number} nests brackets over {MAX_DEPTH} deep, the most that loopbench "
                "reads. Print a tensor of lower rank, or delete the line."
            )
        noise = is_noise(rest) and not _PREFIX.match(rest) or bool(_NUMPY_ROW.fullmatch(text))
        unclosed = not noise and _opened(rest) > 0
        if pieces and not noise:
            if rest[0] in " \t:=[],.)" or "]" in rest.partition("[")[0]:
                pieces = pieces[:-1]  # the text goes on from that one, so it was no whole record
            cut_off = unclosed or number == len(self._lines)
            if not (cut_off or all(map(self._is_known, pieces))):
                pieces = []
        if unclosed:
            self.doubts.add(Doubt.UNCLOSED, number, text)
        elif pieces:
            self.doubts.add(Doubt.MIXED, number, text)
        elif not noise:
            self._doubt_lookalike(text, number)
        return pieces

    def _doubt_lookalike(self, text: str, number: int) -> None:
        """Any words before a value may be a label, if they come more than once."""
        guesses, guess = self.doubts.guesses, _GUESS.fullmatch(text)
        label = clean_label(guess[1]) if guess else ""
        if _LOOKALIKE.search(text) or label in self._almost:
            self.doubts.add(Doubt.LOOKALIKE, number, text)
            if label and label not in self.names:
                guesses[label] += 1
        elif label and len(self._almost) < _MOST_GUESSES:
            self._almost.add(label)

    def _is_known(self, piece: Piece) -> bool:
        label = clean_label(piece.head)
        return label in self.seen or label in self.names

    def _keep(self, pieces: list[Piece], text: str, number: int) -> None:
        raised: set[Doubt] = set()
        pieces = [part for piece in pieces for part in self._separated(piece, raised)]
        self.torn_lines += sum(not piece.same_print for piece in pieces) > 1
        for head, _, values, truncated, unquoted, same_print in pieces:
            label = clean_label(head)
            if not label and label not in self.names:
                raised.add(Doubt.UNLABELLED)
                continue
            self.seen[label] = None
            if self.names and label not in self.names:
                continue
            self.records.append(Record(label, values, truncated, number))
            if unquoted:
                raised.add(Doubt.UNQUOTED)
            if same_print:
                raised.add(Doubt.FIELDS)
        for doubt in sorted(raised, key=lambda doubt: doubt.name):
            self.doubts.add(doubt, number, text)

    def _separated(self, piece: Piece, raised: set[Doubt]) -> list[Piece]:
        """The piece, and after it any Print with no message that was torn onto it."""
        head, label, parts = piece.head, clean_label(piece.head), tensors(piece.payload)
        wanted = not self.names or label in self.names
        if self._learnt is None:
            if self.layouts.note(label, parts) and label and wanted:
                raised.add(Doubt.UNEVEN)
        elif (payloads := self._learnt.separate(label, parts)) is None:
            raised.add(Doubt.INSEPARABLE)
            return [piece]
        elif len(payloads) > 1:
            raised.add(Doubt.SEPARATED)
            own, *torn = payloads
            return [
                piece_of(head, own, piece.same_print),
                *(piece_of("", payload) for payload in torn),
            ]
        if label and wanted and not head[0].isspace() and not self._bracket_in_name:
            self.safe_heads[head if len(parts) == 1 else (head, len(parts))] = label
        return [piece]


def _opened(text: str) -> int:
    """Brackets left open, those of a glog prefix and of quoted strings aside."""
    if prefix := _PREFIX.match(text):
        text = text[prefix.end() :]
    if '"' in text:
        text = _QUOTED.sub("", text)
    return text.count("[") - text.count("]")
