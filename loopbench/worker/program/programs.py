"""A loaded program, and the runnable copies of it that carry a setting."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.graph.effects import StateKind, effect_of
from loopbench.protocol.evidence import BuiltVariable, Excerpt, Leftover, Mode
from loopbench.protocol.free_runs import Generator
from loopbench.protocol.jobs import DrainJob, Job, ListJob, Prints, Setup, SurveyJob, TimingJob
from loopbench.protocol.loop_graph import Node, Source
from loopbench.protocol.pipeline import Prediction
from loopbench.protocol.splits import Split
from loopbench.worker.graphdef.catalogue import Catalogue
from loopbench.worker.graphdef.node_reader import NodeReader
from loopbench.worker.graphdef.origins import LiveOrigins, Origins
from loopbench.worker.graphdef.rewrite import Length
from loopbench.worker.pipelines.streams import DatasetFeed, Feed
from loopbench.worker.program import fingerprints
from loopbench.worker.sources import definition_of, excerpts, places_of
from loopbench.worker.tf_private.eager import eager_seed
from loopbench.worker.tf_private.functions import call_with_executed_graphs

GATED = "gated"  # the scope that a gated graph is imported under


@dataclass
class Recipe:
    """What a program was loaded from, and for which job."""

    setup: Setup
    job: Job[Any]
    function: Any = None  # a recording has none, and no file
    file: str = ""
    variables: list[Any] = field(default_factory=list)  # every variable that loading it made
    own_pools: dict[str, int] = field(default_factory=dict)  # the "inter" and "intra" it asked for


@dataclass
class ProgramCopy:
    """A new Session or tf.function. No kernel of it has run, or drawn a random number."""

    call: Callable[..., Any]
    reset: Callable[[], None]  # puts variables and Python's generators back as they started
    first_call: Callable[[], tuple[Any, list[Any]]]  # also gives the executed GraphDefs
    read_variables: Callable[[], dict[str, Any]]
    close: Callable[[], None] = lambda: None
    captured: Callable[[], list[Any]] = list  # the tensors behind the executed graph's arguments
    session: Any = None


@dataclass
class GatedCopy:
    """A fresh copy that runs an executed graph with gates in it."""

    call: Callable[[np.ndarray], list[Any]]  # from the gates' table to the graph's outputs
    release: Callable[[], Any]  # opens every gate, from another thread
    result: Callable[[list[Any]], Any]  # from the graph's results to what the program returns
    host: ProgramCopy  # holds the variables that it works on


class LoadedProgram:
    """What the passes need of a program. This base runs it untouched, outside any Session."""

    mode: Mode
    structure: Any = None  # what the program returns, to give flat results their shape back
    returns_dataset = False

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.variables = recipe.variables
        self._generators = random.getstate(), np.random.get_state()

    # Loading runs only the user's code. All that loopbench makes of it waits until it is needed,
    # so that a failure there is not taken for the program's.
    @cached_property
    def catalogue(self) -> Catalogue | None:
        return None

    @cached_property
    def origins(self) -> Origins:
        return LiveOrigins(None, self.recipe.file)

    @cached_property
    def compiled_at(self) -> Source | None:
        return None

    @cached_property
    def defined_at(self) -> Source | None:
        return definition_of(self.recipe.function)

    @cached_property
    def definition(self) -> Any:
        """A GraphDef with the program's functions in its library."""
        return tf.compat.v1.GraphDef()

    def needed_ops(self, reader: NodeReader) -> list[Node]:
        """The ops that a call needs. The reader gathers those inside functions."""
        return []

    def copy(
        self, settings: Mapping[str, int], prints: Prints, length: Length = None
    ) -> ProgramCopy:
        raise NotImplementedError

    def untouched(self) -> ProgramCopy:
        raise NotImplementedError

    def gated(self, graph: Any, feed: str, outputs: Sequence[str], release: str) -> GatedCopy:
        """Takes a GraphDef and the names of its nodes. Nothing may optimise it again."""
        raise NotImplementedError

    @cached_property
    def swept(self) -> list[str]:
        return self.catalogue.swept_loops(self.recipe.setup.scope) if self.catalogue else []

    def loop_settings(self, parallel_iterations: int) -> dict[str, int]:
        return dict.fromkeys(self.swept, parallel_iterations)

    def trainable_variables(self) -> list[BuiltVariable]:
        return [built_variable(variable) for variable in self.variables if variable.trainable]

    def excerpts(
        self, loops: Iterable[Source | None], in_loops: Iterable[Source | None]
    ) -> list[Excerpt]:
        """The loops, then the function that was named, then what the loops call."""
        return excerpts(places_of([*loops, self.defined_at, *in_loops]))

    def arrays(self, returned: Any) -> list[np.ndarray]:
        return fingerprints.flatten(returned)

    def describe(self, arrays: Sequence[np.ndarray]) -> Any:
        return fingerprints.describe(arrays, self.structure)

    @cached_property
    def state(self) -> set[Leftover]:
        """What a call leaves changed."""
        reader = NodeReader(self.definition)
        nodes = self.needed_ops(reader)
        nodes += [node for function in reader.functions.values() for node in function.values()]
        return set(filter(None, map(_leftover, nodes)))

    def reset_python(self) -> None:
        if "python" in self.state:
            random.setstate(self._generators[0])
            np.random.set_state(self._generators[1])


