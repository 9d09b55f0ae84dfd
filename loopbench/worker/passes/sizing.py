"""The first call of a program, with its own settings: how long it takes, and how often each loop
goes round. Nothing is traced but a few short slices."""

from pathlib import Path
from typing import Any, NamedTuple

from loopbench.protocol.evidence import Sized
from loopbench.protocol.extent import OWN_OPS, Extent, op_key
from loopbench.protocol.jobs import SizeJob
from loopbench.worker.edits.conditions import Counters
from loopbench.worker.probes.meters import clocked
from loopbench.worker.probes.slices import Follower
from loopbench.worker.program.programs import Copy, Program


class SizedCall(NamedTuple):
    extent: Extent
    copy: Copy
    value: Any


def run(program: Program, job: SizeJob, folder: Path) -> Sized:
    return Sized(extent=sized_call(program).extent if program.catalogue else None)


def sized_call(program: Program) -> SizedCall:
    catalogue, threads, returned = program.catalogue, program.recipe.setup.threads, list[Any]()
    assert catalogue
    counters = Counters(catalogue)
    copy = program.copy({}, "drop", counters)
    counts = counters.cell.create(copy.session)
    copy.reset()
    with Follower(lambda: counters.trips(counts())) as follower:
        seconds = clocked(lambda: returned.append(copy.call())).wall_s

    def key_of(name: str) -> str | None:
        ours = OWN_OPS not in name and catalogue.site_of(name)[0]
        return op_key(catalogue.path_of(name)) if ours else None

    looping_s = min(seconds, follower.looping_s)
    extent = Extent(seconds, looping_s, threads, counters.trips(counts()), follower.slices(key_of))
    return SizedCall(extent, copy, returned[0])
