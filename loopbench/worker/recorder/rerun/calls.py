"""Times each call of a rerun, and has its result noted.

A call is a graph call, a read from a dataset, a piece of watched code or, in a free run, an eager
gradient. One that is made inside another, or while a function is traced, is part of that.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.protocol.journal import CallEntry, Event, MarkerKind, TimedKind, VariablesEntry
from loopbench.protocol.reruns import Reran, Rerun
from loopbench.worker.journal.keeping import JournalKeeper
from loopbench.worker.journal.ledger import Ledger, Site
from loopbench.worker.recorder.function_call import FunctionCall
from loopbench.worker.recorder.rerun.results import ResultLog
from loopbench.worker.recorder.rerun.sites import SiteNotes
from loopbench.worker.recorder.rerun.warm_calls import (
    RareCall,
    covered_s,
    has_ended_within,
    outcome_of,
    timing_callbacks,
    values_of,
)
from loopbench.worker.recorder.saving import GraphCall
from loopbench.worker.recorder.session_call import SessionCall
from loopbench.worker.sources import current_stack, source_of
from loopbench.worker.tf_private.eager import shapes_of
from loopbench.worker.tf_private.patch_datasets import intercepting_iterators
from loopbench.worker.tf_private.patch_eager_ops import intercepting_gradients
from loopbench.worker.tf_private.patch_function_calls import intercepting_function_calls
from loopbench.worker.tf_private.patch_session_runs import (
    intercepting_session_closes,
    intercepting_session_runs,
    noting_session_calls,
)
from loopbench.worker.tf_private.patch_tracing import intercepting_traces
from loopbench.worker.tf_private.patch_variables import noting_variables

_MOST_CALLS, _MOST_ARRAYS = 30_000, 60_000  # the first rerun is stopped once its journal has them
_FURTHER_GRAPHS = 5
_CLOSING_S = 0.5
_FEWEST_STEPS = 3  # before it is stopped for time


@dataclass(slots=True)
class _Call:
    number: int
    site: Site
    is_cold: bool
    traced_s: float  # just before it
    event: Event | None = None
    raised: str | None = None
    own_s: float = 0.0  # all that loopbench had taken by its end


class CallLog:
    def __init__(
        self,
        keeper: JournalKeeper,
        rerun: Rerun,
        before_call: Callable[[bool], None],
        steadied: Callable[[str], str] | None = None,
    ) -> None:
        """`before_call` is told whether the stretch is over, and may end the program. `steadied`
        is as a ResultLog has it."""
        self._keeper, self._rerun, self._before_call = keeper, rerun, before_call
        self._results = ResultLog(rerun, steadied)
        self._is_free = rerun.seed is None
        self._thread: int | None = None  # that made the first call
        self.has_threads = False
        self._calls: list[_Call] = []
        self._notes: dict[Site, SiteNotes] = {}
        self._forms: set[Hashable] = set()  # each graph, with the shapes of its inputs
        self._first: _Call | None = None  # the first that may be a step
        self._open: _Call | None = None
        self._session: Any = None  # the latest to have been run, until it is closed
        self._session_call: Callable[[], Any] | None = None  # the `run` that is under way
        self._stuck: RareCall | None = None
        self._is_tracing = self._is_over = False
        self._traced_s = 0.0

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with (
            intercepting_function_calls(lambda *call: self._on_graph(FunctionCall(*call))),
            intercepting_session_runs(lambda *run: self._on_graph(SessionCall(*run))),
            noting_session_calls(self._on_session_call),
            intercepting_session_closes(self._on_close),
            intercepting_iterators(lambda _: None, self._on_read),
            intercepting_traces(self._on_trace, lambda _: None, lambda _, extend: extend()),
            noting_variables(self._results.variables.add),
            intercepting_gradients(self._on_gradient)
            if self._is_free
            else contextlib.nullcontext(),
        ):
            yield

    @property
    def count(self) -> int:
        return len(self._calls)

    def _ledger(self) -> Ledger | None:
        ledger = None if self._is_tracing or self._is_over else self._keeper.free_ledger()
        if not (ledger and self._is_free) or self._thread == threading.get_ident():
            return ledger
        if not self._keeper.here():  # a library's thread, such as one that fills a queue
            return None
        # The calls of two threads would fall into another order in each run.
        self.has_threads |= self._thread is not None
        return None if self._thread else ledger

    # The kinds of call

    def _on_trace(self, _: Any, run: Callable[[], Any]) -> Any:
        if self._open:
            self._open.is_cold = True
        if not self._ledger():
            return run()
        self._is_tracing, start = True, time.perf_counter()
        try:
            return run()
        finally:
            self._is_tracing = False
            self._traced_s += time.perf_counter() - start

    def _on_graph(self, call: GraphCall) -> Any:
        if self._keeper.is_away or not (self._open or self._ledger()):
            return call.run()
        with self._keeper.own_work():
            shapes = tuple(map(np.shape, call.inputs)) if call.session else shapes_of(call.inputs)
            is_cold = (call.key, shapes) not in self._forms
            self._forms.add((call.key, shapes))
        if not (ledger := self._ledger()):
            if is_cold and self._open:
                self._read_graph(self._open, call)
            return call.run()
        self._session = call.session or self._session
        made = self._begin(ledger, "graph", call.name)
        made.site.is_session = call.session is not None
        if is_cold:
            self._read_graph(made, call)
        if self._is_free:
            with self._keeper.noting():
                self._results.note_inputs(made.number, made.site, call.arguments)
        # A user's timer also sees the Python on the way to the graph.
        if not isinstance(call, FunctionCall):
            again, self._session_call = self._session_call, None
            return self._make(ledger, made, call.run, call.own_outputs, again, call.session)
        return self._make(ledger, made, call.run, call.own_outputs, call.from_python)

    def _on_session_call(self, again: Callable[[], Any]) -> None:
        if not self._keeper.is_away:
            self._session_call = again

    def _read_graph(self, made: _Call, call: GraphCall) -> None:
        made.is_cold = True
        if not self._rerun.timed_only:
            with self._keeper.noting():
                for variable in call.variables:
                    self._results.variables.add(variable)
                if not self._is_free:
                    self._notes[made.site].read_graph(call, self._keeper.program_file())

    def _on_read(self, iterator: Any, run: Callable[[], Any]) -> Any:
        if not (ledger := self._ledger()):
            return run()
        return self._make(ledger, self._begin(ledger, "input", ""), run, lambda element: element)

    def _on_gradient(self, run: Callable[[], Any]) -> Any:
        if not (tf.executing_eagerly() and (ledger := self._ledger())):
            return run()
        made = self._begin(ledger, "gradient", "gradient")
        return self._make(ledger, made, run, lambda gradients: gradients)

    def watched(self, function: Any, is_used: bool) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            run = functools.partial(function, *args, **kwargs)
            if not (tf.executing_eagerly() and (ledger := self._ledger())):
                return run()
            made = self._begin(ledger, "graph", None)
            if not self._rerun.stretch:
                with self._keeper.noting():
                    self._notes[made.site].compare_arguments(args, kwargs)
            return self._make(ledger, made, run, lambda result: result if is_used else ())

        return call

    @contextlib.contextmanager
    def iteration(self, readers: Sequence[Callable[[], Any]]) -> Iterator[None]:
        if not (tf.executing_eagerly() and (ledger := self._ledger())):
            yield
            return
        with self._timing(ledger, made := self._begin(ledger, "graph", None)):
            yield
        values = []
        for read in readers:
            with contextlib.suppress(NameError):  # a branch may have left it without a value
                values.append(read())
        with self._keeper.noting():
            self._results.after_call(made.number, values, None, self._is_due(made))

    # What they share

    def _begin(self, ledger: Ledger, kind: TimedKind | MarkerKind, name: str | None) -> _Call:
        """Watched code has no name."""
        with self._keeper.own_work():
            site = ledger.site(kind, name or "", self._keeper.here())
            if site not in self._notes:
                self._notes[site] = SiteNotes(site, name is None, self._is_focus(kind, name))
            self._before_call(self._is_enough(ledger))
            made = _Call(len(self._calls), site, bool(self._traced_s), self._traced_s)
            self._calls.append(made)
            self._thread = threading.get_ident()
            self._traced_s = 0.0
            stretch, is_focus = self._rerun.stretch, self._notes[site].is_focus
            if not self._first and (made.number == stretch.first_step if stretch else is_focus):
                self._first = made
            self._results.before_call(made.number, is_focus and not site.count)
        return made

    def _is_focus(self, kind: TimedKind | MarkerKind, name: str | None) -> bool:
        rerun = self._rerun
        if name is None or not (rerun.focus or rerun.watched.calls or rerun.watched.loops):
            return True
        here = source_of(current_stack(), self._keeper.program_file())
        return kind == "graph" and str(here) == str(rerun.focus)

    def _is_enough(self, ledger: Ledger) -> bool:
        stretch, first, most_s = self._rerun.stretch, self._first, self._rerun.most_s
        room = 2 if stretch else 1
        if stretch and stretch.calls == len(self._calls):
            return True
        if len(self._calls) >= room * _MOST_CALLS or self._results.arrays >= room * _MOST_ARRAYS:
            return True
        if not (most_s and first and first.event):
            return False
        # An edit may have to compile a few more graphs, such as for a smaller last batch.
        building_s = _FURTHER_GRAPHS * first.event.seconds if stretch else 0.0
        if ledger.now() - first.event.end <= most_s + building_s:
            return False
        counts = (site.count for site, notes in self._notes.items() if notes.is_focus)
        return bool(stretch) or max(counts) >= _FEWEST_STEPS

    @contextlib.contextmanager
    def _timing(self, ledger: Ledger, made: _Call) -> Iterator[None]:
        self._open, ledger.inside, start = made, made.site, ledger.now()
        try:
            yield
        except Exception as error:
            made.raised = type(error).__name__
            raise
        finally:
            end = ledger.now()
            self._open = ledger.inside = None
            made.event = Event(start - made.traced_s, end - start + made.traced_s)
            made.own_s = time.perf_counter() - end
            ledger.book(made.site, start, end - start)

    def _make(
        self,
        ledger: Ledger,
        made: _Call,
        run: Callable[[], Any],
        outputs_in: Callable[[Any], Any],
        again: Callable[[], Any] | None = None,
        session: Any = None,
    ) -> Any:
        notes, start = self._notes[made.site], None
        notes.rare_call = None
        if notes.is_rare and not self._is_free:
            with self._keeper.noting():
                start = values_of(self._results.variables, session) if notes.is_focus else []
        callbacks: list[Event] = []
        with (
            contextlib.nullcontext() if start is None else timing_callbacks(callbacks),
            self._timing(ledger, made),
        ):
            result = run()
        with self._keeper.noting():
            if start is not None and made.event:
                outcome = outcome_of(outputs_in(result), start, self._results.variables, session)
                notes.rare_call = RareCall(
                    again or run, session, made.event.seconds, start, outcome, covered_s(callbacks)
                )
            self._results.after_call(made.number, outputs_in(result), session, self._is_due(made))
            if made.site.kind == "graph":
                result = self._results.passed_on(made.number, result)
        return result

    def _is_due(self, made: _Call) -> bool:
        """For a look at the variables: after the first, second, fourth step and so on."""
        is_step = self._notes[made.site].is_focus and made.site.kind != "input"
        return is_step and int(made.site.count).bit_count() == 1

    # The end

    def _step(self) -> SiteNotes | None:
        """The place by whose calls steps are counted. A read is one only if no graph follows."""
        if self._rerun.stretch:
            return self._notes[self._first.site] if self._first else None

        def weight(notes: SiteNotes) -> tuple[bool, bool, float]:
            site = notes.site
            is_step = site.kind != "input" and site.count >= _FEWEST_STEPS
            has_reads = any(other.kind == "input" for other in self._notes)
            return notes.is_focus, is_step and has_reads, site.seconds

        return max((n for n in self._notes.values() if n.site.count), key=weight, default=None)

    def _on_close(self, session: Any, close: Callable[[], None]) -> None:
        if session is self._session and self._ledger():
            with self._keeper.noting():
                self._last_look(session)
        if self._stuck and self._stuck.session is session:  # closing waits for that call
            has_ended_within(close, _CLOSING_S)
        else:
            close()

    def _last_look(self, session: Any) -> None:
        self._session = None
        self._results.note_variables(len(self._calls), session)
        if (step := self._step()) and (call := step.rare_call) and call.session is session:
            step.rare_call = None
            step.warm_s = call.warm_s(self._results.variables, self._keeper.own_work)
            self._stuck = call if call.is_stuck else self._stuck

    def wound_up(self, reran: Reran) -> Reran:
        self._is_over = True
        if not reran.was_idle:
            with self._keeper.noting():
                self._last_look(self._session)
        if not (step := self._step()):
            return reran
        steps = [call for call in self._calls if call.site is step.site and call.event]
        alike = (n for n in self._notes.values() if n.is_watched or n.site.name == step.site.name)
        found = {
            "first_step": steps[0].number if steps else None,
            "warm_s": step.warm_s,
            "own_s": steps[-1].own_s - steps[0].own_s if steps else 0.0,
            "hazards": list(dict.fromkeys(hazard for notes in alike for hazard in notes.hazards)),
            "loops": step.loops,
            "defined_at": step.defined_at,
        }
        return reran.model_copy(update=found)

    def written_up(self, sites: Sequence[Site]) -> tuple[list[CallEntry], list[VariablesEntry]]:
        places = {site: place for place, site in enumerate(sites)}
        calls = [
            CallEntry(
                number=call.number,
                activity=places[call.site],
                inputs=self._results.inputs.get(call.number, []),
                outputs=self._results.outputs.get(call.number, []),
                raised=call.raised,
                event=call.event,
                is_cold=call.is_cold,
            )
            for call in list(self._calls)
            if call.site in places and call.event
        ]
        return calls, self._results.points
