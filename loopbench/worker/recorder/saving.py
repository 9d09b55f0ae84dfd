"""Saves one call: its graph and state before it runs, and a sample of its outcome afterwards."""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from loopbench.comparing import sample_of
from loopbench.errors import own_fault, wants_traceback
from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.levers import Rewrite
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.notes import Note
from loopbench.protocol.recording import (
    CallContent,
    RecordedCall,
    Retraced,
    SavedCall,
    SavedFunction,
    SavedLines,
    SavedSession,
)
from loopbench.worker.failures import describe
from loopbench.worker.graphdef.catalogue import Catalogue
from loopbench.worker.graphdef.library import all_nodes, name_of
from loopbench.worker.graphdef.nodes import must_compile
from loopbench.worker.graphdef.origins import LiveOrigins
from loopbench.worker.journal.hooks import JournalledCall
from loopbench.worker.recorder.surroundings import Moment
from loopbench.worker.saved import callbacks
from loopbench.worker.saved.store import Store, Unsavable
from loopbench.worker.sources import (
    current_stack,
    definition_of,
    excerpts,
    jit_source,
    library_line,
    places_of,
    source_of,
    stack_of,
)
from loopbench.worker.tf_private.eager import off_the_tape

_IMPORTED = re.compile(r"tensorflow.python.(saved_model.function_deser|framework.importer)")
_OF_DATASET = re.compile("Dataset|Iterator")
# A custom op's name has a ">" after that of its library.
_MAY_USE_FILES = re.compile("Dataset|Iterator|PyFunc|File|Reader|Save|Restore|Print|LoadAnd|>")
_COUNTS = ("int32", "int64")
_MOST_SHAPES = 3
_FEW_ITERATIONS = 4


class InputSize(NamedTuple):
    """How large the inputs of a call are."""

    elements: int
    largest_count: int  # among its scalar integers, one of which may be the trip count

    @staticmethod
    def of(values: Iterable[Any]) -> "InputSize":
        arrays = [(np.shape(x) if isinstance(x, np.ndarray) else x.shape, x) for x in values]
        counts = (int(x) for shape, x in arrays if not len(shape) and x.dtype.name in _COUNTS)
        return InputSize(sum(int(np.prod(shape)) for shape, _ in arrays), max(counts, default=0))

    def dwarfs(self, other: "InputSize") -> bool:
        jumps = self.largest_count >= 10 * max(1, other.largest_count)
        return jumps or self.elements >= 2 * max(1, other.elements)

    @property
    def is_small_count(self) -> bool:
        return self.largest_count < _FEW_ITERATIONS

    def outgrows(self, other: "InputSize") -> bool:
        """A race shows only in a call that has several iterations."""
        return other.is_small_count and self.largest_count >= max(2, 2 * other.largest_count)

    def followed_by(self, other: "InputSize") -> "InputSize":
        """Keeps up with a step number, which grows slowly and must not count as a larger input."""
        return InputSize(self.elements, max(self.largest_count, other.largest_count))


@dataclass
class SavedStart:
    """A call's state, saved just before it runs."""

    form: SavedFunction | SavedSession
    graph: Any  # the GraphDef to keep
    run: Callable[[], Any]  # makes the real call
    outcome: Callable[[Any], list[np.ndarray]]  # from what that gave
    structure: Any
    on_gpu: Callable[[Any], bool]  # from the same
    threads: tuple[int, int]  # inter-op and intra-op; 0 leaves them to TensorFlow
    datasets: Sequence[Any] = ()  # their GraphDefs
    variables: Mapping[str, int] = field(default_factory=dict)  # for callbacks that use them
    notes: Sequence[Note] = ()


class GraphCall(JournalledCall, Protocol):
    """One call that is about to be made."""

    mode: Literal["function", "session"]

    @property
    def gives_values(self) -> bool: ...

    @property
    def arguments(self) -> list[tuple[str | None, Any]]:
        """Its inputs, each with its name if it has one."""

    def run(self) -> Any: ...

    def size(self) -> InputSize: ...

    def definition(self) -> tuple[Any, tf.Graph, str]:
        """What it runs: a GraphDef, the graph that built it, and its function, if it is one."""

    def start(self, definition: Any, store: Store, origins: LiveOrigins) -> SavedStart: ...


