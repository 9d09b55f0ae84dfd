"""The first call of a program, with its own settings: how long it takes, and how often each loop
goes round. Nothing is traced but a few short slices."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from loopbench.graph.lengths import cut_for
from loopbench.protocol.evidence import Sized
from loopbench.protocol.extent import OWN_OPS, Extent, op_key
from loopbench.protocol.jobs import SizeJob
from loopbench.worker.edits.conditions import Counters
from loopbench.worker.probes.meters import clocked
from loopbench.worker.probes.slices import Follower
from loopbench.worker.program.programs import Program

_LONGEST_REPEATED_S = 1.5


def run(program: Program, job: SizeJob, folder: Path) -> Sized:
    if not program.catalogue:
        return Sized(extent=None)
    counted = CountedCopy(program)
    extent = counted.call()[0]
    # Much of a short first call goes to fetching memory, which says nothing of later calls.
    if cut_for(extent) and extent.looping_s < _LONGEST_REPEATED_S and "other" not in program.state:
        with contextlib.suppress(tf.errors.OpError):
            warm = counted.call()[0]
            if warm.loops == extent.loops:
                extent = replace(warm, seconds=extent.seconds)
    return Sized(extent=extent)


class CountedCopy:
    def __init__(self, program: Program) -> None:
        assert program.catalogue
        self._catalogue, self._threads = program.catalogue, program.recipe.setup.threads
        self._counters = Counters(program.catalogue)
        self.copy = program.copy({}, "drop", self._counters)

    def call(self) -> tuple[Extent, Any]:
        """Makes the call. Gives its extent and what it returned."""
        counters, returned = self._counters, list[Any]()
        counts = counters.cell.create(self.copy.session)
        self.copy.reset()
        with Follower(lambda: counters.trips(counts()), self._key_of) as follower:
            seconds = clocked(lambda: returned.append(self.copy.call())).wall_s
        looping_s, slices = min(seconds, follower.looping_s), follower.slices
        extent = Extent(seconds, looping_s, self._threads, counters.trips(counts()), slices)
        return extent, returned[0]

    def _key_of(self, name: str) -> str | None:
        site = self._catalogue.site_of(name)[0]
        ours = site and site.loop and OWN_OPS not in name
        return op_key(self._catalogue.path_of(name)) if ours else None
