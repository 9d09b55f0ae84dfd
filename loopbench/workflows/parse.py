"""`parse`: reads the records in a log that a user saved."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from loopbench.errors import InputError, did_you_mean
from loopbench.runs.logs import ParsedLog, clean_label, parse_text
from loopbench.runs.logs.prefixes import without_escapes
from loopbench.runs.logs.record import MAX_LOG_BYTES

_AS_UTF8 = "Save it as UTF-8; in PowerShell: Get-Content LOG | Set-Content -Encoding utf8 NEW"


def parse_log(path: str | os.PathLike[str], labels: Sequence[str] = ()) -> ParsedLog:
    """The records of the log at `path`, or on standard input for `-`; with `labels`, only theirs.

    Raises InputError if the log cannot be read or has no records, or none for one of `labels`.
    """
    place = "standard input" if path == "-" else os.fspath(path)
    labels = [labels] if isinstance(labels, str) else labels
    if not all(map(clean_label, labels)):
        raise InputError("--label is empty. Give the message of a print, such as --label loss.")
    try:
        # A string tensor may hold any bytes, so one bad byte must not cost the whole log.
        text = _read(path).decode("utf-8", errors="replace")
        log = parse_text(text, labels)
        _check(log, text, labels)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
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


def _read(path: str | os.PathLike[str]) -> bytes:
    too_large = InputError(
        f"the log is over {MAX_LOG_BYTES:,} bytes, the most that loopbench reads. "
        "Parse a part of it: head -n 1000000 LOG | loopbench parse -"
    )
    if path == "-":
        data = sys.stdin.buffer.read(MAX_LOG_BYTES + 1)
    elif Path(path).is_dir():
        raise InputError("this is a folder. Give one log file, or use `report` for a run.")
    else:
        try:
            with open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size  # 0 for a pipe
                if size > MAX_LOG_BYTES:
                    raise too_large
                data = file.read(size or MAX_LOG_BYTES + 1)
        except FileNotFoundError:
            near = did_you_mean(Path(path).name, (f.name for f in Path(path).parent.glob("*")))
            raise InputError(f"no such file.{near or ' Check the path.'}") from None
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.") from None
    if len(data) > MAX_LOG_BYTES:
        raise too_large
    return data


def _check(log: ParsedLog, text: str, labels: Sequence[str]) -> None:
    if not log.records and not log.other_labels:
        raise InputError(_why_empty(log, text))
    found = {record.label for record in log.records}
    if any("\ufffd" in label for label in found):
        line = next(record.line for record in log.records if "\ufffd" in record.label)
        raise InputError(f"the label on line {line} is not UTF-8 text. {_AS_UTF8}")
    for label in labels:
        name = without_escapes(label).strip()
        if name not in found and clean_label(name) not in found:
            known = sorted({*found, *log.other_labels})
            listed = ", ".join(known[:10]) + ", …" * (len(known) > 10)
            raise InputError(
                f"no record has the label {label!r}.{did_you_mean(name, known)} "
                f"The log's labels: {listed}"
            )


def _why_empty(log: ParsedLog, text: str) -> str:
    if "\x00" in text[:1000]:
        return f"no records: this is not UTF-8 text, but UTF-16, compressed or binary. {_AS_UTF8}"
    cause = "no records such as `i:[0]` or `i: 0`" if log.skipped else "no records: it is empty"
    fix = "TensorFlow prints to standard error, so save that: python program.py 2> print.log"
    return " ".join([f"{cause}.", *(log.warnings or [fix])])
