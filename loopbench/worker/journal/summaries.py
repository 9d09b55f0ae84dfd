"""Small summaries of what the graph calls took and gave, and of the variables at a few points.

Which ones are kept depends only on their number, so those of two runs line up.
"""

import contextlib
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tensorflow as tf

from loopbench.comparing import (
    as_numbers,
    blurred_sketch_of,
    digest,
    is_float,
    is_numeric,
    sketch_of,
)
from loopbench.protocol.evidence import ArraySummary
from loopbench.protocol.journal import CallEntry, VariablesEntry
from loopbench.worker.journal.keeping import JournalKeeper
from loopbench.worker.journal.ledger import Site
from loopbench.worker.tf_private.eager import array_behind, off_the_tape

if TYPE_CHECKING:
    from loopbench.worker.journal.hooks import JournalledCall

_FIRST_CALLS = 256  # are all kept
_KEPT_BITS = 4  # of a later call's number, so 8 are kept each time that the count doubles
_MOST_FAILURES = 32
_MOST_ARRAYS = 16  # of a call's inputs, and of its outputs
_MOST_ELEMENTS = 1024  # of such an array. They are held until the end, when time is not short.
_FIRST_IN_FULL = 8  # of a place's calls; then one at each power of two. See `_is_in_full`.
_MOST_VARIABLES = _MOST_OUTPUTS_IN_FULL = 256
_MOST_IN_FULL = 1 << 20  # elements of such an output, or of a variable
_VARIABLES_AFTER = frozenset((0, 2, 16, 256, 4096, 65536))

Sketch = Callable[[np.ndarray], tuple[tuple[float, ...], str | None]]


class _Held(NamedTuple):
    shape: tuple[int, ...]
    elements: np.ndarray


@dataclass
class _Entry:
    number: int
    site: Site
    ordinal: int
    inputs: list[_Held]
    outputs: Sequence[_Held | ArraySummary] = field(default_factory=list)
    raised: str | None = None


class Variables:
    """The program's variables, in the order in which they were made."""

    def __init__(self, most: int = _MOST_VARIABLES) -> None:
        self._most = most
        self._alive: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def add(self, variable: Any) -> None:
        if len(self._alive) < self._most:
            self._alive[id(variable)] = variable

    def read(self, session: Any) -> list[tuple[Any, Any]]:
        """Each with its value: the eager ones, or a Session's. None until all have values."""
        with contextlib.suppress(tf.errors.OpError), off_the_tape():
            if session is None:
                eager = tf.executing_eagerly()
                live = (v for v in list(self._alive.values()) if eager and not _in_graph(v))
                return [(variable, variable.value()) for variable in live]
            listed = session.graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
            known = [variable for variable in listed if isinstance(variable, tf.Variable)]
            known = known[: self._most]
            return list(zip(known, session.run(known) if known else (), strict=True))
        return []

    def noted(self, after: int, session: Any, whole: bool = False) -> list[VariablesEntry]:
        """A verdict on two runs needs them `whole`, so that a change to any element shows."""
        arrays = ((variable, array_behind(value)) for variable, value in self.read(session))
        summary = whole_summary if whole else _thinned_summary
        values = [(variable.name, summary(x)) for variable, x in arrays if x is not None]
        return [VariablesEntry(after=after, values=values)] if values else []


