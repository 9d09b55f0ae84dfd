"""One call of a tf.function from eager code."""

import itertools
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal

import tensorflow as tf

from loopbench.protocol.journal import Compiled
from loopbench.protocol.recording import SavedFunction
from loopbench.worker.graphdef.catalogue import Given, variables_among
from loopbench.worker.graphdef.library import fill_library
from loopbench.worker.graphdef.nodes import must_compile
from loopbench.worker.graphdef.origins import LiveOrigins
from loopbench.worker.program import fingerprints
from loopbench.worker.recorder.saving import InputSize, SavedStart
from loopbench.worker.saved.function_inputs import InputSaver
from loopbench.worker.saved.store import Store
from loopbench.worker.tf_private.functions import (
    argument_names,
    attributes_within,
    registered_function,
    variables_of,
)
from loopbench.worker.tf_private.patch_function_calls import Caller

_DECORATION = re.compile(r"^(__inference_|__forward_|signature_wrapper_)+|(_\d+)+$")


class FunctionCall:
    mode: Literal["function", "session"] = "function"
    session = None

    def __init__(
        self,
        function: Any,
        inputs: Sequence[tf.Tensor],
        run: Callable[[], Any],
        caller: Caller | None = None,
    ) -> None:
        self._function, self._inputs, self._run = function, inputs, run
        self.key: Hashable = function.name
        self.caller = caller
        self.stands_for: FunctionCall = self  # the call of which this one is a retrace

    @property
    def python_function(self) -> Any:
        return self.caller.function.python_function if self.caller else None

    @property
    def can_be_retraced(self) -> bool:
        """Under a GradientTape, a call also returns what its gradient needs."""
        return bool(self.caller) and tf.compat.as_str(self.key).startswith("__inference_")

    @property
    def name(self) -> str:
        name = tf.compat.as_str(self._function.name).removeprefix("__inference_")
        return _DECORATION.sub("", name.replace("__backward_", "gradient_of_"))

    @property
    def inputs(self) -> Sequence[tf.Tensor]:
        return self._inputs

    @property
    def arguments(self) -> list[tuple[str | None, Any]]:
        """Each tensor with its name, unless it is captured, and then the plain Python values."""
        graph = self._function.graph
        own = graph.inputs[: len(graph.inputs) - len(graph.internal_captures)]
        tensors = itertools.zip_longest((x.op.name for x in own[: len(self._inputs)]), self._inputs)
        if not self.caller:
            return list(tensors)
        names = argument_names(self.caller.function)
        given = [*zip(names, self.caller.args, strict=False), *self.caller.kwargs.items()]
        return [*tensors, *((name, x) for name, x in given if isinstance(x, int | float | str))]

    @property
    def variables(self) -> Sequence[Any]:
        return variables_of(self._function.graph)

    @property
    def compiled(self) -> Compiled:
        whole, *parts = map(must_compile, attributes_within(self._function))
        return "whole" if whole else "part" if any(parts) else "nothing"

    @property
    def gives_values(self) -> bool:
        return bool(self._function.graph.outputs)

    def own_outputs(self, outputs: Sequence[Any] | None) -> Sequence[Any]:
        """Under a GradientTape, a call also returns what its gradient needs."""
        if not tf.compat.as_str(self.key).startswith("__forward_"):
            return outputs or ()
        returned = tf.nest.flatten(self._function.graph.structured_outputs, expand_composites=True)
        return (outputs or ())[: sum(part is not None for part in returned)]

    @property
    def given(self) -> Given:
        return variables_among(self._inputs, self.variables)

    def run(self) -> Any:
        return self._run()

    def from_python(self) -> Any:
        """Makes the call again, as the program made it."""
        if not self.caller:
            return self._run()
        return self.caller.function(*self.caller.args, **self.caller.kwargs)

    def size(self) -> InputSize:
        tensors = (x for x in self._inputs if isinstance(x, tf.Tensor))
        return InputSize.of(x for x in tensors if x.dtype not in (tf.resource, tf.variant))

    def definition(self) -> tuple[Any, tf.Graph, str]:
        graph, top = tf.compat.v1.GraphDef(), tf.compat.as_str(self._function.name)
        graph.versions.CopyFrom(self._function.graph.graph_def_versions)
        fill_library(graph, registered_function, top)
        return graph, self._function.graph, top

    def start(self, definition: Any, store: Store, origins: LiveOrigins) -> SavedStart:
        graph, inputs = self._function.graph, list(map(tf.convert_to_tensor, self._inputs))
        # A retrace lists the inputs of the first trace first, so each variable keeps its place.
        first = self.stands_for
        earlier = [] if first is self else list(map(tf.convert_to_tensor, first._inputs))
        known = [*variables_of(graph), *variables_of(first._function.graph)]
        saver = InputSaver(store, [*earlier, *inputs], known)
        threading = tf.config.threading
        return SavedStart(
            SavedFunction(
                name=tf.compat.as_str(self._function.name),
                values=saver.values,
                inputs=saver.inputs[len(earlier) :],
            ),
            definition,
            self._run,
            lambda outputs: fingerprints.flatten([outputs, saver.read_variables()]),
            _skeleton(graph.structured_outputs),
            lambda outputs: any("GPU" in x.device for x in (*inputs, *(outputs or ()))),
            (
                threading.get_inter_op_parallelism_threads(),
                threading.get_intra_op_parallelism_threads(),
            ),
            saver.graphs,
            saver.variables,
            saver.notes,
        )


def _skeleton(returned: Any) -> Any:
    if isinstance(returned, Mapping):
        return {str(key): _skeleton(part) for key, part in returned.items()}
    if isinstance(returned, (list, tuple)):
        return list(map(_skeleton, returned))
    return None if returned is None else 0
