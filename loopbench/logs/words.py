"""The sentences of `parse`."""

import shlex
from collections.abc import Collection, Iterable, Sequence

from loopbench.logs.ambiguities import Doubt, Doubts
from loopbench.logs.record import MAX_LOG_BYTES, MAX_RECORD_CHARS
from loopbench.wording import MOST_NAMED, clipped, counted, listed, size

_DOUBTS = {
    Doubt.UNLABELLED: (
        "Values with no label were skipped ({where}), because Python and NumPy print the same. "
        "If they come from a print with no message, read them with {with_unlabelled}."
    ),
    Doubt.UNEVEN: (
        "One label comes with different numbers of tensors ({where}). If a Print with no message "
        "landed on those lines, separate it with {with_unlabelled}."
    ),
    Doubt.SEPARATED: (
        "Where a record had more tensors than the shortest of its label, the extra ones were read "
        "as the Print with no message ({where}). Give that Print a message to be certain."
    ),
    Doubt.INSEPARABLE: (
        "Some tensors with no label could not be assigned to one print ({where}), so the program "
        "may have several with no message. Give each print a message."
    ),
    Doubt.LOOKALIKE: (
        "Some skipped lines may be prints or may be other output ({where}). "
        "If they are prints, name their labels{with_guess}."
    ),
    Doubt.UNCLOSED: (
        "Text whose brackets never close was skipped ({where}). It may be a print cut off."
    ),
    Doubt.MAYBE_CUT: "The log ends with no newline ({where}), so its last value may be cut short.",
    Doubt.MIXED: "Other output shares a line with a record ({where}). Only the record was read.",
    Doubt.UNQUOTED: (
        "Print does not quote strings ({where}), so one with a space, a bracket or a final "
        "'...' may be misread. Use tf.print, which quotes them."
    ),
    Doubt.FIELDS: "One print has several labels ({where}). Each was read as a record of its own.",
    Doubt.BARE: (
        "Lines that start with {bare} were read as prints, because they repeat with changing "
        "values ({where}). Other output can look the same. If they are no prints, name the real "
        "ones with --label."
    ),
    Doubt.WRAPPED: (
        "PowerShell broke a line between two digits ({where}), which were read as one number. "
        'To save lines whole, run: cmd /c "python program.py 2> print.log"'
    ),
    Doubt.NOT_TEXT: (
        "Some bytes are not UTF-8 text ({where}), so records there may be lost. Give a text file "
        "in UTF-8, or in UTF-16 with a byte-order mark; unpack a zip or tar archive first."
    ),
}
_UNCOUNTED = (Doubt.UNEVEN, Doubt.BARE)  # Their later lines are read in bulk.
_NO_FIGURE = "so the log cannot show how many iterations overlapped"
NO_LOOP = "Nothing in the log shows a loop: no label is printed twice."
INSEPARABLE = f"Prints with no message cannot be told apart, {_NO_FIGURE}."
_PARSE_A_PART = (
    "Parse a part of it: head -n 1000000 LOG | loopbench parse - (decompress it first if it is "
    "compressed)"
)
TOO_LARGE = (
    f"the log holds over {MAX_LOG_BYTES:,} bytes of text, the most that loopbench reads. "
    f"{_PARSE_A_PART}"
)
OUT_OF_MEMORY = f"there is not enough memory for this log. {_PARSE_A_PART}"


def too_long(line: int) -> str:
    return (
        f"line {line} starts a record of over {MAX_RECORD_CHARS:,} characters, the most that "
        "loopbench reads. Print fewer values with summarize, or delete or break the line."
    )


def would_not_fit(text_bytes: int, free_bytes: int) -> str:
    return (
        f"there is not enough memory for this log: its first {size(text_bytes)} of text would "
        f"take the {size(free_bytes)} that is free. {_PARSE_A_PART}"
    )


def _label_flags(labels: Iterable[str]) -> str:
    """The options that select these labels, ready to paste."""
    names = list(labels)
    flags = " ".join(f"--label {shlex.quote(name)}" for name in names[:MOST_NAMED])
    if len(names) > MOST_NAMED:
        return f"{flags} and a --label for each of the others"
    return flags


def _name(label: str, article: str = "the") -> str:
    return f"{article} print {label!r}" if label else f"{article} print with no message"


