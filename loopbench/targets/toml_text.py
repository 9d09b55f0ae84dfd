"""Reads an experiment file. Where it is not TOML, the error names the line and the character."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from loopbench.errors import InputError

_MOST_BYTES = 1 << 20
_SPACES = "\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000"
_UNSEEN = "\u00ad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff"
_HIDDEN = re.compile(f"[{_SPACES}{_UNSEEN}]")
_CURLY_QUOTE = re.compile("[“„”‘‚’]")
_PLACE = re.compile(r"at line (\d+), column (\d+)")  # only tomllib's message holds it
_NAMES = ("program", "args", "inputs", "scope", "call", "signature", "mode")


def read_toml(file: Path) -> dict[str, Any]:
    if file.stat().st_size > _MOST_BYTES:
        raise InputError(f"{file.name} is over 1 MiB, the limit for an experiment file.")
    try:
        text = file.read_text(encoding="utf-8-sig") + "\n"
        data = tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{file.name} is not valid TOML: {error}.{_line_at_fault(text, str(error))}\nEach line "
            'is key = value, a [table] or a # comment. Text goes in straight "quotes", and true '
            "and false in lower case."
        ) from None
    _require_visible_names(file.name, text, data)
    return data


def _line_at_fault(text: str, error: str) -> str:
    if not (place := _PLACE.search(error)):
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2])
    shown = f"\n    {line.strip()[:120]}"
    if line.strip().startswith(("```", "~~~")):
        return f"{shown}\nIt has {_named(line.strip()[0])}, as in a code fence. Delete the line."
    # A curly quote that closes a straight one is only noticed at the end of its line.
    for character in (line[column - 1 : column], *_CURLY_QUOTE.findall(line)):
        if not character.isascii():
            odd = _named(character)
            return f"{shown}\nIt has {odd}, which TOML takes only inside straight quotes."
    return shown


def _require_visible_names(name: str, text: str, data: dict[str, Any]) -> None:
    """Inside quotes such a character may be meant, but it would name another file or argument."""
    for key in _NAMES:
        for value in _texts(data.get(key)):
            # One that was written as an escape is meant, and is not found in the text.
            if _HIDDEN.search(value) and (at := text.find(value)) >= 0:
                odd, line = _HIDDEN.findall(value)[0], text.count("\n", 0, at) + 1
                raise InputError(
                    f"{name}, line {line}: {key} has an invisible character, {_named(odd)}. Type "
                    f"the value again, or write \\u{ord(odd):04X} if you mean it."
                )


def _texts(value: Any) -> list[str]:
    values = list(value.values()) if isinstance(value, dict) else value
    return [
        item for item in (values if isinstance(values, list) else [values]) if type(item) is str
    ]


def _named(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'unnamed').lower()})"
