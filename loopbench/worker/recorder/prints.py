"""Notes every print that a program's calls and datasets hold, with its line.

An answer on the order of one call's prints can then name those that it leaves out.
"""

import inspect
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from loopbench.graph.body import closure
from loopbench.graph.effects import is_print
from loopbench.protocol.recording import PrintRunner, RecordedPrint
from loopbench.worker.graphdef.library import called_by, functions_behind
from loopbench.worker.graphdef.origins import Origins
from loopbench.worker.pipelines.upstream import runners_by_queue
from loopbench.worker.recorder.saving import CataloguedCall, GraphCall, UsersLines
from loopbench.worker.recorder.session_call import SessionCall
from loopbench.worker.tf_private.datasets import functions_of, input_datasets
from loopbench.worker.tf_private.functions import function_definition
from loopbench.worker.tf_private.python_callbacks import function_behind


def prints_of_call(call: GraphCall, catalogued: CataloguedCall) -> Iterator[RecordedPrint]:
    """Its own, and those of the input pipelines that its graph builds or reads."""
    catalogue = catalogued.catalogue
    for site in catalogue.sites.values():
        in_pipeline = site.owner in catalogue.opaque
        if runner := _runner_of(site.node, "pipeline" if in_pipeline else "call"):
            yield RecordedPrint(source=site.source, run_by=runner)
    if isinstance(call, SessionCall) and (inputs := list(filter(call.is_input, call.ops))):
        graph = call.session.graph
        yield from _in_pipeline(graph, _feeding(graph, inputs), catalogued.origins)


def prints_of_dataset(dataset: tf.data.Dataset, program_file: str) -> Iterator[RecordedPrint]:
    for stage in closure([dataset], input_datasets):
        for function in functions_of(stage):
            origins = UsersLines(function.graph, program_file, "")
            yield from _in_pipeline(function.graph, function.graph.get_operations(), origins)


def _feeding(graph: tf.Graph, inputs: list[tf.Operation]) -> list[tf.Operation]:
    """All that comes before these ops, also on the threads that fill their queues."""
    runners = runners_by_queue(graph)

    def before(op: tf.Operation) -> list[tf.Operation]:
        fills = (fill for runner in runners.get(op.name, ()) for fill in runner.enqueue_ops)
        return [getattr(x, "op", x) for x in (*op.inputs, *op.control_inputs, *fills)]

    # What an input op waits for by a control edge is part of no pipeline.
    return list(closure((x.op for op in inputs for x in op.inputs[:2]), before))


def _in_pipeline(
    graph: tf.Graph, ops: list[tf.Operation], origins: Origins
) -> Iterator[RecordedPrint]:
    own = [op.node_def for op in ops if op.type != "Const"]  # reading one would copy its value
    functions = functions_behind(called_by(own), lambda name: function_definition(graph, name))
    for function, nodes in [(None, own), *((called, called.node_def) for called in functions)]:
        for node in nodes:
            if runner := _runner_of(node, "pipeline"):
                yield RecordedPrint(source=origins.source(function, node.name), run_by=runner)


def _runner_of(node: Any, of_ops: PrintRunner) -> PrintRunner | None:
    """None unless the node prints. A callback is taken to print if its own code names `print`."""
    if is_print(node.op):
        return of_ops
    if "PyFunc" in node.op:
        callback = inspect.unwrap(function_behind(node.attr["token"].s.decode()))
        if (code := getattr(callback, "__code__", None)) and "print" in code.co_names:
            return "callback"
    return None
