"""Where two free runs of a script part, and whether that reaches a result.

A result is an output that the script uses, a variable of floats that it changes, an error, a
line that it prints or a file that it writes. Anything else may differ without harm, as the input
of a warm-up does. If a script has no result that can be seen, every difference counts.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, WithJsonSchema, computed_field

from loopbench.journal.lining_up import Difference, differences
from loopbench.journal.step_times import Rerecord
from loopbench.protocol.evidence import ArraySummary, Gap
from loopbench.protocol.free_runs import Printed
from loopbench.protocol.journal import Journal
from loopbench.protocol.levers import Tolerance
from loopbench.protocol.loop_graph import Source

What = Literal[
    "weight", "variable", "input", "element", "output", "error", "calls", "printed", "file"
]
PatternOf = Callable[[Source], re.Pattern[str] | None]
_Scalar = Annotated[float, WithJsonSchema({"type": ["number", "null"]})]  # JSON has no nan
_SHOWS_ITS_OUTPUT = re.compile(r"\.(fit|evaluate)\(")
_EXTENSION = re.compile(r"\.[a-z]+\d?$")
# Where things come between one whole number of calls and the next
_PRINT, _INPUT, _OUTPUT = 0.1, 0.2, 0.9


@dataclass(frozen=True)
class FirstDifference:
    what: What
    """What differs: a `weight` or another `variable`, a call's `input`, `output` or `error`, a
    dataset's `element`, which `calls` are made, what is `printed`, or a written `file`."""
    moment: Annotated[float, Field(exclude=True)]  # how many calls had been made
    source: Source | None
    """The line of the call, or of the print."""
    call: str = ""
    """The name of the call's graph."""
    number: int | None = None
    """Which of that line's calls or prints it is, from 1."""
    name: str | None = None
    """The name of the argument, the variable or the file."""
    values: tuple[_Scalar, _Scalar] | tuple[str, str] | None = None
    """The two values of a scalar, or the two printed lines."""
    size: float | None = None
    """About how far apart two arrays of floats are."""
    beside: float | None = None
    """About how large their elements are."""
    rounding_only: bool = False
    """Whether they differ only by rounding."""

    @computed_field
    @property
    def line(self) -> int | None:
        """The number of the line of `source`."""
        return self.source.line if self.source else None

    @property
    def is_rounded_inside(self) -> bool:
        """Whether a call computed it from equal inputs, and only rounded otherwise."""
        return self.rounding_only and self.what in ("output", "variable")

    @property
    def may_be_harmless(self) -> bool:
        """What is printed or written could be a process id or the use of memory."""
        return self.what in ("printed", "file")

    @property
    def place(self) -> Hashable:
        """Equal for a difference in the same thing, at whichever call."""
        if self.what == "file":  # the rest of its name may be new in each run
            return self.what, tuple(_EXTENSION.findall(self.name or ""))
        is_kept = self.what in ("weight", "variable")
        return self.what, self.name, None if is_kept else (str(self.source), self.call)


@dataclass(frozen=True)
class Parting:
    first: FirstDifference | None = None  # of those that could lead to a result
    results: frozenset[Hashable] = frozenset()  # the places of those that differ
    last: FirstDifference | None = None  # of the results that have a size
    stray: FirstDifference | None = None  # the first, even if it leads nowhere
    places: frozenset[Hashable] = frozenset()  # of all that differs
    put_out: tuple[FirstDifference, ...] = ()  # the first of each line that prints, and each file

    @property
    def may_be_harmless(self) -> bool:
        """No result differs but what is printed or written."""
        return bool(self.results) and self.results == {found.place for found in self.put_out}


class _Found(NamedTuple):
    difference: FirstDifference
    is_result: bool
    may_matter: bool = True


