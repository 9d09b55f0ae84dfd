"""Times the building of graphs, and notes why a graph was built again or is so large."""

import functools
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from loopbench.protocol.journal import PythonLoop, Traces, UnrolledLoop
from loopbench.worker.journal import stacks
from loopbench.worker.journal.frames import loops_around
from loopbench.worker.journal.keeping import JournalKeeper
from loopbench.worker.journal.ledger import Site
from loopbench.worker.sources import current_stack, source_of, stack_of
from loopbench.worker.tf_private.functions import graphs_within, variables_of
from loopbench.worker.tf_private.patch_tracing import Trace
from loopbench.worker.tf_private.trace_types import changes_between

_STUDIED = 12  # of one site's traces; the later ones are only timed
_MOST_FUNCTIONS = 256
_FEWEST_ITERATIONS = 8
_FEWEST_OPS = 200
_MOST_OPS = 30_000


class TraceWatch:
    def __init__(self, keeper: JournalKeeper) -> None:
        self._keeper = keeper
        self._made_at: dict[str, list[tuple[str, int]]] = {}  # by name: the latest function's stack
        self._signatures: dict[str, Any] = {}  # by name: that of the latest trace
        self._variables: dict[Site, weakref.ref[Any]] = {}  # one that its first trace used
        # The ops that each Session was last given, and those that its graph had then.
        self._sizes: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def on_new(self, name: str) -> None:
        has_room = name in self._made_at or len(self._made_at) < _MOST_FUNCTIONS
        if has_room and self._keeper.free_ledger():
            self._made_at[name] = current_stack()

    def on_trace(self, trace: Trace, run: Callable[[], Any]) -> Any:
        keeper = self._keeper
        if not (ledger := keeper.free_ledger()):
            return run()
        look = keeper.look()
        site = ledger.site("tracing", trace.name, look.stack)
        concrete = keeper.timed(ledger, site, run)
        with keeper.noting():
            known = site.traces or Traces(of_dataset=bool(look.inner & stacks.FEEDS))
            site.traces = known.model_copy(update=self._study(site, known, trace, concrete.graph))
        return concrete

    def _study(self, site: Site, known: Traces, trace: Trace, graph: tf.Graph) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if site.count == 1:
            found["unrolled"] = self._unrolled(graphs_within(graph))
            if variables := variables_of(graph):
                self._variables[site] = weakref.ref(variables[0])
        elif trace.is_first:
            found["remade"] = known.remade + 1
            if site.count <= _STUDIED:
                made = self._made_at.get(trace.name, ())
                found["made_at"] = source_of(made, self._keeper.program_file())
                first = self._variables.get(site)
                found["new_variables"] = bool(first) and not any(
                    first and variable is first() for variable in variables_of(graph)
                )
        earlier = self._signatures.get(trace.name)
        if earlier is not None and not trace.is_first and site.count <= _STUDIED:
            changes = [*known.changes, *changes_between(earlier, trace.signature)]
            found["changes"] = changes[: 4 * _STUDIED]
        if earlier is not None or len(self._signatures) < _MOST_FUNCTIONS:
            self._signatures[trace.name] = trace.signature
        return found

    def on_extend(self, session: Any, run: Callable[[], None]) -> None:
        """Comes before each run of a Session, to give it any ops that are new."""
        graph, keeper = session.graph, self._keeper
        if (size := graph.version) == (given := self._sizes.get(session, 0)):
            return run()
        before = self._sizes.get(graph, 0)
        self._sizes[session] = self._sizes[graph] = size
        if not (ledger := keeper.free_ledger()):
            return run()
        site = ledger.site("tracing", "", keeper.here())
        site.is_session = True
        keeper.timed(ledger, site, run)
        if site.count > _STUDIED:
            return None
        with keeper.noting():
            if site.count == 1:
                site.traces = Traces(unrolled=None if given else self._unrolled([graph]))
            elif before and size > before:
                site.traces = self._growth(graph.get_operations()[before - size :])
            else:
                site.traces = Traces(remade=round(site.count) - 1)
        return None

    def _growth(self, added: Sequence[tf.Operation]) -> Traces:
        file = self._keeper.program_file()
        lines = Counter(source_of(stack_of(op), file) for op in added[-_FEWEST_OPS:])
        return Traces(added_at=next(iter(lines.most_common(1)), [None])[0], added_ops=len(added))

    def _unrolled(self, graphs: Sequence[tf.Graph]) -> UnrolledLoop | None:
        """The Python loop of the user's that built the same ops again and again."""
        every = (op for graph in graphs for op in graph.get_operations())
        ops = [op for op in every if "gradient" not in op.name]
        if len(ops) < _FEWEST_OPS:
            return None
        outside, around = set(current_stack()), functools.cache(loops_around)
        repeats: defaultdict[PythonLoop, Counter[Any]] = defaultdict(Counter)
        variables: defaultdict[PythonLoop, set[str]] = defaultdict(set)
        for op in ops[:_MOST_OPS]:
            stack = tuple(stack_of(op))
            own = (at for at in stack if at not in outside and self._keeper.reader.is_users(at[0]))
            for loop in dict.fromkeys(loop for place in own for loop in around(*place)):
                repeats[loop][hash(stack), op.type] += 1
                variables[loop].update(x.name for x in op.inputs if _is_variable(x))
        scale, found = max(1.0, len(ops) / _MOST_OPS), []
        for loop, counts in repeats.items():
            iterations = Counter(counts.values()).most_common(1)[0][0]
            # A loop over layers has other weights in each iteration, and cannot be rolled up.
            if iterations >= _FEWEST_ITERATIONS and len(variables[loop]) < iterations:
                inside = round(counts.total() * scale)
                found.append(
                    UnrolledLoop(
                        loop=loop,
                        iterations=round(iterations * scale),
                        ops=inside,
                        share=inside / len(ops),
                    )
                )
        return max(found[::-1], key=lambda one: one.ops * (1 + one.loop.counts), default=None)


def _is_variable(tensor: tf.Tensor) -> bool:
    return tensor.dtype == tf.resource or tensor.op.type in ("Variable", "VariableV2")