def doubts(raised: Doubts, labels: Sequence[str], bare: Collection[str]) -> list[str]:
    """Each remedy repeats `labels`, because naming one label leaves out all the others."""
    with_guess = " with --label"
    for guess, _ in raised.guesses.most_common(1):
        with_guess = f", as in {_label_flags(dict.fromkeys([guess, *labels]))}"
    return [
        _DOUBTS[doubt].format(
            where=_where(raised, doubt),
            with_unlabelled=_label_flags(["", *labels]),
            with_guess=with_guess,
            bare=listed(repr(label) for label in labels if label in bare),
        )
        for doubt in raised.first
        if not (doubt is Doubt.UNEVEN and Doubt.UNLABELLED in raised.first)
    ]


def _where(raised: Doubts, doubt: Doubt) -> str:
    count, (line, text) = raised.counts[doubt], raised.first[doubt]
    first = f"line {line}: {clipped(text, 41)!r}"
    return first if count == 1 or doubt in _UNCOUNTED else f"{count:,} lines, from {first}"


def print_without_message(labels: Iterable[str]) -> str:
    return (
        "The log seems to hold a print with no message, which is read only on request. "
        f"To see which print ran ahead, add {_label_flags(['', *labels])}."
    )


def skipped_print(label: str, others: Iterable[str]) -> str:
    return (
        f"The answer depends on skipped lines that start with {label!r}. "
        f"If a print wrote them, add {_label_flags(dict.fromkeys([label, *others]))}."
    )


def overlap(ahead: str, behind: str, in_flight: int, line: int) -> str:
    return (
        f"{_name(ahead, 'The')} ran up to {counted(in_flight - 1, 'iteration')} ahead of "
        f"{_name(behind)} (line {line}), so at least {in_flight:,} iterations were in flight "
        "at once."
    )


def overlap_if_one_loop(ahead: str, behind: str, in_flight: int) -> str:
    return (
        f"{_name(ahead, 'The')} ran {in_flight:,} times in a row, and only then {_name(behind)} "
        f"as often. If one loop prints both, at least {in_flight:,} iterations were in flight at "
        "once, but two loops that ran one after the other would print the same. So would "
        "Python's print, which holds its output back."
    )


def overlap_unless_buffered(ahead: str, behind: str, in_flight: int) -> str:
    return (
        f"{_name(behind, 'The')} came in long bursts, after {_name(ahead)}. If TensorFlow prints "
        f"both, at least {in_flight:,} iterations were in flight at once, but Python's print "
        "holds its output back in just this way. To be sure, save the log with python -u."
    )


def took_turns(labels: Iterable[str], iterations: int) -> str:
    names = listed(repr(label) if label else "the one with no message" for label in labels)
    return (
        f"Nothing shows overlap: the prints {names} took turns for {iterations:,} "
        "iterations, and none ran ahead."
    )


def only_print(label: str, times: int, counter: Sequence[int]) -> str:
    """`counter` has the print's values if they count, and is otherwise empty."""
    counting = f", counting from {counter[0]} to {counter[-1]}" if counter else ""
    return (
        f"{_name(label, 'The')} ran {times:,} times{counting}. Nothing shows overlap, "
        "but it takes a second print in the loop to see one run ahead of the other."
    )


# Each of the following gives a summary and a warning.


def mixed_containers(count: int) -> tuple[str, str]:
    return (
        f"The output of {count} containers is mixed, {_NO_FIGURE}.",
        f"The lines come from {count} containers. Save the log of one container.",
    )


def unequal(
    longest: str, most: int, shortest: str, least: int, alike: Sequence[str]
) -> tuple[str, str]:
    """`alike` has labels with equally many records, if there are any."""
    return (
        f"{_name(longest, 'The')} has {most:,} records but {_name(shortest)} has {least:,}, "
        f"{_NO_FIGURE}.",
        "Records can be matched to iterations only if each label prints once an iteration, and "
        "the log holds the whole loop. Name the labels of one loop"
        + (f", as in {_label_flags(alike)}." if alike else " with --label."),
    )


def out_of_order(label: str, value: int, previous: int, line: int) -> tuple[str, str]:
    name = _name(label)
    return (
        f"The values of {name} are out of order: {value} comes after {previous}, on line {line}. "
        "If they count the loop's iterations, then iterations overlapped.",
        f"The values of {name} look like a counter that printed out of order, so a record's place "
        "in the log does not tell its iteration.",
    )


def restart(label: str, line: int, last_count: int | None) -> tuple[str, str]:
    """`last_count` is None unless the print shows a counter."""
    name = _name(label)
    what = f"The values of {name} start again"
    if last_count is not None:
        what = f"The counter in {name} starts again after {last_count}"
    return (
        f"{what}, on line {line}. That points to a new call, epoch or inner loop, and says nothing "
        "about overlap.",
        f"The log may hold several calls or a nested loop, because {name} starts again. To see "
        "whether iterations overlap, save a log of one call.",
    )
