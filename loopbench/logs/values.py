"""The text after a label: its grammar, and the values in it."""

import json
import re

from loopbench.logs.record import MAX_DEPTH, Value

# Repeats are possessive or atomic throughout, so no input makes a pattern backtrack far.
# Groups use (?>...) because Python before 3.11.5 mishandles a possessive group.
NUMBER = r"-?(?:(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:e[-+]?[0-9]++)?|nan|inf)"
IN_NUMBERS = "-+.0-9aefin"
QUOTED = r'"(?>(?:[^"\\\n]++|\\.)*)"'
SCALAR = rf"(?:{NUMBER}|{QUOTED})(?=,?[ \t]|$)"


def _nested(depth: int) -> str:
    inner = f"|{_nested(depth - 1)}" if depth > 1 else ""
    return rf'\[(?>(?:[^\[\]"\\]++{inner}|\\.|{QUOTED})*)\]'


TENSOR = re.compile(_nested(MAX_DEPTH))
_NUMERIC = re.compile(rf"[{IN_NUMBERS} \n\[\]]*+")
_NUMBER = re.compile(NUMBER)
_TOKEN = re.compile(rf"{QUOTED}|[\[\]]|[^ \t\n\[\]]++")
_MINUS_ZERO = re.compile(r"-0(?=[,\]])(?<!e-0)")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_scan_json = json.JSONDecoder().scan_once  # type: ignore[attr-defined]


def parse_values(payload: str) -> tuple[list[Value], bool]:
    """The flat values in the text after one record's label, and whether any were left out."""
    if _NUMERIC.fullmatch(payload):
        words = payload.replace("...", " ").replace("[", " ").replace("]", " ").split()
        if (numbers := plain_numbers(" ".join(words))) is not None:
            return numbers, "..." in payload
    values: list[Value] = []
    tensor: list[str] = []
    truncated, depth = False, 0
    for token in _TOKEN.findall(payload):
        if token in ("[", "]"):
            depth += 1 if token == "[" else -1
        else:
            token = token.removesuffix(",")  # tf.print puts commas in a list of tensors
            if token.endswith("..."):
                token, truncated = token[:-3], True
            if token:
                tensor.append(token)
        if depth <= 0:
            values += _convert(tensor)
            tensor = []
    return values + _convert(tensor), truncated


def plain_numbers(words: str) -> list[Value] | None:
    """Numbers with one space between them, or None. Give only spaces and IN_NUMBERS."""
    rows = plain_rows(words)
    return rows[0] if rows else None


def plain_rows(lines: str) -> list[list[Value]] | None:
    """`plain_numbers` for each line, or None if any line has other words.

    JSON's reader converts them all in one call, and is as strict as needed: `007` is no number.
    """
    text = "[[" + lines.replace(" ", ",").replace("\n", "],[") + "]]"
    if "-" in text:
        text = _MINUS_ZERO.sub("-0.0", text)  # A whole number would lose the sign.
    if "n" in text:
        text = text.replace("-nan", "nan").replace("nan", "NaN").replace("inf", "Infinity")
    try:
        return _scan_json(text, 0)[0]
    except (ValueError, StopIteration):
        return None


def _convert(tokens: list[str]) -> list[Value]:
    """A tensor has one type, so one word among its numbers makes strings of them all."""
    try:
        return [_string(token) if token[0] == '"' else _number(token) for token in tokens]
    except ValueError:
        return [_string(token) for token in tokens]


def _number(token: str) -> int | float:
    if not _NUMBER.fullmatch(token):
        raise ValueError(token)
    return int(token) if token.lstrip("-").isdigit() and token != "-0" else float(token)


def _string(token: str) -> str:
    if len(token) > 1 and token[0] == token[-1] == '"':
        token = token[1:-1]
    if "\\" not in token:
        return token
    # Octal escapes are bytes of UTF-8, so they are undone before decoding.
    return _ESCAPE.sub(_unescape, token.encode(errors="replace")).decode(errors="replace")


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes([int(code, 8)]) if len(code) == 3 else _ESCAPED.get(code, code)
