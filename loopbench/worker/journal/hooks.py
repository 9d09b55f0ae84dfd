"""Puts in the hooks that report to a journal, once the program has imported TensorFlow."""

import contextlib
import re
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from loopbench.protocol.journal import Compiled, TimedKind
from loopbench.worker.journal.inputs import InputWatch
from loopbench.worker.journal.keeping import JournalKeeper
from loopbench.worker.journal.ledger import Ledger, Site
from loopbench.worker.journal.machine_code import MachineCodeWatch
from loopbench.worker.journal.summaries import Summaries
from loopbench.worker.journal.traces import TraceWatch
from loopbench.worker.sources import definition_of
from loopbench.worker.tf_private.eager import is_eager_off, shapes_of
from loopbench.worker.tf_private.patch_datasets import intercepting_iterators
from loopbench.worker.tf_private.patch_eager_ops import counting_eager_ops, intercepting_gradients
from loopbench.worker.tf_private.patch_tracing import intercepting_traces
from loopbench.worker.tf_private.patch_variables import noting_variables

_NUMBERING = re.compile(r"_\d+")
# XLA does part of its work on other threads. These are ratios of the whole to the calling
# thread's share, which is larger the first time, as XLA then also starts up.
_MOST_COMPILING, _MOST_RECOMPILING = 2.5, 10.0
_MOST_BUILDING = 1.3  # the same for any graph, whose kernels are first run on other threads
_MOST_REMEMBERED = 4096


class JournalledCall(Protocol):
    """What a journal needs to know of a graph call."""

    key: Hashable  # equal for calls that run the same graph

    @property
    def name(self) -> str: ...

    @property
    def session(self) -> Any: ...

    @property
    def inputs(self) -> Sequence[Any]: ...

    @property
    def variables(self) -> Sequence[Any]: ...

    @property
    def compiled(self) -> Compiled: ...

    @property
    def python_function(self) -> Any:
        """What was traced to give it, if that is known."""

    def own_outputs(self, outputs: Sequence[Any] | None) -> Sequence[Any]: ...


class MadeCall(NamedTuple):
    result: Any
    seconds: float
    running_s: float  # without the time to build its graph


class _KnownGraph(NamedTuple):
    name: str
    compiled: Compiled
    shapes: set[Hashable]  # for which XLA has compiled it


class JournalHooks:
    def __init__(self, keeper: JournalKeeper) -> None:
        self._keeper = keeper
        self._traces, self._inputs = TraceWatch(keeper), InputWatch(keeper)
        self._summaries = keeper.summaries = Summaries(keeper)
        self._graphs: dict[Hashable, _KnownGraph] = {}
        self._machine_code = MachineCodeWatch()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        keeper = self._keeper
        keeper.sampler.builds_graphs = is_eager_off
        with (
            counting_eager_ops(keeper),
            intercepting_gradients(self._on_gradient),
            intercepting_traces(self._traces.on_trace, self._traces.on_new, self._traces.on_extend),
            intercepting_iterators(self._inputs.on_iterator, self._inputs.on_next),
            noting_variables(self._summaries.variables.add),
        ):
            yield

    def _on_gradient(self, run: Callable[[], Any]) -> Any:
        if self._keeper.free_ledger() and tf.executing_eagerly():
            self._summaries.before_update()
            return self._keeper.marked("gradient", "gradient", run)
        return run()

    def graph_call(self, call: JournalledCall, run: Callable[[], Any]) -> MadeCall:
        if not (ledger := self._keeper.free_ledger()):
            start = time.perf_counter()
            result, seconds = run(), time.perf_counter() - start
            return MadeCall(result, seconds, seconds)
        graph, is_cold = self._known(call)
        site = ledger.site("graph", graph.name, self._keeper.here())
        if not site.count:
            site.call_key, site.is_session = call.key, call.session is not None
            site.compiled = graph.compiled
            with self._keeper.noting():
                site.definition = definition_of(call.python_function)
        self._summaries.before_update(call.session)
        entry = self._summaries.begin_call(site, call)
        if may_compile := graph.compiled != "nothing":
            self._machine_code.before_call(site.warm_s)
        cpu_s = time.thread_time() if is_cold or may_compile else 0.0
        ledger.inside, start = site, ledger.now()
        try:
            result = run()
        except Exception as error:
            self._summaries.fail_call(entry, site, call, error)
            raise
        finally:
            whole_s = seconds = ledger.now() - start
            # XLA also compiles for a value that sets a size, and for what an iterator gives.
            has_compiled = may_compile and self._machine_code.has_grown(seconds)
            if is_cold or has_compiled:
                is_again = not is_cold or len(graph.shapes) > 1
                built_s = self._book_building(ledger, site, graph, is_again, start, seconds, cpu_s)
                start, seconds = start + built_s, seconds - built_s
            else:
                site.warm_s = seconds
            ledger.book(site, start, seconds)
            ledger.inside = None
        if entry:
            self._summaries.end_call(entry, call.own_outputs(result))
        if call.session is None:  # a Session is fed no iterator
            self._inputs.after_call(site, call.inputs, is_cold)
        return MadeCall(result, whole_s, seconds)

    def _known(self, call: JournalledCall) -> tuple[_KnownGraph, bool]:
        """Also gives whether TensorFlow has yet to prepare the graph for such a call."""
        is_cold = False
        if (graph := self._graphs.get(call.key)) is None:
            is_cold = True
            name = _NUMBERING.sub("", call.name) if call.session else call.name
            graph = _KnownGraph(name, "nothing", set())
            with self._keeper.noting():
                graph = graph._replace(compiled=call.compiled)
                for variable in call.variables:
                    self._summaries.variables.add(variable)
            if len(self._graphs) >= _MOST_REMEMBERED:
                self._graphs.popitem()
            self._graphs[call.key] = graph
        if graph.compiled != "nothing":
            shapes = shapes_of(call.inputs)
            if shapes not in graph.shapes:
                graph.shapes.add(shapes)
                is_cold = True
        return graph, is_cold

    @staticmethod
    def _book_building(
        ledger: Ledger,
        site: Site,
        graph: _KnownGraph,
        is_again: bool,
        start: float,
        seconds: float,
        cpu_s: float,
    ) -> float:
        """A new graph is optimised on the thread that calls it, and then run on others."""
        busy_s = time.thread_time() - cpu_s
        beyond_usual_s = max(0.0, seconds - (site.warm_s or 0.0))
        kind: TimedKind = "compiling"
        if graph.compiled == "whole":
            built_s = min(
                beyond_usual_s, (_MOST_RECOMPILING if site.count else _MOST_COMPILING) * busy_s
            )
        elif is_again:  # a part is compiled on another thread, out of sight
            built_s = beyond_usual_s
        else:
            kind, built_s = "tracing", min(seconds, _MOST_BUILDING * busy_s)
        building = ledger.site(kind, site.name, site.stack, 1)
        building.is_session = site.is_session
        ledger.book(building, start, built_s)
        return built_s
