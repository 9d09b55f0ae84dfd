"""Small summaries of what the graph calls took and gave, and of the variables at a few points.

Which ones are kept depends only on their number, so those of two runs line up.
"""

import contextlib
import math
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tensorflow as tf

from loopbench.comparing import as_numbers, digest, is_numeric
from loopbench.protocol.journal import ArraySummary, CallEntry, VariablesEntry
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
_MOST_VARIABLES = 256
_MOST_OF_A_VARIABLE = 1 << 20
_VARIABLES_AFTER = frozenset((0, 2, 16, 256, 4096, 65536))


class _Held(NamedTuple):
    shape: tuple[int, ...]
    elements: np.ndarray


@dataclass
class _Entry:
    number: int
    site: Site
    inputs: list[_Held]
    outputs: list[_Held] = field(default_factory=list)
    raised: str | None = None


class Summaries:
    def __init__(self, keeper: JournalKeeper) -> None:
        self._keeper = keeper
        self._calls = self._updates = self._failures = 0
        self._entries: list[_Entry] = []
        self._variables: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._points: list[VariablesEntry] = []

    def on_variable(self, variable: Any) -> None:
        if len(self._variables) < _MOST_VARIABLES:
            self._variables[id(variable)] = variable

    def before_update(self, session: Any = None) -> None:
        """Comes before each graph call and eager gradient."""
        if self._updates in _VARIABLES_AFTER:
            with self._keeper.noting():
                self._note_variables(session)
        self._updates += 1

    def begin_call(self, site: Site, call: "JournalledCall") -> _Entry | None:
        number = self._calls
        self._calls += 1
        if number >= _FIRST_CALLS and number % (1 << number.bit_length() - _KEPT_BITS):
            return None
        self._entries.append(entry := _Entry(number, site, _held(call.inputs)))
        return entry

    def end_call(self, entry: _Entry, outputs: Any) -> None:
        entry.outputs = _held(outputs or ())

    def fail_call(
        self, entry: _Entry | None, site: Site, call: "JournalledCall", error: Exception
    ) -> None:
        if not entry and self._failures < _MOST_FAILURES:
            self._failures += 1
            self._entries.append(entry := _Entry(self._calls - 1, site, _held(call.inputs)))
        if entry:
            entry.raised = type(error).__name__

    def _note_variables(self, session: Any) -> None:
        with contextlib.suppress(tf.errors.OpError), off_the_tape():
            values = [
                (name, _summary(held))
                for name, value in self._read_variables(session)
                for held in _held([value], _MOST_OF_A_VARIABLE)
            ]
            if values:
                self._points.append(VariablesEntry(after=self._updates, values=values))

    def _read_variables(self, session: Any) -> Iterable[tuple[str, Any]]:
        if session is None:
            eager = tf.executing_eagerly()
            live = (v for v in list(self._variables.values()) if eager and not _in_graph(v))
            return ((variable.name, variable.value()) for variable in live)
        if not self._updates:  # the first run is the one that gives them values
            return ()
        listed = session.graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
        known = [variable for variable in listed if isinstance(variable, tf.Variable)]
        known = known[:_MOST_VARIABLES]
        return zip((v.name for v in known), session.run(known) if known else (), strict=True)

    def written_up(self, sites: Sequence[Site]) -> tuple[list[CallEntry], list[VariablesEntry]]:
        """The calls of these sites, and the variables with their last values."""
        with self._keeper.noting():
            self._note_variables(None)
        places = {site: place for place, site in enumerate(sites)}
        calls = [
            CallEntry(
                number=entry.number,
                activity=places[entry.site],
                inputs=list(map(_summary, entry.inputs)),
                outputs=list(map(_summary, entry.outputs)),
                raised=entry.raised,
            )
            for entry in list(self._entries)
            if entry.site in places
        ]
        return calls, self._points


def _in_graph(variable: Any) -> bool:
    return tf.is_symbolic_tensor(variable.handle)


def _held(values: Iterable[Any], most: int = _MOST_ELEMENTS) -> list[_Held]:
    """Copies of evenly spaced elements, since the program may write to an array later."""
    held = []
    for value in values:
        if (array := array_behind(value)) is not None:
            held.append(_Held(array.shape, array.flat[:: array.size // (most + 1) + 1]))
            if len(held) == _MOST_ARRAYS:
                break
    return held


def _summary(held: _Held) -> ArraySummary:
    elements, mean, largest = held.elements, None, None
    if is_numeric(elements):
        numbers = as_numbers(elements)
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
    )
