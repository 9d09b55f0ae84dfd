"""Takes off what terminals and log collectors add to a program's lines."""

import re

_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]*+[A-Za-z]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\))|\x08++")
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d++)?"
_STAMP = (
    rf"\[?\d{{4}}-\d\d-\d\d[T ]{_TIME}(?:Z|[-+]\d\d:?\d\d)?\]?(?: std(?:err|out) [FP])?"
    rf"|\[{_TIME}\]"
)
_SOURCE = (
    r"[\w.-]++(?:(?<=[-_]\d) |(?<=[-_]\d\d) |  ) *+\|"  # docker compose
    r"|\[pod/[\w./-]++\]"  # kubectl logs --prefix
    rf"|[A-Z][a-z][a-z] [ \d]\d {_TIME} [\w.-]++ [\w.-]++\[\d++\]:"  # journald
)
_GAP = r"(?:[ \t]|(?=\n)|\Z)"
# A literal newline, unlike ^, lets the search jump from line to line; most start `label:[`.
_PREFIX = re.compile(rf"\n(?![-.0-9A-Z_a-z]*+[:=][\[ ])(?:(?:{_STAMP}|{_SOURCE}){_GAP}){{1,3}}")
_SERVICE = re.compile(rf"\n(?:(?:{_STAMP}) )?({_SOURCE})")


def as_written(text: str) -> tuple[str, int]:
    """The lines as the program wrote them, and the number of containers that they came from.

    Each line has a newline before it, so that a pattern can jump from one to the next.
    """
    text = text.replace("\ufeff", "")  # Logs that were joined have a mark at each seam.
    if "\r" in text:
        text = text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")
    plain = "\n" + without_escapes(text)
    text, prefixed = _PREFIX.subn("\n", plain)
    names = set(_SERVICE.findall(plain)) if prefixed else set()
    containers = {name.rstrip("| ") for name in names if not name.endswith(":")}
    return text, len(containers)


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text) if "\x1b" in text or "\x08" in text else text
