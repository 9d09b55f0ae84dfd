"""Runs a TF1-style graph: each copy is a new Session on a rewritten import of the graph."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property, partial
from typing import Any, NamedTuple

import tensorflow as tf

from loopbench.errors import InputError
from loopbench.protocol.evidence import BuiltVariable, Mode
from loopbench.protocol.jobs import Prints
from loopbench.protocol.loop_graph import Node
from loopbench.worker.graphdef.catalogue import Catalogue
from loopbench.worker.graphdef.editing import SharedVariable, make_placeholder
from loopbench.worker.graphdef.large_constants import hold_in_variables
from loopbench.worker.graphdef.library import functions_by_name, rename_functions
from loopbench.worker.graphdef.node_reader import NodeReader
from loopbench.worker.graphdef.nodes import HELD, function_attributes, needed_nodes
from loopbench.worker.graphdef.origins import LiveOrigins, Origins
from loopbench.worker.graphdef.rewrite import Length, rewritten
from loopbench.worker.program.programs import (
    GATED,
    GatedCopy,
    LoadedProgram,
    ProgramCopy,
    Recipe,
    built_variable,
)
from loopbench.worker.tf_private.graphs import optimised_functions

v1 = tf.compat.v1
_ARGUMENT, _IMPORTABLE = re.compile(r"^(\^?)_arg_"), r"\1loopbench_arg_"  # no name may start with _


class SetUp(NamedTuple):
    """One run that puts state in place."""

    ops: list[str]
    feeds: dict[str, Any]


class SessionProgram(LoadedProgram):
    """A subclass gives the graph, what to fetch and feed, and how a Session is set up."""

    mode: Mode = "session"
    _fetches: list[str]
    _feeds: dict[str, Any]
    _reads: dict[str, str]  # the tensor that gives each variable's value
    _set_up: list[SetUp]
    _held: Sequence[SharedVariable] = ()  # its large constants

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._config = v1.ConfigProto()
        self._imports: dict[Any, tf.Graph] = {}

    def _resetting(self, session: Any) -> list[SetUp]:
        """What puts a Session that has just been set up back in that state."""
        raise NotImplementedError

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.definition, self.origins)

    def needed_ops(self, reader: NodeReader) -> list[Node]:
        return list(map(reader.node, needed_nodes(self.definition, self._fetches)))

    def _imported(
        self, settings: Mapping[str, int], prints: Prints, length: Length = None
    ) -> tf.Graph:
        changed = rewritten(
            self.definition, self.catalogue, settings, prints, self.recipe.setup.seed, length=length
        )
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(changed, name="")
        return graph

    def copy(
        self, settings: Mapping[str, int], prints: Prints, length: Length = None
    ) -> ProgramCopy:
        key = (tuple(settings.items()), prints, length)
        if key not in self._imports:
            self._imports[key] = self._imported(settings, prints, length)
        return self._copy(self._session(self._imports[key]))

    def untouched(self) -> ProgramCopy:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(self.definition, name="")
        return self._copy(self._session(graph))

    def gated(self, graph: Any, feed: str, outputs: Sequence[str], release: str) -> GatedCopy:
        graph = deepcopy(graph)
        # A Session leaves the functions out of the graph that it reports, and with them those
        # that its optimiser made for calls that it did not inline.
        called = {callee.name for node in graph.node for _, callee in function_attributes(node)}
        if called - functions_by_name(self.definition).keys():
            surveyed = self._imported({}, "capture")
            graph.library.function.extend(optimised_functions(surveyed, self._fetches))
        rename_functions(graph)
        # A Session numbers its feeds by their sorted names.
        fed, names = {}, sorted(self._feeds)
        for node in graph.node:
            node.input[:] = [_ARGUMENT.sub(_IMPORTABLE, text) for text in node.input]
            if node.op == "_Arg":
                node.name = _ARGUMENT.sub(_IMPORTABLE, node.name)
                fed[f"{GATED}/{node.name}:0"] = self._feeds[names[node.attr["index"].i]]
                make_placeholder(node)
        with self._imported({}, "keep").as_default() as host:
            # The gated graph works on the host's variables and tables, which can be initialised.
            held = {op.name: op.outputs[0] for op in host.get_operations() if _holds_state(op)}
            shared = {f"{n.name}:0": held[n.name] for n in graph.node if n.name in held}
            table, opened, *fetches = tf.import_graph_def(
                graph, shared, [f"{name}:0" for name in (feed, release, *outputs)], name=GATED
            )
        session = self._session(host, optimise=False)
        copy = self._copy(session)
        # A Session numbers its results by their sorted names.
        tensors = [name for name in self._fetches if ":" in name]
        places = [sorted(set(tensors)).index(name) for name in tensors]
        return GatedCopy(
            lambda rows: session.run(fetches, fed | {table: rows}),
            lambda: session.run(opened),
            lambda results: [results[place] for place in places],
            copy,
        )

    def _session(self, graph: tf.Graph, optimise: bool = True) -> Any:
        config = deepcopy(self._config)
        config.inter_op_parallelism_threads = self.recipe.setup.threads
        config.intra_op_parallelism_threads = tf.config.threading.get_intra_op_parallelism_threads()
        if not optimise:
            config.graph_options.rewrite_options.disable_meta_optimizer = True
            config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
        session = v1.Session(graph=graph, config=config)
        for cell in self._held:
            cell.create(session)
        for step in self._set_up:
            session.run(*step)
        return session

    def _read_variables(self, session: Any) -> dict[str, Any]:
        return deepcopy(session.run(self._reads)) if self._reads else {}

    def _copy(self, session: Any) -> ProgramCopy:
        fetches = [session.graph.as_graph_element(name) for name in self._fetches]
        fetch = fetches[0] if len(fetches) == 1 else fetches
        feeds = {session.graph.as_graph_element(name): x for name, x in self._feeds.items()}
        steps = self._resetting(session)

        def reset() -> None:
            for step in steps:
                session.run(*step)
            self.reset_python()

        def first_call() -> tuple[Any, list[Any]]:
            metadata = v1.RunMetadata()
            options = v1.RunOptions(output_partition_graphs=True)
            value = session.run(fetch, feeds, options=options, run_metadata=metadata)
            return value, list(metadata.partition_graphs)

        call = partial(session.run, fetch, feeds) if feeds else session.make_callable(fetch)
        read = partial(self._read_variables, session)
        return ProgramCopy(call, reset, first_call, read, session.close, session=session)


class BuiltGraph(SessionProgram):
    """The graph that a function built, and the tensors that it returned."""

    def __init__(self, recipe: Recipe, graph: tf.Graph, outputs: Any) -> None:
        super().__init__(recipe)
        self.graph = graph
        self.structure = outputs
        with graph.as_default():
            self._fetches, self._feeds = [x.name for x in fetchable(outputs)], {}
            if not self._fetches:
                raise InputError(
                    f"{recipe.setup.program} returned no tensor. In session mode, build the graph "
                    "and return the tensors to fetch. If it runs its own Session, leave out --mode."
                )
            self.variables = v1.global_variables() + v1.local_variables()
            self._reads = {v.name: tf.convert_to_tensor(v).name for v in self.variables}
            self._set_up = [SetUp(ops, {}) for ops in initialisers(graph)]

    @cached_property
    def origins(self) -> Origins:
        return LiveOrigins(self.graph, self.recipe.file)

    @cached_property
    def definition(self) -> Any:
        definition = self.graph.as_graph_def()
        self._held = hold_in_variables(definition, self.origins)
        return definition

    def trainable_variables(self) -> list[BuiltVariable]:
        trainable = self.graph.get_collection(v1.GraphKeys.TRAINABLE_VARIABLES)
        return list(map(built_variable, trainable))

    def untouched(self) -> ProgramCopy:
        if any(op.type == "ImmutableConst" for op in self.graph.get_operations()):
            return super().untouched()
        return self._copy(self._session(self.graph))

    def _resetting(self, session: Any) -> list[SetUp]:
        if "variables" not in self.state or not self.variables:
            return []
        start = self._read_variables(session)
        feeds = {v.initializer.inputs[1].name: start[v.name] for v in self.variables}
        return [SetUp(self._set_up[0].ops, feeds)]


def fetchable(outputs: Any) -> list[Any]:
    """The tensors and ops of a graph among what a function returned."""
    returned = tf.nest.flatten(outputs, expand_composites=True)
    read = (tf.convert_to_tensor(x) if isinstance(x, tf.Variable) else x for x in returned)
    return [x for x in read if tf.is_symbolic_tensor(x) or isinstance(x, tf.Operation)]


def initialisers(graph: tf.Graph) -> list[list[str]]:
    """The ops to run in a new Session: those of its variables, and then those of its tables."""
    keys = v1.GraphKeys
    held = graph.get_collection(keys.GLOBAL_VARIABLES) + graph.get_collection(keys.LOCAL_VARIABLES)
    groups = ([v.initializer for v in held], graph.get_collection(keys.TABLE_INITIALIZERS))
    return [[op.name for op in ops] for ops in groups if ops]


def _holds_state(op: tf.Operation) -> bool:
    if op.inputs or not op.outputs or HELD in op.name:
        return False
    return op.outputs[0].dtype == tf.resource or op.op_def.output_arg[0].is_ref
