"""Runs a tf.function: each copy is a new tf.function that calls a rewritten FunctionDef.

Calling the FunctionDef, rather than importing its ops, keeps its attributes and the list of side
effects that must run.
"""

import functools
import inspect
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import tensorflow as tf

from loopbench.protocol.evidence import Mode
from loopbench.protocol.jobs import Prints
from loopbench.protocol.loop_graph import Node, Source
from loopbench.worker.graphdef.catalogue import Catalogue, variables_among
from loopbench.worker.graphdef.editing import NodeBuilder, become, make_placeholder
from loopbench.worker.graphdef.library import (
    GraphBody,
    functions_by_name,
    name_of,
    rename_functions,
)
from loopbench.worker.graphdef.node_reader import NodeReader
from loopbench.worker.graphdef.nodes import must_compile, needed_nodes
from loopbench.worker.graphdef.origins import LiveOrigins, Origins
from loopbench.worker.graphdef.rewrite import Length, rewritten
from loopbench.worker.program.programs import GATED, EagerlyCalled, GatedCopy, ProgramCopy, Recipe
from loopbench.worker.sources import jit_source, source_at
from loopbench.worker.tf_private.functions import WRAPPER, default_inputs, register_functions


def add_call(graph: Any, function: Any) -> None:
    """Adds to a GraphDef one call of a FunctionDef, with a placeholder for each input."""
    # This attribute would hide the whole program behind the call.
    functions_by_name(graph)[name_of(function)].attr.pop("_noinline", None)
    builder, signature = NodeBuilder(GraphBody(graph)), function.signature
    takes = [tf.as_dtype(argument.type) for argument in signature.input_arg]
    gives = [tf.as_dtype(argument.type) for argument in signature.output_arg]
    inputs = [
        builder.add("Placeholder", name=f"input{n}", dtype=dtype) for n, dtype in enumerate(takes)
    ]
    call = builder.node("StatefulPartitionedCall", *inputs, name=WRAPPER, Tin=takes, Tout=gives)
    call.attr["f"].func.name = signature.name


