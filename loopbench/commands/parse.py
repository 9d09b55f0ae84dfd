"""`parse`: reads the records in a log that a user saved."""

import os
from collections.abc import Sequence
from pathlib import Path

from loopbench.errors import InputError, did_you_mean
from loopbench.logs import words
from loopbench.logs.capture.files import read_text
from loopbench.logs.capture.prefixes import without_escapes
from loopbench.logs.parser import parse_text
from loopbench.logs.record import ParsedLog, clean_label
from loopbench.wording import first_few

_AS_UTF8 = "Save it as UTF-8; in PowerShell: Get-Content LOG | Set-Content -Encoding utf8 NEW"


def parse_log(path: str | os.PathLike[str], labels: Sequence[str] = ()) -> ParsedLog:
    """The records of the log at `path`, or on standard input for `-`; with `labels`, only theirs.

    The label `""` names a print with no message. The log may be compressed.
    Raises InputError if the log cannot be read or has no records, or none for one of `labels`.
    """
    place = "standard input" if path == "-" else os.fspath(path)
    labels = [labels] if isinstance(labels, str) else labels
    try:
        log = parse_text(read_text(path), labels)
        _check(log, labels)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except MemoryError:
        raise InputError(f"{place}: {words.OUT_OF_MEMORY}") from None
    return log


def check_outputs(log: str, plot: Path | None, csv: Path | None) -> None:
    """Refuses a bad output path before a long parse, and one that would destroy the log."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{plot}: --plot takes its format from the name. Use .png, .svg or .pdf.")
    for output in filter(None, (plot, csv)):
        if not output.parent.is_dir():
            raise InputError(f"{output}: the folder {output.parent} does not exist. Make it first.")
        if output.exists() and os.path.exists(log) and output.samefile(log):
            raise InputError(f"{output}: this is the log itself. Write to another file.")


def _check(log: ParsedLog, labels: Sequence[str]) -> None:
    if not log.records and not log.other_labels:
        raise InputError(_why_empty(log))
    found = {record.label for record in log.records}
    if any("\ufffd" in label for label in found):
        line = next(record.line for record in log.records if "\ufffd" in record.label)
        raise InputError(f"the label on line {line} is not UTF-8 text. {_AS_UTF8}")
    for label in labels:
        name = without_escapes(label).strip()
        if name not in found and clean_label(name) not in found:
            known = sorted({*found, *log.other_labels})
            missing = (
                f"no record has the label {label!r}.{did_you_mean(name, known)}"
                if clean_label(name)
                else "--label '' names a print with no message, but every record has one."
            )
            raise InputError(f"{missing} The log's labels: {first_few(map(repr, known), 10)}")


def _why_empty(log: ParsedLog) -> str:
    cause = "no line is a print such as `i:[0]` or `i: 0`" if log.skipped else "it is empty"
    fix = "TensorFlow prints to standard error, so save that: python program.py 2> print.log"
    return " ".join([f"no records: {cause}.", *(log.warnings or [fix])])
