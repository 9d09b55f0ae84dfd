"""Runs a TF1-style graph: each copy is a new Session on a rewritten import of the graph."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import tensorflow as tf

from loopbench.errors import InputError
from loopbench.protocol.evidence import Mode
from loopbench.protocol.jobs import Prints
from loopbench.protocol.loop_graph import Node
from loopbench.worker import internals
from loopbench.worker.program.catalogue import Catalogue
from loopbench.worker.program.node_defs import function_attributes, needed_nodes
from loopbench.worker.program.node_reader import NodeReader
from loopbench.worker.program.programs import GATED, Copy, Gated, Program, Recipe
from loopbench.worker.program.rewrite import rename_functions, rewritten

v1 = tf.compat.v1


class SessionProgram(Program):
    mode: Mode = "session"

    def __init__(self, recipe: Recipe, graph: tf.Graph, outputs: Any) -> None:
        super().__init__(recipe)
        self.graph = graph
        self.structure = outputs
        with graph.as_default():
            returned = tf.nest.flatten(outputs, expand_composites=True)
            fetched = [
                tf.convert_to_tensor(x) if isinstance(x, tf.Variable) else x for x in returned
            ]
            self._fetches = [x.name for x in fetched if isinstance(x, (tf.Tensor, tf.Operation))]
            if not self._fetches:
                raise InputError(
                    f"{recipe.setup.program} returned no tensor. In session mode, build the graph "
                    "and return the tensors to fetch; loopbench makes the Session."
                )
            self.variables = v1.global_variables() + v1.local_variables()
            self._reads = [tf.convert_to_tensor(variable).name for variable in self.variables]
            self._set_up = [variable.initializer.name for variable in self.variables]
            self._tables = [op.name for op in graph.get_collection(v1.GraphKeys.TABLE_INITIALIZERS)]
        self._imports: dict[Any, tf.Graph] = {}

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.graph, self.recipe.file)

    @cached_property
    def definition(self) -> Any:
        return self.graph.as_graph_def()

    def needed_ops(self, reader: NodeReader) -> list[Node]:
        return list(map(reader.node, needed_nodes(self.definition, self._fetches)))

    def trainable_variables(self) -> list[Any]:
        return self.graph.get_collection(v1.GraphKeys.TRAINABLE_VARIABLES)

    def _imported(self, windows: Mapping[str, int], prints: Prints) -> tf.Graph:
        changed = rewritten(
            self.definition, self.catalogue, windows, prints, self.recipe.setup.seed
        )
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(changed, name="")
        return graph

    def copy(self, windows: Mapping[str, int], prints: Prints) -> Copy:
        key = (tuple(windows.items()), prints)
        if key not in self._imports:
            self._imports[key] = self._imported(windows, prints)
        return self._copy(self._session(self._imports[key]), self._fetches)

    def untouched(self) -> Copy:
        return self._copy(self._session(self.graph), self._fetches)

    def gated(self, graph: Any, feed: str, outputs: Sequence[str], release: str) -> Gated:
        graph = deepcopy(graph)
        # A Session leaves the functions out of the graph that it reports, and with them those
        # that its optimiser made for calls that it did not inline.
        called = {one.name for node in graph.node for _, one in function_attributes(node)}
        if called - {function.signature.name for function in self.definition.library.function}:
            surveyed = self._imported({}, "capture")
            graph.library.function.extend(internals.optimised_functions(surveyed, self._fetches))
        rename_functions(graph)
        with self._imported({}, "keep").as_default() as host:
            # The gated graph works on the host's variables and tables, which can be initialised.
            held = {op.name: op.outputs[0] for op in host.get_operations() if _holds_state(op)}
            shared = {f"{n.name}:0": held[n.name] for n in graph.node if n.name in held}
            table, opened, *fetches = tf.import_graph_def(
                graph, shared, [f"{name}:0" for name in (feed, release, *outputs)], name=GATED
            )
        session = self._session(host, optimise=False)
        copy = self._copy(session, self._fetches)
        # A Session numbers its results by their sorted names.
        tensors = [name for name in self._fetches if ":" in name]
        places = [sorted(set(tensors)).index(name) for name in tensors]
        return Gated(
            session.make_callable(fetches, [table]),
            lambda: session.run(opened),
            lambda results: [results[place] for place in places],
            copy,
        )

    def _session(self, graph: tf.Graph, optimise: bool = True) -> Any:
        config = v1.ConfigProto(
            inter_op_parallelism_threads=self.recipe.setup.threads,
            intra_op_parallelism_threads=tf.config.threading.get_intra_op_parallelism_threads(),
        )
        if not optimise:
            config.graph_options.rewrite_options.disable_meta_optimizer = True
            config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
        session = v1.Session(graph=graph, config=config)
        for ops in filter(None, (self._set_up, self._tables)):
            session.run(ops)
        return session

    def _copy(self, session: Any, names: Sequence[str]) -> Copy:
        fetches = [session.graph.as_graph_element(name) for name in names]
        fetch = fetches[0] if len(fetches) == 1 else fetches

        def read_variables() -> dict[str, Any]:
            arrays = session.run(self._reads) if self._reads else []
            return {
                v.name: array.copy() if hasattr(array, "copy") else array
                for v, array in zip(self.variables, arrays, strict=True)
            }

        start = list(read_variables().values()) if "variables" in self.state else []
        feed = {
            v.initializer.inputs[1].name: a for v, a in zip(self.variables, start, strict=False)
        }

        def reset() -> None:
            if feed:
                session.run(self._set_up, feed)
            self.reset_python()

        def first_call() -> tuple[Any, list[Any]]:
            metadata = v1.RunMetadata()
            options = v1.RunOptions(output_partition_graphs=True)
            value = session.run(fetch, options=options, run_metadata=metadata)
            return value, list(metadata.partition_graphs)

        return Copy(session.make_callable(fetch), reset, first_call, read_variables, session.close)


def _holds_state(op: tf.Operation) -> bool:
    if op.inputs or not op.outputs:
        return False
    return op.outputs[0].dtype == tf.resource or op.op_def.output_arg[0].is_ref
