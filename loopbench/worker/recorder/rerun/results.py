"""Notes what each call of a rerun gave, and the variables at some points."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.comparing import epsilon_of, is_float
from loopbench.protocol.evidence import ArraySummary
from loopbench.protocol.journal import VariablesEntry
from loopbench.protocol.reruns import Rerun
from loopbench.thresholds import NUDGE_ULPS
from loopbench.worker.journal.summaries import Variables, assign, whole_summary
from loopbench.worker.tf_private.eager import array_behind

_MOST_INPUTS, _MOST_OUTPUTS = 32, 256  # of one call
_MOST_POINTS, _MOST_VARIABLES = 40, 4096


class ResultLog:
    def __init__(self, rerun: Rerun, steadied: Callable[[str], str] | None) -> None:
        """`steadied` takes out of a text what differs in any two runs."""
        self._rerun, self._steadied, self.variables = rerun, steadied, Variables(_MOST_VARIABLES)
        self.inputs: dict[int, list[ArraySummary]] = {}  # these two are by the call's number
        self.outputs: dict[int, list[ArraySummary]] = {}
        self._latest: dict[Hashable, list[tuple[Any, ArraySummary]]] = {}
        self.arrays = 0
        self._points: dict[int, list[VariablesEntry]] = {}
        self._signs = np.random.default_rng(0)

    @property
    def points(self) -> list[VariablesEntry]:
        return [entry for entries in self._points.values() for entry in entries]

    def before_call(self, number: int, is_due: bool) -> None:
        stretch = self._rerun.stretch
        is_late = bool(stretch and number in stretch.late_points)
        if is_late or (number not in self._points and self._is_point(number, is_due)):
            self.note_variables(number, None, is_late=True)

    def note_inputs(
        self, number: int, site: Hashable, arguments: Sequence[tuple[str | None, Any]]
    ) -> None:
        """A tensor that the place's last call also took is not read again."""
        known = {id(x): summary for x, summary in self._latest.get(site, ())}
        noted: list[tuple[Any, ArraySummary]] = []
        for name, value in arguments:
            array = (
                np.asarray(value) if isinstance(value, int | float | str) else array_behind(value)
            )
            if array is not None and len(noted) < _MOST_INPUTS:
                summary = known.get(id(value)) or self._summary(array, sketched=False)
                noted.append((value, summary.model_copy(update={"name": name})))
        self._latest[site] = [pair for pair in noted if isinstance(pair[0], tf.Tensor)]
        self.inputs[number] = [summary for _, summary in noted]
        self.arrays += len(noted)

    def _summary(self, array: np.ndarray, sketched: bool = True) -> ArraySummary:
        if self._steadied and array.dtype.kind in "OSU":
            array = np.array(self._steadied(repr(array.tolist())), object)
        return whole_summary(array, sketched)

    def after_call(self, number: int, outputs: Any, session: Any, is_due: bool) -> None:
        if self._rerun.timed_only:
            return
        arrays = itertools.islice(arrays_in(outputs), _MOST_OUTPUTS)
        self.outputs[number] = list(map(self._summary, arrays))
        self.arrays += len(self.outputs[number])
        if self._is_point(number + 1, is_due):
            self.note_variables(number + 1, session)
        if self._nudges(number):
            self._nudge_variables(session)

    def _is_point(self, after: int, is_due: bool) -> bool:
        if stretch := self._rerun.stretch:
            return after in stretch.points
        return is_due and len(self._points) < _MOST_POINTS

    def note_variables(self, after: int, session: Any, is_late: bool = False) -> None:
        if not self._rerun.timed_only and (
            found := self.variables.noted(after, session, whole=True)
        ):
            self._points[after] = [p.model_copy(update={"is_late": is_late}) for p in found]

    # Nudging changes numbers in their last digits, as other rounding would.

    def _nudges(self, number: int) -> bool:
        stretch = self._rerun.stretch
        is_due = stretch and number >= (stretch.first_step or 0) and number + 1 in stretch.points
        return bool(self._rerun.nudged and is_due)

    def passed_on(self, number: int, result: Any) -> Any:
        """What the program gets of a call."""
        return tf.nest.map_structure(self._nudged, result) if self._nudges(number) else result

    def _nudge_variables(self, session: Any) -> None:
        for variable, value in self.variables.read(session):
            if (nudged := self._nudged(value)) is not value:
                assign(variable, nudged, session)

    def _nudged(self, value: Any) -> Any:
        """A whole number is left alone: it has no rounding, and may be a count or an index."""
        array = array_behind(value)
        if array is None or not is_float(array.dtype.name) or array.dtype.kind == "c":
            return value
        ulps = self._signs.choice([-NUDGE_ULPS, NUDGE_ULPS], array.shape)
        change = ulps * (array != np.floor(array)) * epsilon_of(array.dtype.name)
        nudged = value * np.asarray(1 + change).astype(array.dtype)
        return np.asarray(nudged) if isinstance(value, np.ndarray) else nudged


def arrays_in(outputs: Any) -> Iterator[np.ndarray]:
    """Watched code may give a number or a variable, of which a tf.function makes a tensor."""
    for part in tf.nest.flatten(outputs):
        if isinstance(part, tf.Variable | bool | int | float):
            part = tf.convert_to_tensor(part)
        is_composite = isinstance(part, tf.RaggedTensor | tf.SparseTensor | tf.IndexedSlices)
        for piece in tf.nest.flatten(part, expand_composites=True) if is_composite else [part]:
            if (array := array_behind(piece)) is not None:
                yield array
