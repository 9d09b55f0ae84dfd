"""Tells which event each printed record or traced op is."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from loopbench.graph.unrolled import LoopSettings
from loopbench.logs.prints import Printed
from loopbench.orders.events import Event, Order
from loopbench.orders.variation import Variation
from loopbench.protocol.loop_graph import LoopGraph, Node

_FIRST_VALUE = re.compile(r"[^\]\s]*")
_Key = Callable[[str], str]


def chained(needs: Sequence[int], members: Iterable[int]) -> bool:
    return all(needs[later] >> earlier & 1 for earlier, later in itertools.pairwise(members))


def _grouped(keys: Iterable[tuple[int, Hashable]]) -> dict[Hashable, list[int]]:
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for event, key in keys:
        groups[key].append(event)
    return groups


class Matcher:
    """Events with one key look alike. The k-th to be seen is the k-th of them only if each needs
    the one before."""

    def __init__(self, events: Order, needs: Sequence[int], keys: Sequence[Hashable]) -> None:
        groups = _grouped(enumerate(keys))
        self._size = len(events) if all(chained(needs, g) for g in groups.values()) else None
        self._events: dict[Hashable, list[Event]] = {
            key: [events[event] for event in group] for key, group in groups.items()
        }

    def match(self, keys: Sequence[Hashable]) -> Order | None:
        if len(keys) != self._size:
            return None
        rest = {key: iter(events) for key, events in self._events.items()}
        try:
            return tuple([next(rest[key]) for key in keys])
        except (KeyError, StopIteration):
            return None


def _whole_text(text: str) -> str:
    return text


def _first_value(text: str) -> str:
    match = _FIRST_VALUE.match(text)
    return match[0] if match else ""


def _place_alone(text: str) -> str:
    return ""


class RecordMatcher:
    """Each label has its keys, the best first. A later one serves where the text has changed."""

    def __init__(
        self,
        events: Order,
        needs: Sequence[int],
        surveyed: Sequence[Printed],
        keys: Mapping[str, Sequence[_Key]],
    ) -> None:
        usable: dict[Any, list[_Key]] = {}
        for label, members in _grouped(enumerate(r.label for r in surveyed)).items():
            usable[label] = []
            for key in keys[str(label)]:
                groups = _grouped((event, key(surveyed[event].text)) for event in members)
                if all(chained(needs, group) for group in groups.values()):
                    usable[label].append(key)
        self._attempts: list[tuple[dict[str, _Key], Matcher]] = []
        for each in usable.values():
            if _place_alone in each:
                del each[each.index(_place_alone) + 1 :]
        for choice in (0, -1) if all(usable.values()) else ():
            chosen = {label: each[choice] for label, each in usable.items()}
            matcher = Matcher(events, needs, [(n, chosen[n](text)) for n, text in surveyed])
            self._attempts.append((chosen, matcher))

    def match(self, records: Sequence[Printed]) -> Order | None:
        for chosen, matcher in self._attempts:
            keys = [(label, chosen.get(label, _place_alone)(text)) for label, text in records]
            if (order := matcher.match(keys)) is not None:
                return order
        return None


def record_keys(
    graph: LoopGraph, labels: Mapping[str, str], variation: Variation, settings: LoopSettings
) -> dict[str, list[_Key]]:
    """By label: what can tell its records apart. Text counts only if every call prints the same.

    Text that owes nothing to state comes before the place in the order, so that a label which
    leaves its turn against the model is caught.
    """
    shown: defaultdict[str, list[list[str]]] = defaultdict(list)
    for name, label in labels.items():
        shown[label].append(_shown(graph, graph.nodes[name]))
    values = {name for prints in shown.values() for each in prints for name in each}
    varying = variation.varying(sorted(values), settings)
    keys: dict[str, list[_Key]] = {}
    for label, prints in shown.items():
        parts = {
            _whole_text: [name for each in prints for name in each],
            _first_value: [name for each in prints for name in each[:1]],
        }
        steady = [key for key, names in parts.items() if varying.keys().isdisjoint(names)]
        pure = [key for key in steady if variation.is_pure(parts[key])]
        keys[label] = [*pure, _place_alone, *(key for key in steady if key not in pure)]
    return keys


def _shown(graph: LoopGraph, node: Node) -> list[str]:
    """The nodes whose values a print shows, in turn."""
    if node.op == "Print":
        return [name for name, _ in node.inputs[1:]]
    text = graph.nodes[node.inputs[0][0]]
    if text.op == "StringJoin" and text.name == f"{node.name}_labelled":
        text = graph.nodes[text.inputs[1][0]]
    return [name for name, _ in text.inputs] if text.op == "StringFormat" else [text.name]
