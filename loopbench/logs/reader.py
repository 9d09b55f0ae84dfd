"""Reads a log's lines. Each gives records, a skipped line or a doubt.

Once a message is known, `bulk.py` reads its plain numbers, and only the other lines are read here.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from itertools import compress
from operator import eq

from loopbench.errors import InputError
from loopbench.logs import words
from loopbench.logs.ambiguities import Doubt, Doubts
from loopbench.logs.bulk import Form, form_of, read_block
from loopbench.logs.line import LineSplitter, Piece, piece_of
from loopbench.logs.lines import Lines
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
from loopbench.logs.values import NUMBER, QUOTED

_QUOTED = re.compile(rf'\\.|{QUOTED}|"[^\n]*+')
_ROW = re.compile(r"[ \t]++(?:[\[\]]|\.\.\.)")
_PREFIX = re.compile(PRINT_PREFIX)
_TOO_DEEP = re.compile(rf"(?:{PRINT_PREFIX})?[^\[\]]{{0,{MAX_LABEL_CHARS}}}+\[{{{MAX_DEPTH + 1}}}")
_LOOKALIKE = re.compile(rf"\[[-\d]|\]$|[:=] {NUMBER}$|^(?:\S++ ){{1,3}}{NUMBER}$")
_NUMPY_ROW = re.compile(r"(?= |\[++ |.*?(?:\d  |\d\.[ \]]))[-+.e\d\s\[\]]++")
_GUESS = re.compile(rf"(\S.{{0,{MAX_LABEL_CHARS}}}?)(?:\[[-+.,e\d\s\[\]]*+(?<=\])|(?<= ){NUMBER})")
_MOST_GUESSES = 1000

_FIRST_BLOCK = 8  # in lines
_LONGEST_IN_BLOCK = 100_000  # A longer line is read in stretches, and held to the size limit.
_STRETCH = 8000  # in characters
_SEAM = re.compile(rf"\](?=[^\s,\[\]][^\[\]]{{0,{MAX_LABEL_CHARS}}}+\[)")


class LineReader:
    """Gathers what the lines give.

    With the `learnt` layouts of an earlier reading, it separates a Print with no message.
    """

    def __init__(
        self,
        lines: Lines,
        labels: Sequence[str],
        learnt: Layouts | None = None,
        bare: Collection[str] = (),
    ) -> None:
        self.records: list[Record] = []
        self.skipped: list[SkippedLine] = []
        self.torn_lines: set[int] = set()
        self.doubts = Doubts()
        self.seen: dict[str, None] = {}  # every label so far, in order
        self.layouts = Layouts()
        self._known_forms: dict[Form, str] = {}  # These need no second look.
        self._tried_forms: set[Form] = set()
        self.bare = bare
        self.also_marked: set[str] = set()  # bare messages that come as `load: 3` too
        self._learnt = learnt
        self._almost: set[str] = set()  # Each of these came before a value on one skipped line.
        self._lines = lines
        self._splitter = LineSplitter(labels, bare)
        self.names = self._splitter.names
        self._bracket_in_name = any("[" in name for name in self.names)

    def read_all(self) -> None:
        done, size = 0, _FIRST_BLOCK
        while done < len(self._lines):
            start, forms = done, len(self._known_forms)
            done = self._read_block(done, size)
            # A new form ends its block early. Starting small again bounds the work that is lost.
            size = size + done - start if forms == len(self._known_forms) else _FIRST_BLOCK

    def _read_block(self, done: int, size: int) -> int:
        """Reads about `size` lines after line `done`. Returns the last line that it read."""
        text, last = self._lines.block(done, size)
        if len(text) > _LONGEST_IN_BLOCK:
            rows = text.split("\n")
            text = "\n".join(row if len(row) <= _LONGEST_IN_BLOCK else "?" for row in rows)
        records, lines, unread = read_block(text, done + 1, self._known_forms)
        forms = len(self._known_forms)
        for number in unread:
            if number <= done:
                continue
            if number > done + 1:
                before = slice(bisect_right(lines, done), bisect_left(lines, number))
                self._keep_lines(records[before], lines[before])
            done = self.read(number)
            if len(self._known_forms) > forms:
                return done
        first = bisect_right(lines, done)
        self._keep_lines(records[first:], lines[first:])
        return max(done, last)

    def _keep_lines(self, records: list[Record], lines: list[int]) -> None:
        self.torn_lines.update(compress(lines, map(eq, lines, lines[1:])))
        if len(wanted := self._wanted(records)) < len(records):
            left_out = sorted(set(lines).difference(record.line for record in wanted))
            self.skipped += [SkippedLine(number, self._lines[number - 1]) for number in left_out]
        self.records += wanted

    def _wanted(self, records: list[Record]) -> list[Record]:
        names = self.names
        return [record for record in records if record.label in names] if names else records

    def read(self, number: int) -> int:
        """Reads one line, with any later ones that belong to it. Returns the last of them."""
        rows = self._take_rows(number)
        text = "\n".join(rows).rstrip()
        before = len(self.records)
        for part in text.split("\r"):  # a progress bar rewrites its line
            if part.strip():
                self._read_part(self._after_stretches(part.rstrip(), number), number)
        if len(self.records) == before:
            if len(rows) == 1:
                rows += self._take(number, quoted_lines(self._lines, number - 1))
            self.skipped += [
                SkippedLine(n, row) for n, row in enumerate(rows, number) if row.strip()
            ]
        return number + len(rows) - 1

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
            raise InputError(words.too_long(number))
        rows = [line, *self._take(number, end - number)]
        if label_alone and len(rows) > 1:
            rows[:2] = [line + rows[1], ""]
        return rows

    def _take(self, number: int, count: int) -> list[str]:
        return [self._lines[index] for index in range(number, number + count)]

    def _after_stretches(self, text: str, number: int) -> str:
        """Reads a long line of torn prints a stretch at a time, and returns its end."""
        start = 0
        while seam := _SEAM.search(text, start + _STRETCH):
            stretch = text[start : seam.end()]
            records, _, unread = read_block(stretch, number, self._known_forms)
            if not unread and "\n" not in stretch:
                self.records += self._wanted(records)
            else:
                pieces, rest = self._splitter.split(stretch)
                if rest:
                    break
                self._keep(pieces, text, number)
            self.torn_lines.add(number)
            start = seam.end()
        return text[start:]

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
        if sum(not piece.same_print for piece in pieces) > 1:
            self.torn_lines.add(number)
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
            if label in self.bare:
                raised.add(Doubt.BARE)
                if head == label or head.rstrip() != label:
                    self.also_marked.add(label)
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
        # Trying a form costs as much as a line, so a label that comes only once is spared it.
        if label in self.seen and label and not self._bracket_in_name:
            self._try_form(piece, len(parts))
        return [piece]

    def _try_form(self, piece: Piece, tensor_count: int) -> None:
        """A form is known once its message reads the same alone on a line, before a number."""
        head, form = piece.head, form_of(piece.head, piece.payload, tensor_count)
        if form in self._tried_forms or head[0].isspace() or head[0] == ",":
            return
        self._tried_forms.add(form)
        pieces, rest = self._splitter.split(head + ("[0]" if piece.payload[0] == "[" else "0"))
        if not rest and [each.head for each in pieces] == [head]:
            self._known_forms[form] = clean_label(head)


def _opened(text: str) -> int:
    """Brackets left open, those of a glog prefix and of quoted strings aside."""
    if prefix := _PREFIX.match(text):
        text = text[prefix.end() :]
    if '"' in text:
        text = _QUOTED.sub("", text)
    return text.count("[") - text.count("]")