def parting(
    first: Rerecord,
    second: Rerecord,
    as_written: Callable[[Source], Source | None],
    pattern_of: PatternOf,
) -> Parting:
    """`as_written` gives the line that an edited one came from. `pattern_of` takes such a line,
    and gives a pattern with a group for each value that it prints besides times."""

    def placed(found: _Found) -> _Found:
        source = found.difference.source
        return found._replace(
            difference=replace(found.difference, source=source and as_written(source))
        )

    lines = _in_prints(first, second, lambda line: pattern_of(as_written(line) or line))
    put_out = [*map(placed, lines), *_in_files(first, second)]
    found = [
        *map(placed, _InJournals(first, second).found()),
        *put_out,
        *map(placed, _in_endings(first, second)),
    ]
    found.sort(key=lambda one: one.difference.moment)
    if any(one.is_result for one in put_out):  # later outputs could not be lined up
        found = [_Found(f.difference, True) if f.difference.what == "calls" else f for f in found]
    shows_nothing = not _has_results(first)
    results = [one.difference for one in found if one.is_result or shows_nothing]
    leading = [one.difference for one in found if one.may_matter or shows_nothing]
    leading.sort(key=lambda difference: difference.may_be_harmless)
    return Parting(
        first=leading[0] if results else None,
        results=frozenset(difference.place for difference in results),
        last=next((difference for difference in results[::-1] if difference.size), None),
        places=frozenset(one.difference.place for one in found),
        stray=found[0].difference if found else None,
        put_out=tuple(
            sorted((p.difference for p in put_out if p.is_result), key=lambda d: d.moment)
        ),
    )


def _has_results(run: Rerecord) -> bool:
    """If it has none that can be seen, it may write them to a file, so any difference counts."""
    journal = run.journal
    used = {place for place in range(len(journal.activities)) if _is_used(journal, place)}
    prints_numbers = any(re.search(r"\d", printed.text) for printed in run.reran.free.printed)
    return prints_numbers or any(call.outputs and call.activity in used for call in journal.calls)


def _is_used(journal: Journal, place: int) -> bool:
    activity = journal.activities[place]
    for frame in journal.frames_of(activity.stack)[::-1]:
        if frame.fate != "returned":
            is_used = frame.fate == "used" or _SHOWS_ITS_OUTPUT.search(frame.expression)
            return bool(is_used) and activity.kind != "input"
    return activity.kind != "input"


class _InJournals:
    def __init__(self, first: Rerecord, second: Rerecord) -> None:
        self._first, self._second = first.journal, second.journal
        self._all = differences(self._first, self._second, Tolerance(), same_text=True)
        if first.reran.was_idle or second.reran.was_idle:
            self._all = [d for d in self._all if d.how not in ("more_calls", "fewer_calls")]
        self._numbers, counts = [], defaultdict[int, int](int)
        for call in self._first.calls:
            counts[call.activity] += 1
            self._numbers.append(counts[call.activity])

    def found(self) -> Iterator[_Found]:
        """Only the first and the last of each place, since a long run has thousands."""
        journal = self._first
        states = [d.variable for d in self._all if d.variable]
        trained = [state for state in states if state.state == "changed" and state.is_float]
        # One that agrees in the end was overwritten, as by weights that are loaded.
        end = journal.variables[-1].after if journal.variables else 0
        lasting = {state.place for state in states if state.after == end} or {
            state.place for state in trained
        }
        trainers = {
            journal.calls[state.after - 1].activity
            for state in trained
            if 0 < state.after <= len(journal.calls)
        }
        firsts: dict[Hashable, Difference] = {}
        lasts: dict[Hashable, Difference] = {}
        for d in self._all:
            activity = journal.calls[d.call].activity if d.call < len(journal.calls) else None
            key = (
                (d.variable.place, d.variable.state)
                if d.variable
                else (activity, d.how, d.argument)
            )
            firsts.setdefault(key, d)
            lasts[key] = d
        for d in (*firsts.values(), *lasts.values()):
            if state := d.variable:
                is_result = state.state == "changed" and state.is_float
                yield _Found(self._of_variable(d), is_result, is_result or state.place in lasting)
            elif d.how in ("other_call", "more_calls", "fewer_calls"):
                yield _Found(self._of_other_calls(d.call), False)
            else:
                place = journal.calls[d.call].activity
                is_used, is_read = (
                    _is_used(journal, place),
                    journal.activities[place].kind == "input",
                )
                is_result = d.how == "error" or (d.how == "result" and is_used)
                may_matter = is_result or is_used or is_read or place in trainers
                yield _Found(self._of_call(d), is_result, may_matter)

    def _at_call(self, what: What, number: int, moment: float) -> FirstDifference:
        if number >= len(self._first.calls):
            return FirstDifference(what, moment, None)
        activity = self._first.activities[self._first.calls[number].activity]
        source = self._first.source_of(activity.stack)
        return FirstDifference(what, moment, source, activity.name, self._numbers[number])

    def _of_variable(self, d: Difference) -> FirstDifference:
        assert d.variable and d.gap
        what: What = "variable" if d.variable.state == "changed" else "weight"
        found = self._at_call(what, d.call, d.variable.after)
        return _sized(replace(found, name=(d.gap.array.variable or "").removesuffix(":0")), d.gap)

    def _of_other_calls(self, number: int) -> FirstDifference:
        """If one run repeats the call before, as a loop by the clock does, that one is named."""

        def repeats(journal: Journal) -> bool:
            return len({call.activity for call in journal.calls[number - 1 : number + 1]}) == 1

        is_repeat = number and (repeats(self._first) or repeats(self._second))
        return self._at_call("calls", number - bool(is_repeat), number + _INPUT)

    def _of_call(self, d: Difference) -> FirstDifference:
        calls = self._first.calls[d.call], self._second.calls[d.call]
        if d.argument is not None:
            arrays = [call.inputs[d.argument] for call in calls]
            found = self._at_call("input", d.call, d.call + _INPUT)
            return replace(found, name=arrays[0].name, values=_scalars(arrays))
        if not d.gap:
            return self._at_call("error", d.call, d.call + _OUTPUT)
        is_read = self._first.activities[calls[0].activity].kind == "input"
        found = self._at_call("element" if is_read else "output", d.call, d.call + _OUTPUT)
        place = (d.gap.array.output or 1) - 1
        arrays = [array for call in calls for array in call.outputs[place : place + 1]]
        return _sized(replace(found, values=_scalars(arrays)), d.gap)


