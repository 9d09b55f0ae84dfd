"""Lines up the journals of two runs, call by call, and says where they differ."""

import functools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from loopbench import comparing
from loopbench.protocol.evidence import ArrayForm, ArrayName, ArraySummary, Gap, Message, NamedGap
from loopbench.protocol.journal import CallEntry, Journal, VariablesEntry
from loopbench.protocol.levers import Tolerance
from loopbench.protocol.loop_graph import Source


class VariableKey(NamedTuple):
    name: str
    shape: tuple[int, ...]
    place: int  # how many came before it with that name and shape


class VariableState(Message):
    """Which variable differs, and what had become of it in the first run."""

    place: int  # in the order in which they were first noted
    after: int  # so many calls
    state: Literal["start", "unchanged", "changed"]
    is_float: bool


class Difference(Message):
    """What the second run did otherwise than the first, in a call or by the end of it."""

    call: int  # its number in both journals
    source: Source | None  # the line that made it in the first
    how: Literal["result", "input", "error", "other_call", "more_calls", "fewer_calls"]
    gap: NamedGap | None = None
    raised: tuple[str | None, str | None] = (None, None)  # in the first run, and in the second
    argument: int | None = None  # its place among the call's inputs
    variable: VariableState | None = None

    @property
    def is_tolerated(self) -> bool:
        return bool(self.gap and self.gap.tolerated)

    @property
    def excess(self) -> float:
        """How many tolerances apart the two are."""
        if self.gap and self.gap.excess is not None:
            return self.gap.excess
        return 0.0 if self.is_tolerated else math.inf


def differences(
    first: Journal, second: Journal, tolerance: Tolerance, same_text: bool = False
) -> list[Difference]:
    """In the order of the calls, with those that the tolerance allows.

    Runs of the `same_text` must make each call on the same line. If both come to their end, their
    last variables are compared even where their calls no longer line up.
    """
    of_calls = list(_of_calls(first, second, tolerance, same_text))
    aligned = next((d.call for d in of_calls if d.how.endswith(("call", "calls"))), math.inf)
    points = {point.after: point for point in second.variables if point.after <= aligned}
    if same_text and first.variables and second.variables and not (first.stopped or second.stopped):
        points[first.variables[-1].after] = second.variables[-1]
    of_variables = _of_variables(first, points, tolerance)
    return sorted([*of_calls, *of_variables], key=lambda difference: difference.call)


def _source(journal: Journal, call: CallEntry) -> Source | None:
    return journal.source_of(journal.activities[call.activity].stack)


def _of_calls(
    first: Journal, second: Journal, tolerance: Tolerance, same_text: bool
) -> Iterator[Difference]:
    sizes = _usual_sizes(first)
    for before, now in zip(first.calls, second.calls, strict=False):
        differs = functools.partial(Difference, call=before.number, source=_source(first, before))
        is_moved = same_text and _source(first, before) != _source(second, now)
        if (
            is_moved
            or first.activities[before.activity].kind != second.activities[now.activity].kind
        ):
            yield differs(how="other_call")
            return
        for place, pair in enumerate(zip(now.inputs, before.inputs, strict=False)):
            if not _is_identical(*pair):
                yield differs(how="input", argument=place)
        if before.raised != now.raised:
            yield differs(how="error", raised=(before.raised, now.raised))
            continue
        for gap in output_gaps(now.outputs, before.outputs, tolerance, sizes.get(before.activity)):
            yield differs(how="result", gap=gap)
    if len(second.calls) > len(first.calls):
        yield Difference(call=len(first.calls), source=None, how="more_calls")
    elif len(second.calls) < len(first.calls):
        unmade = first.calls[len(second.calls)]
        yield Difference(call=unmade.number, source=_source(first, unmade), how="fewer_calls")


def output_gaps(
    now: Sequence[ArraySummary],
    before: Sequence[ArraySummary],
    tolerance: Tolerance,
    usual_sizes: Mapping[int, float] | None = None,
) -> Iterator[NamedGap]:
    """How the outputs of two calls differ. `usual_sizes` are by an output's place."""
    count = max(len(before), len(now))
    for place in range(count):
        if place >= min(len(before), len(now)):
            gap: Gap | None = Gap(kind="missing" if place < len(before) else "new")
        else:
            usual = (usual_sizes or {}).get(place, 0.0)
            gap = _output_gap(now[place], before[place], usual, tolerance)
        if gap:
            yield NamedGap(array=ArrayName(output=place + 1 if count > 1 else None), **dict(gap))