class UsersLines(LiveOrigins):
    """Where an op has no line of the user's, as in an exported model, its path stands for one."""

    def __init__(self, graph: tf.Graph, program_file: str, top: str) -> None:
        super().__init__(graph, program_file, top)
        self._source_of = functools.cache(functools.partial(source_of, program_file=program_file))

    def source(self, function: Any, node: str) -> Source | None:
        if (op := self.op(function, node)) is None:
            return None
        stack = tuple(stack_of(op))
        imported = any(_IMPORTED.search(file) for file, _ in stack)
        if not imported and (found := self._source_of(stack)):
            return found
        shapes = ", ".join(f"{x.dtype.name}{_shape(x.shape)}" for x in op.inputs[:_MOST_SHAPES])
        if len(op.inputs) > _MOST_SHAPES:
            shapes += ", …"
        return Source(op.name, 0, f"{op.type}({shapes})", library_line(stack))


def _shape(shape: tf.TensorShape) -> str:
    sizes = ["…"] if shape.rank is None else ["?" if n is None else str(n) for n in shape]
    return f"[{','.join(sizes)}]"


@dataclass
class CataloguedCall:
    definition: Any
    top: str
    origins: LiveOrigins
    catalogue: Catalogue

    @property
    def loops(self) -> list[BuiltLoop]:
        return self.catalogue.built_loops()

    @property
    def holds(self) -> CallContent:
        catalogue = self.catalogue
        over_dataset = any(site.node.op == "ReduceDataset" for site in catalogue.sites.values())
        if catalogue.loops or over_dataset:
            return "loop"
        has_prints = any(site.owner not in catalogue.opaque for site in catalogue.prints)
        return "prints" if has_prints else "neither"


def catalogue_call(call: GraphCall, program_file: str) -> CataloguedCall:
    definition, graph, top = call.definition()
    origins = UsersLines(graph, program_file, top)
    return CataloguedCall(definition, top, origins, Catalogue(definition, origins, top))