class EagerlyCalled(LoadedProgram):
    """A program whose variables live outside any Session, so that all its copies share them."""

    def remember_start(self) -> None:
        self._start = [(variable, tf.identity(variable)) for variable in self.variables]

    def reset(self) -> None:
        if self.state & {"variables", "python"}:  # a callback can assign to any variable
            for variable, value in self._start:
                variable.assign(value)
        self.reset_python()

    def plain_copy(self, call: Any, has_graph: bool = False) -> ProgramCopy:
        def first_call() -> tuple[Any, list[Any]]:
            return call_with_executed_graphs(call) if has_graph else (call(), [])

        def read_variables() -> dict[str, Any]:
            return {f"{v.name}#{n}": v.numpy() for n, v in enumerate(self.variables)}

        def captured() -> list[Any]:
            return call.get_concrete_function().captured_inputs

        return ProgramCopy(call, self.reset, first_call, read_variables, captured=captured)


class EagerProgram(EagerlyCalled):
    mode: Mode = "eager"

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.state = {"variables", "python"}  # there is no graph to say otherwise
        self._seed = eager_seed()
        self.remember_start()
        # Only a call shows whether it returns a Dataset. Making one reads no data.
        if isinstance(recipe.job, ListJob | SurveyJob | DrainJob):
            self.returns_dataset = isinstance(self._call(), tf.data.Dataset)
            self.reset()

    def _call(self) -> Any:
        self.structure = self.recipe.function(**self.recipe.setup.params)
        return self.structure

    def reset(self) -> None:
        super().reset()
        # Seeding empties the kernel cache, which would cost a timed call time.
        if not isinstance(self.recipe.job, TimingJob):
            tf.random.set_seed(self._seed)

    def untouched(self) -> ProgramCopy:
        return self.plain_copy(self._call)

    def copy(
        self, settings: Mapping[str, int], prints: Prints, length: Length = None
    ) -> ProgramCopy:
        return self.untouched()


class PipelineProgram(LoadedProgram):
    """A program that returns batches. It is drained, not swept."""

    def __init__(self, recipe: Recipe, mode: Mode, rebuild: Callable[[], Feed]) -> None:
        super().__init__(recipe)
        self.mode = mode
        self.rebuild = rebuild
        # Builds it with another seed for Python's and NumPy's generators, if loopbench seeds those.
        self.reseeded: Callable[[], Feed] | None = None
        # What a recorded program did with it. Each split comes after its origin.
        self.splits: list[tuple[Callable[[], DatasetFeed], Split]] = []
        self.prediction: Prediction | None = None
        self.unseeded: list[Generator] = []  # as a SavedPipeline has them


def built_variable(variable: Any) -> BuiltVariable:
    shape = None if variable.shape.rank is None else variable.shape.as_list()
    return BuiltVariable(name=variable.name, shape=shape, dtype=variable.dtype.base_dtype.name)


def _leftover(node: Node) -> Leftover | None:
    effect = effect_of(node)
    if effect.does == "unknown" or (effect.does == "stage" and effect.state):
        return "other"
    if not effect.changes or effect.state in ("tensor array", "lock"):  # these end with the call
        return None
    named: dict[StateKind | None, Leftover] = {
        "variable": "variables",
        "random stream": "streams",
        "Python state": "python",
    }
    return named.get(effect.state, "other")
