"""The loop over a log's lines, with a short cut for those of known labels and plain numbers."""

import re

from loopbench.logs.noise import PRINT_PREFIX
from loopbench.logs.reader import LineReader
from loopbench.logs.record import MAX_LABEL_CHARS, Record
from loopbench.logs.unlabelled import tensors
from loopbench.logs.values import IN_NUMBERS, plain_numbers

_LONGEST = 100_000  # longer lines go to the reader, which holds the size limit
_WORDS = rf"[{IN_NUMBERS} ]*+"
_ROW = rf"\[{_WORDS}\]"
_MATRIX = rf"(?:{_ROW}|\[(?>(?:{_ROW})+)(?:\.\.\.)?\])"
_CUBE = rf"(?:{_ROW}|\[(?>{_MATRIX}+)(?:\.\.\.)?\])"
_HEAD = rf"([^\[\]]{{1,{MAX_LABEL_CHARS}}}+)"
# Commonest first: one flat tensor; then any up to rank 3, behind glog's prefix or not; `i: 3`.
_FLAT = re.compile(rf"{_HEAD}\[({_WORDS})\](?!\[)")
_NESTED = re.compile(rf"(?:{PRINT_PREFIX})?{_HEAD}((?>{_CUBE}+))")
_BARE = re.compile(rf"([^:=]*+[:=] )([{IN_NUMBERS}]++)(?<!\.)")


def read_lines(lines: list[str], reader: LineReader) -> None:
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
