"""How numbers, counts and values are spelt, wherever they are shown."""

import json
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # it imports SciPy, which `parse` has no time for
    from loopbench.stats.speedup import Estimate

MOST_NAMED = 6
LONGEST_VALUE = 200
TOO_NOISY = "too noisy for a figure"
_MOST_DIGITS_SHOWN = 15
_MOST_DIGITS_IN_JSON = 4000  # Python reads no whole number of over 4,300 digits from JSON


def counted(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{count_text(number)} {noun}{'es' if noun.endswith('s') else 's'}"


def listed(items: Iterable[object]) -> str:
    words = [str(item) for item in items]
    if len(words) > MOST_NAMED:
        words[MOST_NAMED - 1 :] = [f"{len(words) - MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def at_lines(sources: Iterable[object]) -> str:
    """Such as " at shop.py:3 and shop.py:7", or nothing if no line is known."""
    places = listed(dict.fromkeys(str(source) for source in sources if source))
    return f" at {places}" if places else ""


def first_few(items: Iterable[str], most: int = MOST_NAMED, separator: str = ", ") -> str:
    words = list(items)
    first = separator.join(words[:most])
    return f"{first} and {len(words) - most:,} more" if len(words) > most else first


def seconds(value: float) -> str:
    scale, unit = (
        (1, "s") if value >= 0.9995 else (1e3, "ms") if value >= 0.9995e-3 else (1e6, "µs")
    )
    return f"{value * scale:.3g} {unit}" if value < 999 else f"{value:,.0f} s"


def times(ratio: float) -> str:
    if ratio >= 999:
        return f"{float(f'{ratio:.3g}'):,.0f}x"
    if ratio < 0.095:
        return f"{Decimal(f'{ratio:.2g}'):f}x"
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.3g}x"


def figure(gain: "Estimate") -> str:
    return TOO_NOISY if gain.is_vague else times(gain.value)


def interval(gain: "Estimate") -> str | None:
    if gain.low is None or gain.high is None or gain.is_vague:
        return None
    return span(gain.low, gain.high)


def interval_across(gain: "Estimate") -> str | None:
    """For two runs that were timed apart, where even a wide interval says what can be told."""
    return span(gain.low, gain.high) if gain.low is not None and gain.high is not None else None


def span(low: float, high: float) -> str:
    return f"{times(low)[:-1]} to {times(high)[:-1]}"


def with_interval(gain: "Estimate", separator: str = " ") -> str:
    return TOO_NOISY if gain.is_vague else f"{figure(gain)}{separator}({interval(gain)})"


def verdict(gain: "Estimate") -> str:
    """A narrow interval across the margin has no verdict, but it is an answer."""
    if not gain.is_slight:
        return gain.verdict
    if not gain.excludes_one:
        return "about the same"
    ratio, direction = (gain.value, "faster") if gain.value > 1 else (1 / gain.value, "slower")
    return f"about {ratio - 1:.0%} {direction}"


def value(result: Any, most: int = LONGEST_VALUE) -> str:
    return clipped(json.dumps(result, ensure_ascii=False), most)


def spoken(result: Any) -> str:
    """As `value`, with floats rounded and a dict written out: `loss = 2.5 and steps (a = 1)`."""
    result = json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.7g}"))

    def entries(table: dict[str, Any]) -> list[str]:
        return [
            f"{key} ({', '.join(entries(entry))})"
            if isinstance(entry, dict)
            else f"{key} = {value(entry)}"
            for key, entry in table.items()
        ]

    if result and isinstance(result, dict):
        return clipped(listed(entries(result)), LONGEST_VALUE)
    return value(result)


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def size(count: float) -> str:
    power = min(3, int(math.log(max(count, 1), 1024)))
    return (
        f"{count / 1024**power:.4g}"[:4].rstrip(".") + " " + ("bytes", "KiB", "MiB", "GiB")[power]
    )


def count_text(count: int) -> str:
    return f"{count:,}" if count < 10**_MOST_DIGITS_SHOWN else f"about {Decimal(count):.2e}"


def count_range(counts: Iterable[int | None]) -> str:
    """Such as "4" or "2 to 4", of the counts that are known."""
    known = [count for count in counts if count is not None]
    return f"{min(known):,}" if min(known) == max(known) else f"{min(known):,} to {max(known):,}"


def count_json(count: int | None) -> int | str | None:
    """A number, or its exact digits as a string if it is too long to be read back as one."""
    return count if count is None or count < 10**_MOST_DIGITS_IN_JSON else str(Decimal(count))


def differing(grid: Iterable[dict[str, Any]]) -> list[str]:
    rows = list(grid)
    names = dict.fromkeys(name for params in rows for name in params)
    return [name for name in names if len({shown(params, name) for params in rows}) > 1]


def shown(params: dict[str, Any], name: str) -> str:
    """A param's value as it would be typed; `default` where the setting leaves it alone."""
    value = params.get(name, "default")
    return str(value).lower() if isinstance(value, bool) else str(value)


def label(params: dict[str, Any], names: Iterable[str]) -> str:
    return ", ".join(f"{name}={shown(params, name)}" for name in names if name in params)
