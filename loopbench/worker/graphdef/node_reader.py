"""Reads TensorFlow's nodes into plain data, with the functions and datasets that they run."""

import contextlib
import functools
import itertools
import re
from dataclasses import replace
from typing import Any, Literal

import tensorflow as tf

from loopbench.graph.effects import OpEffect, effect_of, listed_effect, order_inside
from loopbench.graph.kernels import ADDS
from loopbench.protocol.loop_graph import Loop, LoopGraph, Node, Nodes, Opaque, Source
from loopbench.worker.graphdef.collisions import Collisions
from loopbench.worker.graphdef.library import (
    called_by,
    functions_behind,
    functions_by_name,
    name_of,
)
from loopbench.worker.graphdef.nodes import (
    HELD,
    control_inputs,
    data_inputs,
    endpoint,
    keeps_order,
    must_compile,
    node_name,
)
from loopbench.worker.graphdef.origins import Origins
from loopbench.worker.tf_private.datasets import iterated_datasets
from loopbench.worker.tf_private.eager import has_op_determinism, resource_behind
from loopbench.worker.tf_private.functions import registered_function
from loopbench.worker.tf_private.graphs import op_definition

_RESOURCE = tf.resource.as_datatype_enum
_REF_FORM = re.compile(r"Ref(?=Enter|Exit|Merge|Switch|NextIteration|Identity)")
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # the shared_name that means "share nothing"
IGNORE_EXTERNAL_STATE = 1


def serialised(dataset: tf.Tensor) -> Any:
    """The GraphDef that would build the dataset which a variant tensor holds."""
    data = tf.raw_ops.DatasetToGraphV2(
        input_dataset=dataset,
        external_state_policy=IGNORE_EXTERNAL_STATE,
        strip_device_assignment=True,
    )
    return tf.compat.v1.GraphDef.FromString(data.numpy())


class NodeReader:
    """`functions` gathers all that the nodes run. They get source lines from `origins`."""

    def __init__(self, definition: Any, origins: Origins | None = None) -> None:
        """`definition` is the GraphDef of the program."""
        self.functions: dict[str, Nodes] = {}
        self._library = functions_by_name(definition)
        self._collisions = Collisions(definition)
        self._origins = origins
        self._iterated = functools.cache(iterated_datasets)
        self._datasets = itertools.count()

    def node(self, node: Any) -> Node:
        """Also reads the functions that it runs."""
        read = self._node(node)
        for function in functions_behind(read.calls, self._unread):
            self.functions[name_of(function)] = self._function(function)
        return read

    def graph(
        self, nodes: Nodes, loops: dict[str, Loop] | None = None, unknown: Opaque | None = None
    ) -> LoopGraph:
        """Nodes that were read, with their functions and the settings that their kernels obey."""
        alone = tf.config.threading.get_intra_op_parallelism_threads() == 1
        return LoopGraph(nodes, loops or {}, unknown, self.functions, has_op_determinism(), alone)

    def colliding(self, function: Any, node: Any) -> int | None:
        """As a Node has it, for a NodeDef of the program as it was built."""
        is_needed = self._origins and order_inside(node.op) == "threads"
        return self._collisions.of(function, node.name) if is_needed else None

    def _node(self, node: Any) -> Node:
        if HELD in node.name and node.op in ("VarHandleOp", "ReadVariableOp"):
            after = tuple(node_name(text) for text in node.input)
            return Node(node.name, "Const", node.name, controls=after)
        definition = op_definition(node.op)
        calls = tuple(map(self._own_name, called_by([node])))
        called = [self._library[name] for name in calls if name in self._library]
        op = _REF_FORM.sub("", node.op) if definition else calls[0]
        signature = definition or (called[0].signature if called else None)
        inputs, outputs = (signature.input_arg, signature.output_arg) if signature else ((), ())
        # Of an op that takes any type, only one that runs functions can use a handle.
        handed = _handles(node, inputs, any_type=bool(calls))
        routes = op != "_Arg" and listed_effect(op) == OpEffect("route")
        return Node(
            name=node.name,
            op=op,
            path=node.name,
            inputs=tuple(map(endpoint, data_inputs(node))),
            controls=tuple(name[1:] for name in control_inputs(node)),
            stateful=signature is None or signature.is_stateful,
            holds=None if routes else next(filter(None, _handles(node, outputs, True)), None),
            state_inputs=tuple(place for place, handle in enumerate(handed) if handle),
            resource=_resource_name(node),
            calls=calls,
            compiled=op.startswith("XlaLaunch")
            or any(must_compile(n.attr) for n in (node, *called)),
            sloppy=keeps_order(node) is False,
            exact=(op in ADDS or bool(order_inside(op))) and _is_exact(node),
            truth=_truth(node),
        )

    def _own_name(self, name: str) -> str:
        """The name that the program gave a function. Copying and optimising add to that name."""
        if built := [known for known in self._library if name.startswith(known)]:
            return max(built, key=len)
        if function := registered_function(name):
            self._library[name] = function
        return name

    def _unread(self, name: str) -> Any:
        name = self._own_name(name)
        return None if name in self.functions else self._library.get(name)

    def _function(self, function: Any) -> Nodes:
        nodes = {}
        for argument in function.signature.input_arg:
            name, is_handle = argument.name, argument.type == _RESOURCE
            nodes[name] = Node(name, "_Arg", name, holds="resource" if is_handle else None)
        for written in function.node_def:
            node = self._node(written)
            may_vary = node.op in (*ADDS, "Merge") or order_inside(node.op)
            if node.holds or may_vary or effect_of(node).does not in ("route", "compute"):
                source = self._source(name_of(function), node.name)
                node = replace(node, source=source, colliding=self.colliding(function, written))
            nodes[node.name] = node
        return nodes

    def _source(self, function: str, name: str | None = None) -> Source | None:
        """The source line of one op, or else the line that had the function traced."""
        if not self._origins or not (definition := self._library.get(function)):
            return None
        first = (part.name for part in (*definition.signature.input_arg, *definition.node_def))
        sources = (self._origins.source(definition, node) for node in ([name] if name else first))
        return next(filter(None, sources), None)

    def captured(self, node: Node, tensor: tf.Tensor, read_at: Source | None = None) -> Node:
        """Adds to an argument what it brings in: a resource's name, or a dataset."""
        if tensor.dtype == tf.resource:
            resource = resource_behind(tensor)
            node = replace(node, resource=resource.name, holds="resource")
            if not resource.is_iterator:
                return node
            dataset = self._iterated().get(resource.name)
            tensor = None if dataset is None else tf.data.experimental.to_variant(dataset)
        elif tensor.dtype != tf.variant or not is_dataset(tensor):
            return node
        name = f"dataset {next(self._datasets)}"
        with contextlib.suppress(tf.errors.OpError):  # then it counts as an unseen function
            if tensor is not None:
                self.functions[name] = self._stages(serialised(tensor), read_at)
        return replace(node, calls=(name,), source=read_at)

    def _stages(self, graph: Any, read_at: Source | None) -> Nodes:
        """A dataset's stages. Its other nodes only copy the variables and tables that they use."""
        self._library |= functions_by_name(graph)
        stages = (self.node(node) for node in graph.node if "Dataset" in node.op)
        return {
            stage.name: replace(
                stage,
                inputs=(),
                controls=(),
                source=next(filter(None, map(self._source, stage.calls)), read_at),
            )
            for stage in stages
        }