class FunctionProgram(EagerlyCalled):
    """A subclass gives the function, its `definition` as one call of it, and its inputs."""

    mode: Mode = "function"
    _function_def: Any

    @functools.cached_property
    def _inputs(self) -> list[tf.Tensor]:
        raise NotImplementedError

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        given = variables_among(self._inputs, self.variables)
        return Catalogue(self.definition, self.origins, self._function_def.signature.name, given)

    def needed_ops(self, reader: NodeReader) -> list[Node]:
        arguments = [reader.captured(Node("", "_Arg", ""), tensor) for tensor in self._inputs]
        return [*arguments, reader.node(self.definition.node[-1])]

    def _capture_inputs(self) -> list[tf.Tensor]:
        """The inputs, as seen from the function that is being traced."""
        inside, declared, captured = tf.compat.v1.get_default_graph(), self._function_def, []
        for number, tensor in enumerate(self._inputs):
            if tensor.dtype in (tf.resource, tf.variant):
                captured.append(inside.capture(tensor))
                continue
            # A plain capture fixes the shape and makes a small tensor a constant, and the
            # optimiser would then spare the copy work that the program has to do.
            attributes = declared.arg_attr[number].attr if number in declared.arg_attr else {}
            known = attributes.get("_output_shapes")
            spec = tf.TensorSpec(known.list.shape[0] if known else None, tensor.dtype)
            captured.append(inside.capture_call_time_value(lambda x=tensor: x, spec, key=number))
        return captured

    def copy(
        self, settings: Mapping[str, int], prints: Prints, length: Length = None
    ) -> ProgramCopy:
        # `tune` wraps even a compiled function, so that every option pays the same for its call.
        if self.compiled_at and not self.recipe.setup.rewrite:
            return self.untouched()
        top = self._function_def.signature.name
        graph = rewritten(
            self.definition, self.catalogue, settings, prints, self.recipe.setup.seed, top, length
        )
        rename_functions(graph)
        register_functions(graph.library)
        compiles = must_compile(self._function_def.attr)
        # An older XLA refuses a placeholder, even one whose place an input has taken.
        for node in (node for node in graph.node if compiles and node.op == "Placeholder"):
            become(node, "NoOp", [])

        @tf.function(autograph=False, jit_compile=compiles or None)
        def wrapper() -> Any:
            inputs = {f"input{n}": x for n, x in enumerate(self._capture_inputs())}
            (call,) = tf.import_graph_def(graph, inputs, [WRAPPER], name="")
            return call.outputs[0] if len(call.outputs) == 1 else call.outputs

        return self.plain_copy(wrapper, has_graph=True)

    def gated(self, graph: Any, feed: str, outputs: Sequence[str], release: str) -> GatedCopy:
        graph = deepcopy(graph)
        rename_functions(graph)
        register_functions(graph.library)
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        arguments = {node.attr["index"].i: node for node in graph.node if node.op == "_Arg"}
        for node in arguments.values():
            make_placeholder(node)

        def function_of(wanted: Sequence[str], *fed: tf.TensorSpec) -> Any:
            # TensorFlow's own pruning rebuilds a loop op by op, which fails for some loops.
            part = deepcopy(graph)
            del part.node[:]
            part.node.extend(needed_nodes(graph, [*wanted, *(n.name for n in arguments.values())]))

            def build(*rows: tf.Tensor) -> list[tf.Tensor]:
                # Capturing the inputs as `copy` does numbers them as in the executed graph.
                self._capture_inputs()
                inside = tf.compat.v1.get_default_graph()
                numbered = [*inside.internal_captures, *inside.deferred_internal_captures]
                inputs = {f"{feed}:0": table for table in rows} | {
                    use: numbered[k]
                    for k, node in arguments.items()
                    for use in (f"{node.name}:0", f"^{node.name}")
                }
                return tf.import_graph_def(part, inputs, [f"{n}:0" for n in wanted], name=GATED)

            # Unlike tf.function, wrap_function puts no order on the side effects.
            return tf.compat.v1.wrap_function(build, fed)

        call = function_of(outputs, tf.TensorSpec([None, 4], tf.int32))
        return GatedCopy(
            lambda rows: call(tf.constant(rows)),
            lambda: function_of([release])(),
            lambda results: results,
            self.untouched(),
        )


class TracedFunction(FunctionProgram):
    def __init__(self, recipe: Recipe, function: Any) -> None:
        super().__init__(recipe)
        self._function = function
        self._concrete = function.get_concrete_function(**recipe.setup.params)
        self._function_def = self._concrete.function_def
        self.structure = self._concrete.structured_outputs
        self.returns_dataset = isinstance(self.structure, (tf.data.Dataset, tf.data.DatasetSpec))
        self.variables = list(
            {id(v): v for v in (*self.variables, *self._concrete.variables)}.values()
        )
        self.remember_start()

    @functools.cached_property
    def origins(self) -> Origins:
        top = self._function_def.signature.name
        return LiveOrigins(self._concrete.graph, self.recipe.file, top)

    @functools.cached_property
    def compiled_at(self) -> Source | None:
        if not must_compile(self._function_def.attr):
            return None
        code = inspect.unwrap(self._function.python_function).__code__
        last_line = max(line or 0 for _, _, line in code.co_lines())
        own_line = source_at(code.co_filename, code.co_firstlineno)
        return jit_source([(code.co_filename, last_line)]) or own_line

    @functools.cached_property
    def _inputs(self) -> list[tf.Tensor]:
        given = default_inputs(self._function, self._concrete, self.recipe.setup.params)
        with tf.init_scope():  # a copy may ask for these while it is being traced
            return list(map(tf.convert_to_tensor, (*given, *self._concrete.captured_inputs)))

    @functools.cached_property
    def definition(self) -> Any:
        graph = self._concrete.graph.as_graph_def()
        del graph.node[:]
        graph.ClearField("debug_info")
        graph.library.function.append(self._function_def)
        add_call(graph, self._function_def)
        return graph

    def untouched(self) -> ProgramCopy:
        return self.plain_copy(functools.partial(self._function, **self.recipe.setup.params))
