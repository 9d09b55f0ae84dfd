"""Finds the counterparts of a journal's calls and variables in that of an edited script.

An edit may add a call or a variable, rename one, or move it to another line.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from loopbench.comparing import is_float
from loopbench.journal.lining_up import VariableKey, by_variable
from loopbench.protocol.journal import Activity, CallEntry, Journal, VariablesEntry

K = TypeVar("K", bound=Hashable)
_Calls = Mapping[int, CallEntry]  # of one place, by their ordinals


@dataclass(frozen=True)
class Paired:
    """The two journals, cut down to what lines up, under the first one's names for variables."""

    first: Journal
    second: Journal
    trained: int  # variables of floats that changed, and were compared after they had
    unpaired_calls: int  # of the first run, that gave outputs
    unpaired_variables: int  # that the first run trained


def paired(first: Journal, second: Journal) -> Paired:
    old, new = _by_place(first), _by_place(second)
    places = _paired_places(first, second, old, new)
    calls = sorted(
        ((old[a][n], new[b][n]) for a, b in places.items() for n in old[a].keys() & new[b].keys()),
        key=lambda pair: pair[0].number,
    )
    in_step = all(before.number == now.number for before, now in calls)
    variables = _paired_variables(first, second)
    points = [_renamed(*pair, variables) for pair in _paired_points(first, second, in_step, calls)]
    before, now = (
        journal.model_copy(
            update={"calls": [c[side] for c in calls], "variables": [p[side] for p in points]}
        )
        for side, journal in enumerate((first, second))
    )

    def unpaired(place: int) -> int:
        count = first.activities[place].count
        if place not in places:
            return count
        is_counted = first.is_whole and second.is_whole
        return abs(count - second.activities[places[place]].count) if is_counted else 0

    with_outputs = (place for place in old if any(call.outputs for call in old[place].values()))
    return Paired(
        before,
        now,
        trained=len(_trained(before.variables)),
        unpaired_calls=sum(map(unpaired, with_outputs)),
        unpaired_variables=len(_trained(first.variables) - variables.keys()),
    )


def _matched(candidates: Iterable[tuple[K, K]], unlikeness: Callable[[K, K], tuple]) -> dict[K, K]:
    """The most alike first, and each only once."""
    found: dict[K, K] = {}
    taken = set[K]()
    for old, new in sorted(candidates, key=lambda pair: unlikeness(*pair)):
        if old not in found and new not in taken:
            found[old] = new
            taken.add(new)
    return found


# Calls


def _by_place(journal: Journal) -> dict[int, _Calls]:
    """By activity."""
    places = defaultdict[int, dict[int, CallEntry]](dict)
    for call in journal.calls:
        places[call.activity][call.ordinal] = call
    return dict(places)


def _paired_places(
    first: Journal, second: Journal, old: Mapping[int, _Calls], new: Mapping[int, _Calls]
) -> dict[int, int]:
    are_whole = first.is_whole and second.is_whole
    names = [Counter(j.activities[a].name for a in own) for j, own in ((first, old), (second, new))]

    def forms(calls: _Calls) -> list[tuple[str, tuple[int, ...]]]:
        return [(output.dtype, output.shape) for output in _earliest(calls).outputs]

    def may_pair(a: int, b: int) -> bool:
        before, now = first.activities[a], second.activities[b]
        is_as_often = before.count == now.count or not are_whole
        if before.name != now.name:
            return is_as_often and forms(old[a]) == forms(new[b])
        # If some of a line's calls have moved to another, the rest are out of step.
        return is_as_often or names[0][before.name] == names[1][now.name]

    def unlikeness(a: int, b: int) -> tuple[bool, int, bool, int]:
        before, now = first.activities[a], second.activities[b]
        return (
            before.name != now.name,
            round(abs(math.log2(before.count / now.count))),
            _text(first, before) != _text(second, now),
            abs(_earliest(old[a]).number - _earliest(new[b]).number),
        )

    return _matched((pair for pair in itertools.product(old, new) if may_pair(*pair)), unlikeness)


def _earliest(calls: _Calls) -> CallEntry:
    return calls[min(calls)]


def _text(journal: Journal, activity: Activity) -> list[str]:
    return [frame.expression for frame in journal.frames_of(activity.stack)]


# Variables


def _starts(points: Iterable[VariablesEntry]) -> dict[VariableKey, str | None]:
    """Each variable's digest when it was first noted."""
    starts: dict[VariableKey, str | None] = {}
    for point in points:
        for key, value in by_variable(point).items():
            starts.setdefault(key, value.digest)
    return starts


def _trained(points: list[VariablesEntry]) -> set[VariableKey]:
    """A variable that stays as it was, or only counts, says nothing of what a script computed."""
    starts = _starts(points)
    last = by_variable(points[-1]) if points else {}
    return {key for key, x in last.items() if is_float(x.dtype) and x.digest != starts[key]}


def _paired_variables(first: Journal, second: Journal) -> dict[VariableKey, VariableKey]:
    old, new = _starts(first.variables), _starts(second.variables)
    turns = [{key: turn for turn, key in enumerate(own)} for own in (old, new)]
    trained = _trained(first.variables), _trained(second.variables)

    def unlikeness(a: VariableKey, b: VariableKey) -> tuple[int, bool, int]:
        return (
            (a.name != b.name) + (old[a] != new[b]),
            (a in trained[0]) != (b in trained[1]),
            abs(turns[0][a] - turns[1][b]),
        )

    alike = ((a, b) for a, b in itertools.product(old, new) if a.shape == b.shape)
    return _matched((pair for pair in alike if unlikeness(*pair)[0] < 2), unlikeness)


def _paired_points(
    first: Journal, second: Journal, in_step: bool, calls: list[tuple[CallEntry, CallEntry]]
) -> list[tuple[VariablesEntry, VariablesEntry]]:
    """The looks at the variables that came after as many updates, or else those at the end."""
    updates = [journal.count_of("graph", "gradient") for journal in (first, second)]
    are_whole = first.is_whole and second.is_whole
    others = {point.after: point for point in second.variables}
    pairs = [(point, others[point.after]) for point in first.variables if point.after in others]
    are_alike = (
        updates[0] == updates[1] if are_whole else calls or not (first.calls or second.calls)
    )
    if in_step and are_alike:
        return pairs
    pairs = [pair for pair in pairs if not pair[0].after]
    if are_whole and first.variables and second.variables:
        old, new = first.variables[-1], second.variables[-1]
        if old.after >= updates[0] and new.after >= updates[1]:  # they were alive until the end
            pairs.append((old, new))
    return pairs


def _renamed(
    before: VariablesEntry, now: VariablesEntry, counterparts: Mapping[VariableKey, VariableKey]
) -> tuple[VariablesEntry, VariablesEntry]:
    old, new = by_variable(before), by_variable(now)
    shared = [key for key in old if counterparts.get(key) in new]
    return (
        VariablesEntry(after=before.after, values=[(key.name, old[key]) for key in shared]),
        VariablesEntry(after=before.after, values=[(k.name, new[counterparts[k]]) for k in shared]),
    )