def _usual_sizes(journal: Journal) -> dict[int, dict[int, float]]:
    """Of each activity's outputs. One that comes near zero in some call keeps their rounding."""
    sizes: dict[int, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for call in journal.calls[:: len(journal.calls) // 500 | 1]:
        for place, output in enumerate(call.outputs):
            if output.sketch:
                sizes[call.activity][place].append(comparing.usual_size(np.array(output.sketch)))
    return {
        activity: {place: statistics.median(found) for place, found in outputs.items()}
        for activity, outputs in sizes.items()
    }


def _plain_gap(now: ArraySummary, before: ArraySummary) -> Gap | None:
    """What no tolerance allows. Takes two that are not identical."""
    forms = (ArrayForm(dtype=array.dtype, shape=array.shape) for array in (now, before))
    if gap := comparing.gap_in_form(*forms):
        return gap
    if now.sketch is None or before.sketch is None:
        return Gap(kind="content")
    return Gap(kind="not_finite") if now.not_finite != before.not_finite else None


def _is_identical(now: ArraySummary, before: ArraySummary) -> bool:
    return (now.digest, now.shape, now.dtype) == (before.digest, before.shape, before.dtype)


def _output_gap(
    now: ArraySummary, before: ArraySummary, usual: float, tolerance: Tolerance
) -> Gap | None:
    if _is_identical(now, before):
        return None
    if gap := _plain_gap(now, before):
        return gap
    earlier, rtol = np.array(before.sketch), comparing.rtol_for(before.dtype, tolerance)
    atol = tolerance.atol
    if atol is None:
        atol = rtol * max(usual, comparing.usual_size(earlier))
    gap = comparing.gap_between(np.array(now.sketch), earlier, Tolerance(rtol=rtol, atol=atol))
    return gap or Gap(tolerated=True, largest=0.0, beside=0.0)


def by_variable(point: VariablesEntry) -> dict[VariableKey, ArraySummary]:
    counts, found = Counter[tuple[str, tuple[int, ...]]](), {}
    for name, value in point.values:
        found[VariableKey(name, value.shape, counts[name, value.shape])] = value
        counts[name, value.shape] += 1
    return found


def _of_variables(
    first: Journal, points: Mapping[int, VariablesEntry], tolerance: Tolerance
) -> Iterator[Difference]:
    """`points` are the second run's, each by the first's that it is held against."""
    others = {after: by_variable(point) for after, point in points.items()}
    digests: dict[VariableKey, str | None] = {}  # as they were first noted
    starts: dict[VariableKey, np.ndarray] = {}
    for point in first.variables:
        before, now = by_variable(point), others.get(point.after, {})
        sketches = {key: np.array(value.sketch) for key, value in before.items() if value.sketch}
        moved = comparing.weights_update((sketches[k], starts[k]) for k in sketches.keys() & starts)
        last = first.calls[max(0, min(point.after, len(first.calls)) - 1)] if first.calls else None
        new = {key: value.digest for key, value in before.items() if key not in digests}
        digests |= new
        for place, key in enumerate(digests):
            if not (key in before and key in now) or _is_identical(now[key], before[key]):
                continue
            name = ArrayName(variable=key.name)
            if plain := _plain_gap(now[key], before[key]):
                gap: NamedGap | None = NamedGap(array=name, **dict(plain))
            else:
                values = (np.array(now[key].sketch), sketches[key], starts.get(key))
                gap = comparing.variable_gap(name, before[key].dtype, values, tolerance, moved)
            is_changed = before[key].digest != digests[key]
            state = VariableState(
                place=place,
                after=point.after,
                state="start" if key in new else "changed" if is_changed else "unchanged",
                is_float=comparing.is_float(before[key].dtype),
            )
            if gap:
                call, source = max(0, point.after - 1), _source(first, last) if last else None
                yield Difference(call=call, source=source, how="result", gap=gap, variable=state)
        starts = sketches | starts


def changes_variables(journal: Journal) -> bool:
    """Whether the run changed an array of floats that it keeps in a variable, as training does."""
    digests = defaultdict(set)
    for point in journal.variables:
        for key, value in by_variable(point).items():
            if value.sketch and len(value.sketch) > 1:
                digests[key].add(value.digest)
    return any(len(seen) > 1 for seen in digests.values())
