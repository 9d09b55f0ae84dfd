"""How findings spell numbers, values and settings."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from loopbench.findings.results import BlockResult, SettingResult
from loopbench.findings.sentences.labels import differing, label
from loopbench.orders.counts import count_text
from loopbench.stats.speedup import Estimate

_MOST_NAMED = 6
_LONGEST_VALUE = 200


def counted(number: int, noun: str) -> str:
    return (
        f"{count_text(number)} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"
    )


def listed(items: Iterable[object]) -> str:
    words = [str(item) for item in items]
    if len(words) > _MOST_NAMED:
        words[_MOST_NAMED - 1 :] = [f"{len(words) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def seconds(value: float) -> str:
    scale, unit = (
        (1, "s") if value >= 0.9995 else (1e3, "ms") if value >= 0.9995e-3 else (1e6, "µs")
    )
    return f"{value * scale:.3g} {unit}" if value < 999 else f"{value:,.0f} s"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.3g}x"


def interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return "no interval"
    return f"{times(estimate.low)[:-1]} to {times(estimate.high)[:-1]}"


def value(result: Any, most: int = _LONGEST_VALUE) -> str:
    return clipped(json.dumps(result, ensure_ascii=False), most)


def spoken(result: Any) -> str:
    """As `value`, with floats rounded and a dict written out: `loss = 2.5 and steps (a = 1)`."""
    result = json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.7g}"))

    def entries(table: dict[str, Any]) -> list[str]:
        return [
            f"{key} ({', '.join(entries(one))})"
            if isinstance(one, dict)
            else f"{key} = {value(one)}"
            for key, one in table.items()
        ]

    if result and isinstance(result, dict):
        return clipped(listed(entries(result)), _LONGEST_VALUE)
    return value(result)


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def label_blocks(blocks: Sequence[BlockResult]) -> None:
    firsts = [block.settings[0] for block in blocks]
    names = differing(setting.params for setting in firsts)
    modes_differ = len({setting.mode for setting in firsts}) > 1
    for block, setting in zip(blocks, firsts, strict=True):
        parts = [
            f"{setting.mode} mode" if modes_differ and setting.mode else "",
            label(setting.params, names),
            counted(setting.threads, "thread") if setting.parallel_iterations else "",
        ]
        block.label = ", ".join(filter(None, parts))


def by_place(found: Iterable[tuple[BlockResult, SettingResult, str]]) -> dict[str, str]:
    """For each distinct text, the settings that gave it: "at 2 and 4 (1 thread; 4 threads)"."""
    places: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for block, setting, text in found:
        places[text][block.label] += filter(None, [setting.parallel_iterations])
    worded = {}
    for text, blocks in places.items():
        labels: dict[str, list[str]] = defaultdict(list)
        for name, windows in blocks.items():
            labels[listed(windows)].append(name)
        parts = (
            f"at {windows} ({_few(names)})" if windows else f"with {_few(names) or 'its params'}"
            for windows, names in labels.items()
        )
        worded[text] = listed(parts)
    return worded


def _few(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return "; ".join(names[:_MOST_NAMED]) + (f"; {rest} more" if rest > 0 else "")
