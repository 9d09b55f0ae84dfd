"""Reads TOML as people save it, also where they pasted it from a web page, a chat or a document."""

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
# Outside text and comments none of the named parts is valid TOML, so a valid file is never changed.
_PART = re.compile(
    rf"""
      \"\"\"(?:\\.|[^\\])*?(?:"{{3,5}}|\Z) | '''.*?(?:'{{3,5}}|\Z)
    | "(?:\\.|[^"\\\n])*"? | '[^'\n]*'? | \#[^\n]*
    | (?P<fence>(?:```+|~~~+)[\w ]*(?=[^\S\n]*$))
    | [“„”](?P<double>[^“„”"\n]*)[”“] | [‘‚’](?P<single>[^‘‚’'\n]*)[’‘]
    | (?P<space>[{_SPACES}]) | (?P<unseen>[{_UNSEEN}])
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_NAMES = ("program", "args", "inputs", "scope", "call", "signature", "mode")


def read_toml(file: Path) -> dict[str, Any]:
    if file.stat().st_size > _MOST_BYTES:
        raise InputError(f"{file.name} is over 1 MiB, the limit for an experiment file.")
    try:
        text = _PART.sub(_as_meant, file.read_text(encoding="utf-8-sig") + "\n")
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


def _as_meant(part: re.Match[str]) -> str:
    """Every line keeps its number."""
    double, single = f'"{part["double"]}"', f"'{part['single']}'"
    plain = {"fence": "", "unseen": "", "space": " ", "double": double, "single": single}
    return plain.get(part.lastgroup or "", part[0])


def _line_at_fault(text: str, error: str) -> str:
    if not (place := re.search(r"at line (\d+), column (\d+)", error)):
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2])
    near = [line[column - 1 : column], *re.findall("[“„”‘‚’]", line)]
    odd = next((character for character in near if not character.isascii()), None)
    named = f"\nIt has {_named(odd)}, which TOML takes only inside straight quotes." if odd else ""
    return f"\n    {line.strip()[:120]}{named}"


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
    return [one for one in (values if isinstance(values, list) else [values]) if type(one) is str]


def _named(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'unnamed').lower()})"
