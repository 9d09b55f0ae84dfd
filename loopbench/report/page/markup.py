"""Turns a document's strings into markup. Whatever they hold, it is never read as HTML."""

import base64
import re
from collections.abc import Iterator
from typing import Literal

from markupsafe import Markup, escape

from loopbench.report.document import Diff, Verbatim
from loopbench.report.text import printable
from loopbench.wording import clipped

_LONGEST_TEXT = 5000
# A backtick inside a word, before a space or beside another one opens no span. So a stray one in
# a user's text stays as it is, and does not pair with one of ours.
_CODE_SPAN = re.compile(r"(?<![\w`])`([^`\s](?:[^`\n]*[^`\s])?)`(?![\w`])")
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")

DiffLineKind = Literal["file", "hunk", "added", "removed", "kept"]
_KIND_BY_SIGN: dict[str, DiffLineKind] = {"+": "added", "-": "removed", " ": "kept"}


def plain(value: object) -> object:
    """Applied to all that the template prints, before it is escaped."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return _shown(value)


def prose(text: str) -> Markup:
    """With each `code span` set as code."""
    if isinstance(text, Verbatim):
        return escape(_shown(text))
    return Markup(_CODE_SPAN.sub(r"<code>\1</code>", str(escape(_shown(text)))))


def without_backticks(text: str) -> str:
    """For an attribute, which can hold no markup."""
    return _CODE_SPAN.sub(r"\1", text)


def exact_attribute(text: str) -> Markup:
    """Neither clipped nor spelled out. A browser would read a bare CR as a newline."""
    return Markup(str(escape(text)).replace("\r", "&#13;"))


def download_address(text: str) -> Markup:
    return Markup("data:text/x-diff;base64,") + base64.b64encode(text.encode()).decode()


def diff_line_kinds(diff: Diff) -> Iterator[tuple[DiffLineKind, str]]:
    """Goes by each hunk's length, since a removed line can look like a file's header."""
    old = new = 0
    for line in diff.lines:
        if (old > 0 or new > 0) and (kind := _KIND_BY_SIGN.get(line[:1])):
            old -= kind != "added"
            new -= kind != "removed"
            yield kind, line
        elif hunk := _HUNK.match(line):
            old, new = (int(length or 1) for length in hunk.groups())
            yield "hunk", line
        else:
            yield "hunk" if line.startswith("\\") else "file", line


def _shown(text: str) -> str:
    return printable(clipped(text, _LONGEST_TEXT))