class Summaries:
    def __init__(self, keeper: JournalKeeper) -> None:
        self._keeper = keeper
        self._calls = self._updates = self._failures = 0
        self._entries: list[_Entry] = []
        self.variables = Variables()
        self._points: list[VariablesEntry] = []

    def before_update(self, session: Any = None) -> None:
        """Comes before each graph call and eager gradient."""
        # A Session's first run is the one that gives the variables their values.
        if self._updates in _VARIABLES_AFTER and (self._updates or session is None):
            with self._keeper.noting():
                self._points += self.variables.noted(self._updates, session)
        self._updates += 1

    def begin_call(self, site: Site, call: "JournalledCall") -> _Entry | None:
        number = self._calls
        self._calls += 1
        is_sampled = number < _FIRST_CALLS or not number % (1 << number.bit_length() - _KEPT_BITS)
        if not (is_sampled or _is_in_full(int(site.count))):
            return None
        self._entries.append(entry := _Entry(number, site, int(site.count), _held(call.inputs)))
        return entry

    def end_call(self, entry: _Entry, outputs: Sequence[Any]) -> None:
        if not _is_in_full(entry.ordinal):
            entry.outputs = _held(outputs)
            return
        with self._keeper.noting():
            arrays = map(array_behind, outputs[:_MOST_OUTPUTS_IN_FULL])
            entry.outputs = [_thinned_summary(array) for array in arrays if array is not None]

    def fail_call(
        self, entry: _Entry | None, site: Site, call: "JournalledCall", error: Exception
    ) -> None:
        if not entry and self._failures < _MOST_FAILURES:
            self._failures += 1
            entry = _Entry(self._calls - 1, site, int(site.count), _held(call.inputs))
            self._entries.append(entry)
        if entry:
            entry.raised = type(error).__name__

    def written_up(self, sites: Sequence[Site]) -> tuple[list[CallEntry], list[VariablesEntry]]:
        """The calls of these sites, and the variables with their last values."""
        with self._keeper.noting():
            self._points += self.variables.noted(self._updates, None)
        places = {site: place for place, site in enumerate(sites)}
        calls = [
            CallEntry(
                number=entry.number,
                activity=places[entry.site],
                inputs=list(map(_summary, entry.inputs)),
                outputs=[
                    _summary(output, blurred_sketch_of) if isinstance(output, _Held) else output
                    for output in entry.outputs
                ],
                raised=entry.raised,
                ordinal=entry.ordinal,
            )
            for entry in list(self._entries)
            if entry.site in places
        ]
        return calls, self._points


def assign(variable: Any, value: Any, session: Any) -> None:
    """It adds no op to a Session's graph."""
    if session:
        session.run(variable.initializer, {variable.initializer.inputs[1]: value})
    else:
        variable.assign(value)


def _is_in_full(ordinal: int) -> bool:
    """These calls are always kept, and their outputs summarised at once. They are counted for each
    place, so that a call which comes once, after a long training, is among them."""
    return ordinal < _FIRST_IN_FULL or ordinal.bit_count() == 1


def _in_graph(variable: Any) -> bool:
    return tf.is_symbolic_tensor(variable.handle)


def _held(values: Iterable[Any], most: int = _MOST_ELEMENTS) -> list[_Held]:
    """Copies of evenly spaced elements, since the program may write to an array later."""
    held = []
    for value in values:
        if (array := array_behind(value)) is not None:
            held.append(_Held(array.shape, array.flat[:: _stride(array.size, most)]))
            if len(held) == _MOST_ARRAYS:
                break
    return held


def _stride(size: int, most: int) -> int:
    """One that shares a factor with the length of a row would meet only some of the columns."""
    strides = itertools.count(size // (most + 1) + 1)
    return next(stride for stride in strides if math.gcd(stride, size) == 1)


def whole_summary(array: np.ndarray, sketched: bool = True) -> ArraySummary:
    return _summary(_Held(array.shape, np.ravel(array)), sketch_of if sketched else None)


def _thinned_summary(array: np.ndarray) -> ArraySummary:
    return _summary(_held([array], _MOST_IN_FULL)[0], blurred_sketch_of)


def _summary(held: _Held, sketch: Sketch | None = None) -> ArraySummary:
    elements, mean, largest = held.elements, None, None
    sums, not_finite = (
        sketch(elements) if sketch and is_float(elements.dtype.name) else (None, None)
    )
    if is_numeric(elements):
        # These two are only a rough guide, and would take several copies of a large array.
        numbers = as_numbers(elements[:: elements.size // (_MOST_IN_FULL + 1) + 1])
        numbers = np.abs(numbers) if numbers.dtype.kind == "c" else numbers
        if len(finite := numbers[np.isfinite(numbers)].astype(np.float64)):
            mean, largest = float((finite / len(finite)).sum()), float(np.abs(finite).max())
    return ArraySummary(
        dtype=elements.dtype.name,
        shape=held.shape,
        digest=digest(elements),
        mean=mean,
        largest=largest,
        thinned=elements.size < math.prod(held.shape),
        sketch=sums,
        not_finite=not_finite,
    )
