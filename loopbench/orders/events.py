"""An order, and its two spellings: `i x i`, or `i@0 x@1 x@0` where a label leaves its turn."""

import functools
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from loopbench.errors import InputError, did_you_mean

_PLAIN = re.compile(r"[^\s'\"@\\]+")
_WORD = re.compile(r"""\s*((?:'[^']*'|"[^"]*"|[^\s'"@])+)(?:@(\S*))?(?=\s|\Z)""")
_ITERATION = re.compile(r"[0-9]{1,18}(\.[0-9]{1,18})*")


class Event(NamedTuple):
    """A print or an op in one iteration: outermost loop first, and () outside every loop.

    Where two prints share a label and an iteration, or lie in different loops, the second has
    the label `x#2`.
    """

    label: str
    iteration: tuple[int, ...]

    def __str__(self) -> str:
        at = "@" + ".".join(map(str, self.iteration)) if self.iteration else ""
        return _quoted(self.label) + at


Order = tuple[Event, ...]


@functools.lru_cache(maxsize=4096)
def _quoted(label: str) -> str:
    return label if _PLAIN.fullmatch(label) else "'" + label.replace("'", "'\"'\"'") + "'"


def by_position(labels: Iterable[str]) -> Order:
    """Takes the k-th time that a label comes up as its iteration k."""
    seen: Counter[str] = Counter()
    events = []
    for label in labels:
        events.append(Event(label, (seen[label],)))
        seen[label] += 1
    return tuple(events)


def order_text(events: Sequence[Event]) -> str:
    latest: dict[str, tuple[int, ...]] = {}
    for label, iteration in events:
        if iteration < latest.get(label, ()):
            return " ".join(map(str, events))
        latest[label] = iteration
    return " ".join([_quoted(event.label) for event in events])


def parse_order(text: str, events: Sequence[Event]) -> Order:
    """The order of all the `events` that the text spells. The spellings can be mixed: a bare
    label stands for its earliest event that is not named elsewhere."""
    lanes: dict[str, list[Event]] = {}
    for event in sorted(events, key=lambda event: event.iteration):
        lanes.setdefault(event.label, []).append(event)
    words = _words(text)
    for label, _ in words:
        if label not in lanes:
            known = ", ".join(map(_quoted, list(lanes)[:12])) or "none"
            hint = did_you_mean(label, lanes) or f" The labels are: {known}."
            raise InputError(f"The order has {_quoted(label)}, which is not a label.{hint}")
    unnamed = set(events)
    for event in (Event(*word) for word in words if word[1]):
        if event not in unnamed:
            lane = lanes[event.label]
            fault = "twice" if event in lane else "but no call has that"
            raise InputError(
                f"The order has {event} {fault}. Name each of {lane[0]} to {lane[-1]} once."
            )
        unnamed.remove(event)
    counts = Counter(label for label, _ in words)
    for label, lane in lanes.items():
        if counts[label] != len(lane):
            raise InputError(
                f"The order has {counts[label]:,} of {_quoted(label)}, but a call has "
                f"{len(lane):,}. Name every print or op of a call once; `loopbench orders --list` "
                "shows examples."
            )
    rest = {label: filter(unnamed.__contains__, lane) for label, lane in lanes.items()}
    return tuple(Event(label, at) if at else next(rest[label]) for label, at in words)


def _words(text: str) -> list[tuple[str, tuple[int, ...]]]:
    words, place, text = [], 0, text.strip()
    while place < len(text):
        match = _WORD.match(text, place)
        if not match or (match[2] is not None and not _ITERATION.fullmatch(match[2])):
            raise InputError(
                f"The order cannot be read at {text[place:].split()[0][:40]}. Write labels with "
                "spaces between them, as in i x i or i@0 x@1.2; quote one that has a space or an @."
            )
        label = shlex.split(match[1])[0] if "'" in match[1] or '"' in match[1] else match[1]
        words.append((label, tuple(map(int, match[2].split("."))) if match[2] else ()))
        place = match.end()
    return words


def sightings(
    events: Iterable[Event], loops: Mapping[str, Sequence[str | None]]
) -> Iterator[tuple[tuple[str, tuple[int, ...]], int]]:
    """The events as `in_flight` takes them. `loops` names the loops around each label, outermost
    first, with None for one to leave out."""
    for label, iteration in events:
        for depth, number in enumerate(iteration):
            if (loop := loops[label][depth]) is not None:
                yield (loop, iteration[:depth]), number
