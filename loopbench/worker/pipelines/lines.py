"""The user's line behind each node of a pipeline.

An eager dataset keeps no Python stack, and a one-shot iterator's copy of one has the wrong stack.
So each dataset is given a name that stands for the stack which made it, and its node keeps that.
"""

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager

import tensorflow as tf

from loopbench.protocol.loop_graph import Source
from loopbench.worker.graphdef.library import PlacedNode
from loopbench.worker.graphdef.origins import LiveOrigins
from loopbench.worker.sources import current_stack, source_of
from loopbench.worker.tf_private.datasets import dataset_name
from loopbench.worker.tf_private.patch_datasets import naming_datasets

Lines = Callable[[PlacedNode], Source | None]  # gives the user's line behind a node
Stack = tuple[tuple[str, int], ...]
_names: dict[Stack, bytes] = {}
_stacks: dict[bytes, Stack] = {}
made_by: weakref.WeakKeyDictionary[tf.data.Dataset, Stack] = weakref.WeakKeyDictionary()


def noting_datasets() -> AbstractContextManager[None]:
    return naming_datasets(_name)


def _name(dataset: tf.data.Dataset, own: bytes) -> bytes:
    stack = made_by[dataset] = tuple(current_stack())
    # In converted code, only the op's own traceback leads back to the user's file.
    if any("__autograph_generated" in file for file, _ in stack):
        return own
    name = own or _names.setdefault(stack, b"loopbench_%d" % len(_names))
    _stacks[name] = stack
    return name


def live_lines(graph: tf.Graph | None, program_file: str) -> Lines:
    origins = LiveOrigins(graph, program_file)

    def line(site: PlacedNode) -> Source | None:
        if stack := _stacks.get(dataset_name(site.node)):
            return source_of(stack, program_file)
        return origins.source(site.body.function, site.node.name)

    return line
