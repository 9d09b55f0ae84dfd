"""Spells counts that can have thousands of digits, which `str` and `json` refuse."""

from decimal import Decimal

_MOST_DIGITS_SHOWN = 15
_MOST_DIGITS_IN_JSON = 4000  # Python reads no whole number of over 4,300 digits from JSON


def count_text(count: int) -> str:
    return f"{count:,}" if count < 10**_MOST_DIGITS_SHOWN else f"about {Decimal(count):.2e}"


def count_json(count: int | None) -> int | str | None:
    """A number, or its exact digits as a string if it is too long to be read back as one."""
    return count if count is None or count < 10**_MOST_DIGITS_IN_JSON else str(Decimal(count))
