"""One option of `tune`: its outcome, its memory, and what its first call costs."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.comparing import EQUAL, agree, are_identical
from loopbench.protocol.evidence import ArrayName, Tried
from loopbench.protocol.jobs import TrialJob
from loopbench.worker.graphdef.hazards import hazards_of
from loopbench.worker.passes.probes.meters import clocked, peak_bytes
from loopbench.worker.program import outcomes
from loopbench.worker.program.programs import LoadedProgram, ProgramCopy


def run(program: LoadedProgram, job: TrialJob, folder: Path) -> Tried:
    """Peak memory is read first, since reading the outcome or making a second copy adds to it."""
    copy = program.copy(job.parallel_iterations, "keep")
    copy.reset()
    returned: list[Any] = []
    first_s = clocked(lambda: returned.append(copy.call())).wall_s
    peak = peak_bytes()
    if job.serial:
        loops = program.catalogue.built_loops() if program.catalogue else []
        serial = program.copy({loop.name: 1 for loop in loops if not loop.compiled}, "keep")
        serial.reset()
        outcome, calls = _outcome(program, serial, serial.call(), job.calls)
    else:
        outcome, calls = _outcome(program, copy, returned[0], job.calls)
    if job.is_reference:
        outcomes.keep(outcome, folder / job.reference)
    copy.reset()
    start = _variables(copy)
    gaps = outcomes.gaps(outcome, folder / job.reference, job.tolerance, start)
    # Only variables can be put back as they started.
    end = time.monotonic() + (job.again_s if program.state <= {"variables"} else 0.0)
    while not gaps and time.monotonic() < end:
        later = _outcome(program, copy, copy.call(), job.calls)[0]
        copy.reset()
        if not are_identical(list(later.values()), list(outcome.values())):
            gaps = outcomes.gaps(later, folder / job.reference, job.tolerance, start)
    weights = ((k, x) for k, x in start.items() if x.size > 1 and x.dtype.kind not in "biuOS")
    moved = any(not agree(outcome[name], x, EQUAL) for name, x in weights)
    second_s = None
    if not job.once:
        second_s = clocked(copy.call).wall_s
    return Tried(
        gaps=gaps,
        arrays=len(outcome),
        moved=moved or not job.is_reference,
        first_s=first_s,
        second_s=second_s,
        peak_bytes=peak,
        calls=calls,
        hazards=hazards_of(program.catalogue) if program.catalogue else [],
    )


def _outcome(
    program: LoadedProgram, copy: ProgramCopy, returned: Any, most_calls: int
) -> tuple[dict[ArrayName, np.ndarray], int]:
    """The outputs of the call that was made and of those that follow it, the variables after the
    last, and the number of calls."""
    outputs, call = {}, 1
    while True:
        arrays = program.arrays(returned)
        for number, array in enumerate(arrays, 1):
            output = number if len(arrays) > 1 else None
            outputs[ArrayName(output=output, call=call if call > 1 else None)] = np.array(array)
        if call == most_calls:
            break
        try:
            returned = copy.call()
        except tf.errors.OpError:  # an option must then fail here too, or its outputs are "new"
            break
        call += 1
    return outputs | _variables(copy), call


def _variables(copy: ProgramCopy) -> dict[ArrayName, np.ndarray]:
    values = copy.read_variables()
    return {ArrayName(variable=name): np.array(value) for name, value in values.items()}
