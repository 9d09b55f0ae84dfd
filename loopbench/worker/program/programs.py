"""A loaded program, and the runnable copies of it that carry a setting."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.protocol.jobs import Job, Mode
from loopbench.protocol.loop_graph import CALLBACKS, LOOP_STORAGE, READ_ONLY, Source
from loopbench.worker import internals
from loopbench.worker.program import fingerprints
from loopbench.worker.program.catalogue import Catalogue
from loopbench.worker.program.rewrite import Prints

GATED = "gated"  # the scope that a gated graph is imported under


@dataclass
class Recipe:
    job: Job
    function: Any
    file: str
    variables: list[Any]  # every variable that loading it made


@dataclass
class Copy:
    """One fresh session or function. Its kernels are cold, its random streams at their start."""

    call: Callable[..., Any]
    reset: Callable[[], None]  # puts variables and Python's generators back as they started
    first_call: Callable[[], tuple[Any, list[Any]]]  # also gives the executed GraphDefs
    read_variables: Callable[[], dict[str, Any]]
    close: Callable[[], None] = lambda: None


@dataclass
class Gated:
    """A fresh copy that runs an executed graph with gates in it."""

    call: Callable[[np.ndarray], list[Any]]  # from the gates' table to the graph's outputs
    release: Callable[[], Any]  # opens every gate, from another thread
    result: Callable[[list[Any]], Any]  # from the graph's results to what the program returns
    host: Copy  # holds the variables that it works on


class Program:
    """What the passes need of a program. This base runs it untouched, outside any Session."""

    mode: Mode
    catalogue: Catalogue | None = None
    structure: Any = None  # what the program returns, to give flat results their shape back
    compiled_at: Source | None = None
    returns_dataset = False

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.variables = recipe.variables
        self._generators = random.getstate(), np.random.get_state()

    def copy(self, windows: Mapping[str, int], prints: Prints) -> Copy:
        raise NotImplementedError

    def untouched(self) -> Copy:
        raise NotImplementedError

    def gated(self, graph: Any, feed: str, outputs: Sequence[str], release: str) -> Gated:
        """Takes a GraphDef and the names of its nodes. Nothing may optimise it again."""
        raise NotImplementedError

    @cached_property
    def swept(self) -> list[str]:
        return self.catalogue.swept_loops(self.recipe.job.scope) if self.catalogue else []

    def windows(self, parallel_iterations: int) -> dict[str, int]:
        return dict.fromkeys(self.swept, parallel_iterations)

    def trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if variable.trainable]

    def arrays(self, returned: Any) -> list[np.ndarray]:
        return fingerprints.flatten(returned)

    def describe(self, arrays: Sequence[np.ndarray]) -> Any:
        return fingerprints.describe(arrays, self.structure)

    @cached_property
    def state(self) -> set[str]:
        """What a call leaves changed: "variables", "streams", "python", "other"."""
        found = set()
        for site in self.catalogue.sites.values() if self.catalogue else ():
            op, definition = site.op.type, internals.op_definition(site.op.type)
            if op in CALLBACKS:
                found.add("python")
            elif definition is None or op in READ_ONLY or op.startswith((*LOOP_STORAGE, "Ref")):
                continue
            elif definition.is_stateful and any(a.name == "seed2" for a in definition.attr):
                found.add("streams")
            elif any(word in op for word in ("Queue", "Iterator", "Table", "Stage", "Reader")):
                found.update(["other"] if site.op.inputs and "Import" not in op else [])
            elif any(
                a.is_ref or a.type == tf.resource.as_datatype_enum for a in definition.input_arg
            ):
                found.add("variables")
        return found

    def reset_python(self) -> None:
        if "python" in self.state:
            random.setstate(self._generators[0])
            np.random.set_state(self._generators[1])


class EagerlyCalled(Program):
    """A program whose variables live outside any Session, so that all its copies share them."""

    def remember_start(self) -> None:
        self._start = [(variable, tf.identity(variable)) for variable in self.variables]

    def reset(self) -> None:
        if "variables" in self.state:
            for variable, value in self._start:
                variable.assign(value)
        self.reset_python()

    def plain_copy(self, call: Callable[..., Any], has_graph: bool = False) -> Copy:
        def first_call() -> tuple[Any, list[Any]]:
            return internals.call_with_executed_graphs(call) if has_graph else (call(), [])

        def read_variables() -> dict[str, Any]:
            return {f"{v.name}#{n}": v.numpy() for n, v in enumerate(self.variables)}

        return Copy(call, self.reset, first_call, read_variables)


class EagerProgram(EagerlyCalled):
    mode: Mode = "eager"

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.state = {"variables", "python"}  # there is no graph to say otherwise
        self._seed = internals.eager_seed()
        self.remember_start()
        # Only a call shows what it returns. Nothing is fetched from a Dataset by making it.
        if recipe.job.kind in ("survey", "drain"):
            self.returns_dataset = isinstance(self._call(), tf.data.Dataset)
            self.reset()

    def _call(self) -> Any:
        self.structure = self.recipe.function(**self.recipe.job.params)
        return self.structure

    def reset(self) -> None:
        super().reset()
        if self.recipe.job.kind != "timing":  # seeding empties the kernel cache, which costs time
            tf.random.set_seed(self._seed)

    def untouched(self) -> Copy:
        return self.plain_copy(self._call)

    def copy(self, windows: Mapping[str, int], prints: Prints) -> Copy:
        return self.untouched()


class PipelineProgram(Program):
    """A program that returns batches. It is drained, not swept."""

    def __init__(self, recipe: Recipe, mode: Mode, rebuild: Callable[[], tuple[Any, Any]]) -> None:
        super().__init__(recipe)
        self.mode = mode
        self.rebuild = rebuild