def _scalars(arrays: list[ArraySummary]) -> tuple[float, float] | None:
    means = [array.mean for array in arrays if math.prod(array.shape) == 1]
    match means:
        case [float(first), float(second)] if first != second:
            return first, second
    return None


def _sized(found: FirstDifference, gap: Gap) -> FirstDifference:
    return replace(found, size=gap.largest or None, beside=gap.beside, rounding_only=gap.tolerated)


def _in_prints(first: Rerecord, second: Rerecord, pattern_of: PatternOf) -> Iterator[_Found]:
    """The first of each line. How often one prints is no result, as a log may go by the clock."""
    ours, theirs = (_by_line(run) for run in (first, second))
    is_cut = first.reran.was_idle or second.reran.was_idle
    for source in ours | theirs:
        pattern = pattern_of(source)
        for number, (one, other) in enumerate(zip(ours[source], theirs[source], strict=False), 1):
            if one.count == other.count and not _say_the_same(one, other, pattern):
                found = FirstDifference("printed", one.after + _PRINT, source, number=number)
                values = (one.text, other.text) if one.text != other.text else None
                yield _Found(replace(found, values=values), True)
                break
        else:
            counts = {sum(printed.count for printed in run[source]) for run in (ours, theirs)}
            if len(counts) > 1 and not is_cut:
                last = [*ours[source], *theirs[source]][-1]
                yield _Found(FirstDifference("printed", last.after + _PRINT, source), False, False)


def _by_line(run: Rerecord) -> defaultdict[Source, list[Printed]]:
    found = defaultdict(list)
    for printed in run.reran.free.printed:
        found[printed.source].append(printed)
    return found


def _say_the_same(one: Printed, other: Printed, pattern: re.Pattern[str] | None) -> bool:
    if one.digest == other.digest or not pattern:
        return one.digest == other.digest
    first, second = (pattern.fullmatch(printed.text) for printed in (one, other))
    return bool(first and second and first.groups() == second.groups())


def _in_files(first: Rerecord, second: Rerecord) -> Iterator[_Found]:
    """Files go by their content, since their names may hold the time."""
    if "stopped" in (first.reran.ended, second.reran.ended):
        return
    moment = len(first.journal.calls) + _OUTPUT
    for ours, theirs in ((first, second), (second, first)):
        unmatched = Counter(file.digest for file in ours.reran.free.written)
        unmatched -= Counter(file.digest for file in theirs.reran.free.written)
        for file in (file for file in ours.reran.free.written if file.digest in unmatched):
            yield _Found(FirstDifference("file", moment, None, name=file.name), True)


def _in_endings(first: Rerecord, second: Rerecord) -> Iterator[_Found]:
    errors = first.reran.error or "", second.reran.error or ""
    if first.reran.error_class != second.reran.error_class:
        moment = min(len(first.journal.calls), len(second.journal.calls)) + _OUTPUT
        yield _Found(FirstDifference("error", moment, None, values=errors), True)
