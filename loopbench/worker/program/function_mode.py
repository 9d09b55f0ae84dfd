"""Runs a tf.function: each copy is a new tf.function that calls a rewritten FunctionDef.

Calling the FunctionDef, rather than importing its ops, keeps its attributes and the list of side
effects that must run.
"""

import functools
import inspect
import linecache
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import tensorflow as tf

from loopbench.protocol.jobs import Mode
from loopbench.protocol.loop_graph import Source
from loopbench.worker import internals
from loopbench.worker.program.catalogue import Catalogue, must_compile
from loopbench.worker.program.programs import GATED, Copy, EagerlyCalled, Gated, Recipe
from loopbench.worker.program.rewrite import Prints, rename_functions, rewritten
from loopbench.worker.program.sources import source_at


class FunctionProgram(EagerlyCalled):
    mode: Mode = "function"

    def __init__(self, recipe: Recipe, function: Any) -> None:
        super().__init__(recipe)
        self._function = function
        self._concrete = function.get_concrete_function(**recipe.job.params)
        self.structure = self._concrete.structured_outputs
        self.returns_dataset = isinstance(self.structure, (tf.data.Dataset, tf.data.DatasetSpec))
        compiled = must_compile(self._concrete.function_def.attr)
        self.compiled_at = _jit_line(function.python_function) if compiled else None
        self.catalogue = Catalogue(self._concrete.graph, recipe.file, compiled)
        self.variables = list(
            {id(v): v for v in (*self.variables, *self._concrete.variables)}.values()
        )
        self.remember_start()

    @functools.cached_property
    def definition(self) -> Any:
        """A GraphDef of one call of the program, with a placeholder for each captured input."""
        function = self._concrete.function_def
        graph = self._concrete.graph.as_graph_def()
        del graph.node[:]
        graph.ClearField("debug_info")
        graph.library.function.append(function)
        inputs = [argument.type for argument in function.signature.input_arg]
        for index, dtype in enumerate(inputs):
            graph.node.add(name=f"input{index}", op="Placeholder").attr["dtype"].type = dtype
        call = graph.node.add(name=internals.WRAPPER, op="StatefulPartitionedCall")
        call.input.extend(f"input{index}" for index in range(len(inputs)))
        call.attr["f"].func.name = function.signature.name
        call.attr["Tin"].list.SetInParent()
        call.attr["Tin"].list.type.extend(inputs)
        call.attr["Tout"].list.SetInParent()
        call.attr["Tout"].list.type.extend(a.type for a in function.signature.output_arg)
        return graph

    def untouched(self) -> Copy:
        return self.plain_copy(functools.partial(self._function, **self.recipe.job.params))

    def copy(self, windows: Mapping[str, int], prints: Prints) -> Copy:
        if self.compiled_at:
            return self.untouched()
        assert self.catalogue
        top = self._concrete.function_def.signature.name
        graph = rewritten(
            self.definition, self.catalogue, windows, prints, self.recipe.job.seed, top
        )
        rename_functions(graph)
        internals.register_functions(graph.library)

        @tf.function(autograph=False)
        def wrapper() -> Any:
            captured = {
                f"input{n}": tf.convert_to_tensor(x)
                for n, x in enumerate(self._concrete.captured_inputs)
            }
            inputs = {
                name: tf.compat.v1.get_default_graph().capture(x) for name, x in captured.items()
            }
            (call,) = tf.import_graph_def(graph, inputs, [internals.WRAPPER], name="")
            return call.outputs[0] if len(call.outputs) == 1 else call.outputs

        return self.plain_copy(wrapper, has_graph=True)

    def gated(self, graph: Any, feed: str, outputs: Sequence[str], release: str) -> Gated:
        graph = deepcopy(graph)
        rename_functions(graph)
        internals.register_functions(graph.library)
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        arguments = {node.attr["index"].i: node for node in graph.node if node.op == "_Arg"}
        for node in arguments.values():
            dtype = node.attr["T"].type
            node.op = "Placeholder"
            node.ClearField("attr")
            node.attr["dtype"].type = dtype
        imported: list[tf.Tensor] = []

        def build() -> None:
            # Captured as `copy` captures them, they get the numbers that its arguments had.
            inside = tf.compat.v1.get_default_graph()
            for x in self._concrete.captured_inputs:
                inside.capture(tf.convert_to_tensor(x))
            inputs = {f"{n.name}:0": inside.internal_captures[k] for k, n in arguments.items()}
            wanted = [f"{name}:0" for name in (feed, release, *outputs)]
            imported.extend(tf.import_graph_def(graph, inputs, wanted, name=GATED))

        # Unlike tf.function, wrap_function puts no order on the side effects.
        whole = tf.compat.v1.wrap_function(build, [])
        table, opened, *fetches = imported
        call, copy = whole.prune(table, fetches), self.untouched()
        return Gated(
            lambda rows: call(tf.constant(rows)),
            lambda: whole.prune([], opened)(),
            lambda results: results,
            copy,
        )


def _jit_line(function: Any) -> Source:
    """The line that asks for XLA: the nearest one that says jit_compile."""
    code = inspect.unwrap(function).__code__
    lines = linecache.getlines(code.co_filename)
    asking = [n for n, text in enumerate(lines, 1) if "jit_compile" in text]
    nearest = min(asking, key=lambda n: abs(n - code.co_firstlineno), default=code.co_firstlineno)
    return source_at(code.co_filename, nearest)