class CallSaver:
    """Saves one call. An error in saving never reaches the program, and becomes `unsaved`."""

    _under_way = 0

    def __init__(
        self, call: GraphCall, catalogued: CataloguedCall | None, store: Store, file: str
    ) -> None:
        CallSaver._under_way += 1
        self.store, self._call = store, call
        self.succeeded = self.may_succeed_later = False
        self.retraced: list[Retraced] = []
        self._start: SavedStart | None = None
        self._unsaved: str | None = None
        self._result: list[Any] = []
        try:
            with off_the_tape():
                self._begin(catalogued or catalogue_call(call, file), file)
        except Exception as error:
            self._give_up(error)

    @property
    def others_under_way(self) -> bool:
        return CallSaver._under_way > 0

    def _give_up(self, error: Exception) -> None:
        self._start = None
        if isinstance(error, tf.errors.FailedPreconditionError | tf.errors.NotFoundError):
            self._unsaved = "it ran before its variables had values. Call it once more."
            self.may_succeed_later = True
        else:
            self._unsaved = why_unsaved(error)

    def _begin(self, catalogued: CataloguedCall, file: str) -> None:
        start = self._call.start(catalogued.definition, self.store, catalogued.origins)
        graphs = [start.graph, *start.datasets]
        lines = _lines(catalogued, graphs, file, definition_of(self._call.python_function))
        places = {}
        for owner, node in (placed for graph in graphs for placed in all_nodes(graph)):
            if "PyFunc" in node.op:
                source = catalogued.origins.source(owner, node.name)
                places[node.attr["token"].s.decode()] = f"{node.op} at {source}"
        self._saved = SavedCall(
            python=self.store.put(callbacks.pickled(places, start.variables)) if places else None,
            graph=self.store.put_graph(start.graph),
            form=start.form,
            lines=lines,
            op_modules=op_modules(),
            optimiser=tf.config.optimizer.get_experimental_options(),
            structure=start.structure,
        )
        self._start = start

    def run(self) -> Any:
        self._result.append(self._start.run() if self._start else self._call.run())
        return self._result[0]

    def as_retrace(self, rewrite: Rewrite) -> Retraced:
        """Ends the saving of a call that is never made."""
        CallSaver._under_way -= 1
        if not self._start:
            return Retraced(rewrite=rewrite, error=self._unsaved)
        saved = self.store.put(self._saved.model_dump_json().encode())
        return Retraced(rewrite=rewrite, saved=saved)

    def fail(self, error: Exception) -> None:
        self._start, self.may_succeed_later = None, True
        self._unsaved = f"it raised {describe(error)}. Fix that first."

    def _has_op(self, named: re.Pattern[str]) -> bool:
        nodes = all_nodes(self._start.graph) if self._start else ()
        return any(named.search(node.op) for _, node in nodes)

    @property
    def takes_from_dataset(self) -> bool:
        return self._has_op(_OF_DATASET)

    def finish(self, call: RecordedCall, moment: Moment) -> RecordedCall:
        CallSaver._under_way -= 1
        if (start := self._start) and self._result:
            try:
                with off_the_tape():
                    outcome = list(map(sample_of, start.outcome(self._result[0])))
                saved = self._saved.model_copy(update={"outcome": outcome})
                facts = {
                    "surroundings": moment.saved(self.store, self._has_op(_MAY_USE_FILES)),
                    "saved": self.store.put(saved.model_dump_json().encode()),
                    "unsaved": None,
                    "retraced": self.retraced,
                    "threads": _threads(start.threads[0], "INTER"),
                    "intra_threads": _threads(start.threads[1], "INTRA"),
                    "device": "GPU" if start.on_gpu(self._result[0]) else "CPU",
                    "notes": list(dict.fromkeys(start.notes)),
                }
                self.succeeded = True
                return call.model_copy(update=facts)
            except Exception as error:
                self._give_up(error)
        return call.model_copy(update={"unsaved": self._unsaved or call.unsaved})


def why_unsaved(error: Exception) -> str:
    if isinstance(error, Unsavable):
        return str(error)
    if wants_traceback():
        raise error
    return own_fault("save it", describe(error))


def op_modules() -> list[str]:
    """The imported packages that may define ops."""
    packages = {name.partition(".")[0] for name in list(sys.modules)}
    return sorted(name for name in packages if name.startswith("tensorflow_"))


def _threads(asked: int, pool: str) -> int | None:
    from_environment = os.environ.get(f"TF_NUM_{pool}OP_THREADS", "")
    return max(0, asked) or (int(from_environment) if from_environment.isdecimal() else 0) or None


def _lines(
    catalogued: CataloguedCall, graphs: Sequence[Any], program_file: str, defined_at: Source | None
) -> SavedLines:
    places: dict[Source, int] = {}
    nodes: dict[str, dict[str, int]] = {}
    for number, graph in enumerate(graphs):
        for function, node in all_nodes(graph):
            traced = function or (number == 0 and not catalogued.top)
            if traced and (source := catalogued.origins.source(function, node.name)):
                place = places.setdefault(source, len(places))
                nodes.setdefault(name_of(function), {})[node.name] = place
    loops, here = catalogued.loops, source_of(current_stack(), program_file)
    asked = next((loop.compiled_at for loop in loops if loop.compiled_at), None)
    functions = catalogued.definition.library.function
    if any(loop.compiled for loop in loops) or any(must_compile(f.attr) for f in functions):
        asked = asked or jit_source(current_stack()) or here or Source(catalogued.top, 0)
    in_loops = (site.source for site in catalogued.catalogue.sites.values() if site.loop)
    shown = excerpts(places_of([*(loop.source for loop in loops), *in_loops, here]))
    return SavedLines(
        sources=list(places), nodes=nodes, asks_for_xla=asked, excerpts=shown, defined_at=defined_at
    )
