"""What a script's Session runs take from its queues and iterators, and in what pattern.

Separate fetches are runs that take turns at one source and use parts of the sample that do not
overlap. A training step that takes turns with its loss uses the same parts, and so is not one.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from loopbench.graph.body import closure
from loopbench.protocol.loop_graph import Source
from loopbench.worker.recorder.session_call import SessionCall

_SPLITTING = ("Parse", "DecodeCSV", "Unpack", "Split")
_FILLING = ("QueueEnqueue", "QueueClose")
# The ops that give a resource its first state, each with the resource's place among its inputs.
_STARTING = {"MakeIterator": 1, "Assign": 0, "AssignVariableOp": 0} | dict.fromkeys(
    ("InitializeTableV2", "InitializeTableFromTextFileV2", "LookupTableImportV2"), 0
)
Feeds = Mapping[str, Any]
Parts = dict[str, set[tf.Tensor]]  # for each place where a sample divides, the parts that are used


@dataclass(eq=False)
class Fetch:
    """One kind of Session run that takes from a pipeline."""

    source: Source | None
    taken: list[tf.Tensor]  # the outputs of its dequeues and iterators that it uses
    parts: Parts
    count: int = 0
    repeats: int = 0  # how often it came straight after itself
    followed_by: list["Fetch"] = field(default_factory=list)

    @property
    def takes(self) -> set[tf.Operation]:
        return {tensor.op for tensor in self.taken}


class FetchHistory:
    def __init__(self) -> None:
        self.all: list[Fetch] = []
        # By resource, in the order of their first run. Only an iterator can have several.
        self.starters: dict[tf.Operation, dict[tf.Operation, Feeds]] = {}
        self._by_key: dict[Hashable, Fetch | None] = {}
        self._restarting: set[Hashable] = set()
        self._last: dict[tuple[int, tf.Operation], Fetch] = {}

    def knows(self, call: SessionCall) -> bool:
        return call.key in self._by_key

    def meet(self, call: SessionCall, here: Source | None) -> Fetch | None:
        self._by_key[call.key] = None
        if any(op.type.startswith(_FILLING) for op in call.ops):
            return None
        for op in (op for op in call.ops if op.type in _STARTING):
            known = self.starters.setdefault(op.inputs[_STARTING[op.type]].op, {})
            if not known or op.type == "MakeIterator":
                known.setdefault(op, dict(call.feeds))
            if op.type == "MakeIterator":
                self._restarting.add(call.key)
        takes = [op for op in call.ops if call.is_input(op)]
        used = {x for op in call.ops for x in op.inputs} | set(call.fetched)
        if taken := [x for op in takes for x in op.outputs if x in used]:
            self.all.append(fetch := Fetch(here, taken, _parts(takes, set(call.ops), used)))
            self._by_key[call.key] = fetch
        return self._by_key[call.key]

    def follow(self, call: SessionCall) -> None:
        """Notes what was fetched just before. This runs at every call, so it must be quick."""
        if call.key in self._restarting:
            self._last.clear()
        if not (fetch := self._by_key[call.key]):
            return
        for take in fetch.takes:
            last = self._last.get((id(call.session), take))
            fetch.count += 1
            fetch.repeats += last is fetch
            if last and fetch not in last.followed_by:
                last.followed_by.append(fetch)
            self._last[id(call.session), take] = fetch

    def by_pipeline(self) -> list[list[Fetch]]:
        def sharing(fetch: Fetch) -> list[Fetch]:
            return [other for other in self.all if other.takes & fetch.takes]

        groups: list[list[Fetch]] = []
        for fetch in self.all:
            if not any(fetch in group for group in groups):
                groups.append(list(closure([fetch], sharing)))
        return groups


def _parts(takes: list[tf.Operation], ops: set[tf.Operation], used: set[tf.Tensor]) -> Parts:
    def users(op: tf.Operation) -> list[tf.Operation]:
        return [user for x in op.outputs for user in x.consumers() if user in ops]

    parts: Parts = {}
    for op in closure(takes, users):
        if op in takes or op.type.startswith(_SPLITTING):
            parts[op.name] = used.intersection(op.outputs)
        elif op.type in ("Gather", "GatherV2") and op.inputs[1].op in takes:
            # slice_input_producer queues an index, and looks each part up by it.
            parts.setdefault(op.inputs[1].name, set()).add(op.outputs[0])
    return parts


def separate(fetches: list[Fetch]) -> dict[Fetch, set[tf.Tensor]]:
    """The runs that take turns, and each use other parts of a sample, with those parts.

    Two kinds of run are left out. One that uses all the parts of another, as a training step does
    beside the loss, only takes an extra sample. One that mostly follows itself reads its part of
    every sample, and so mixes up nothing.
    """
    for first in fetches:
        for place, own in first.parts.items():
            turns, last = {first: own}, first
            while later := [
                fetch
                for fetch in last.followed_by
                if fetch.parts.get(place) and not fetch.parts[place] & set().union(*turns.values())
            ]:
                last = later[0]
                turns[last] = last.parts[place]
            if own and len(turns) > 1 and all(2 * fetch.repeats < fetch.count for fetch in turns):
                return turns
    return {}