def is_dataset(variant: tf.Tensor) -> bool:
    try:
        tf.raw_ops.DatasetCardinality(input_dataset=variant)
    except tf.errors.InvalidArgumentError:
        return False
    return True


def _truth(node: Any) -> bool | None:
    if node.op != "Const":
        return None
    value = node.attr["value"].tensor
    is_flag = value.dtype == tf.bool.as_datatype_enum and not value.tensor_shape.dim
    return bool(tf.make_ndarray(value)) if is_flag else None


def _is_exact(node: Any) -> bool:
    types = (tf.as_dtype(node.attr[key].type) for key in ("dtype", "T") if key in node.attr)
    return not any(dtype.is_floating or dtype.is_complex for dtype in types)


def _handles(node: Any, arguments: Any, any_type: bool) -> list[Literal["ref", "resource"] | None]:
    """For each tensor that an OpDef's arguments stand for, the kind of handle that it is."""
    found: list[Literal["ref", "resource"] | None] = []
    for argument in arguments:
        types = [argument.type]
        if argument.type_list_attr in node.attr:
            types = node.attr[argument.type_list_attr].list.type
        elif argument.type_attr in node.attr:
            types = [node.attr[argument.type_attr].type]
        if argument.number_attr in node.attr:
            types = types * node.attr[argument.number_attr].i
        counts = any_type or argument.type == _RESOURCE
        for dtype in types:
            found.append(
                "ref" if argument.is_ref else "resource" if counts and dtype == _RESOURCE else None
            )
    return found


def _resource_name(node: Any) -> str | None:
    """TensorFlow finds a resource by its container and shared_name, and not by its node."""
    if node.op.startswith("TensorArrayGrad"):
        return node.attr["source"].s.decode(errors="replace")
    container, name = (
        node.attr[key].s.decode(errors="replace") if key in node.attr else ""
        for key in ("container", "shared_name")
    )
    by_node = "use_node_name_sharing" in node.attr and node.attr["use_node_name_sharing"].b
    if by_node or node.op in ("Variable", "VariableV2"):
        name = name or node.name
    named = (name or node.op == "VarHandleOp") and name != _ANONYMOUS
    return f"{container or 'localhost'}/{name}" if named else None
