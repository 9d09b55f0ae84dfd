"""Holds each setting against what its experiment says must be true."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from loopbench.comparing import agree
from loopbench.findings.printing import Printing
from loopbench.findings.results import SettingResult
from loopbench.logs.prints import Printed
from loopbench.orders.events import Order, order_text
from loopbench.protocol.levers import Tolerance
from loopbench.targets.schema import Expectation
from loopbench.wording import value

_FLOAT32_DIGITS = 1e-6


class _Unknown(Exception):
    """The evidence neither meets nor breaks the expectation."""


def check(setting: SettingResult, expectations: Sequence[Expectation]) -> None:
    facts = setting.params | setting.keys()
    for expectation in expectations if setting.status == "ok" else ():
        if not all(facts.get(key) in values for key, values in expectation.when.items()):
            continue
        outcomes = [_holds(setting, *outcome) for outcome in expectation.outcomes().items()]
        if expectation.says and outcomes and (False in outcomes or None not in outcomes):
            so_far = setting.statements.get(expectation.says, True)
            setting.statements[expectation.says] = so_far and all(outcomes)


def _holds(setting: SettingResult, key: str, expected: Any) -> bool | None:
    try:
        found = next(_breaches(setting, key, expected), None)
    except _Unknown:
        return None
    if found is None:
        setting.held += 1
    else:
        setting.broken.append(f"expected {key} = {value(expected)}, but {found}")
    return found is None


def _breaches(setting: SettingResult, key: str, expected: Any) -> Iterator[str]:
    if setting.pipeline:
        if not hasattr(setting.pipeline, key):
            return iter(["that does not apply to an input pipeline"])
        return _unequal(getattr(setting.pipeline, key), expected)
    assert setting.printing
    if key == "result":
        return (
            f"it was {value(found)}" for found in setting.results if not _matches(found, expected)
        )
    if key == "verdict":
        verdict = setting.speedup.verdict if setting.speedup else "unclear"
        return _unequal(None if verdict == "unclear" else verdict, expected)
    if key not in _OF_PRINTS:
        return iter(["the program is not an input pipeline"])
    return _OF_PRINTS[key](setting.printing, expected)


def _unequal(found: Any, expected: Any) -> Iterator[str]:
    if found is None:
        raise _Unknown
    if found != expected:
        yield f"it was {value(found)}"


def _matches(found: Any, expected: Any) -> bool:
    """A table need name only some of a result's keys."""
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(
            k in found and _matches(found[k], v) for k, v in expected.items()
        )
    if isinstance(expected, list):
        return (
            isinstance(found, list)
            and len(found) == len(expected)
            and all(map(_matches, found, expected))
        )
    if isinstance(found, float) and isinstance(expected, (int, float)):
        tolerance = Tolerance(rtol=_FLOAT32_DIGITS, atol=0)
        return agree(np.array(found), np.array(float(expected)), tolerance)
    return found == expected


def _prints(printing: Printing, expected: dict[str, list[Any]]) -> Iterator[str]:
    pairs = zip(printing.calls.outputs, printing.order_of, strict=True)
    distinct = {output.records: order for output, order in pairs}
    for label, wanted in expected.items():
        wanted_lists = [values if isinstance(values, list) else [values] for values in wanted]
        series = {_by_iteration(label, order, records) for records, order in distinct.items()}
        for records in series:
            found = [record.values() for record in records]
            if not _matches(found, wanted_lists):
                as_given = [values[0] if len(values) == 1 else values for values in found]
                yield f"{label} printed {value(as_given)}"


def _by_iteration(label: str, order: Order, records: Sequence[Printed]) -> tuple[Printed, ...]:
    """One call's records with this label, in the order of their iterations."""
    pairs = sorted(pair for pair in zip(order, records, strict=True) if pair[0].label == label)
    return tuple(record for _, record in pairs)


def _require_lanes(printing: Printing, labels: Sequence[str]) -> Iterator[str]:
    yield from (f"nothing printed {label}" for label in labels if label not in printing.lanes)
    if not printing.numbered:
        raise _Unknown


def _in_order(printing: Printing, labels: list[str]) -> Iterator[str]:
    yield from _require_lanes(printing, labels)
    for order in printing.counts:
        for label in labels:
            iterations = [event.iteration for event in order if event.label == label]
            if iterations != sorted(iterations):
                yield f"a call printed {order_text(order)[:200]}"


def _follows(printing: Printing, leaders: dict[str, str]) -> Iterator[str]:
    yield from _require_lanes(printing, [*leaders, *leaders.values()])
    for order in printing.counts:
        places = {(event.label, event.iteration): place for place, event in enumerate(order)}
        for (label, iteration), place in places.items():
            if label in leaders and places.get((leaders[label], iteration), -1) > place:
                yield f"a call printed {order_text(order)[:200]}"


_OF_PRINTS: dict[str, Callable[[Printing, Any], Iterator[str]]] = {
    "prints": _prints,
    "in_order": _in_order,
    "follows": _follows,
    "allowed": lambda printing, expected: _unequal(printing.allowed_json, expected),
    "distinct_orders": lambda printing, expected: _unequal(len(printing.counts), expected),
}
