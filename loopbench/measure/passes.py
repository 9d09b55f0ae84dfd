"""The passes that come before timing: recording, the survey, and the calls that print."""

import json
import math
from collections.abc import Iterator, Sequence

from loopbench.execution.local import LocalWorkers
from loopbench.execution.runner import JobRunner
from loopbench.execution.tasks import Task
from loopbench.graph.lengths import cut_for, ops_run, whole_s
from loopbench.protocol.evidence import Failed, Observed, Survey
from loopbench.protocol.extent import Cut
from loopbench.protocol.jobs import ObserveJob, SurveyJob
from loopbench.store.directory import Run
from loopbench.store.manifest import PlannedExperiment
from loopbench.store.writing import RECORDINGS, discarding_on_error, store_manifest
from loopbench.targets.choosing import at, at_chosen_call
from loopbench.targets.opening import Chooser, ready_for_jobs
from loopbench.targets.program import Program
from loopbench.targets.recording import Wanted
from loopbench.targets.recording_folder import has_calls
from loopbench.targets.resolving import Target

PLAIN_SURVEY = SurveyJob(control=True)
PROFILING_SURVEY = SurveyJob(traces=3, measure_costs=True, keep_graph=True, control=True)
SLOW_CALL_S = 2.0

_WORTH_AN_ESTIMATE_S = 8.0
_SESSIONS = 3
_USUAL_CALLS = 120  # 40 a session: TensorFlow's schedule changes after about 20
_USUAL_PRINTING_S = 0.5
_MOST_CALLS_A_JOB = 100_000
_MOST_BYTES_A_JOB = 64 << 20


def programs_of(
    run: Run,
    planned: PlannedExperiment,
    target: Target,
    runner: JobRunner,
    workers: LocalWorkers,
    wanted: Wanted,
    choose: Chooser = at_chosen_call,
) -> list[Program]:
    """One for each block, recorded where it has to be. The manifest gets each one's call."""
    with discarding_on_error(run, unless_measured=True):
        programs = list(_each_block(run, planned, target, runner, workers, wanted, choose))
        planned.blocks[:] = [program.block for program in programs]
        store_manifest(run)
    return programs


def _each_block(
    run: Run,
    planned: PlannedExperiment,
    target: Target,
    runner: JobRunner,
    workers: LocalWorkers,
    wanted: Wanted,
    choose: Chooser,
) -> Iterator[Program]:
    ready: dict[str, Program] = {}  # by mode and params, which is all that a recording depends on
    cores = run.manifest.hardware["cores"]
    for block in planned.blocks:
        program = Program(target, block, run.manifest.seed, runner, target.root, cores)
        key = json.dumps([block.mode, block.params])
        stands_as_it_is = any(not other.call for other in ready.values())
        if block.call or not (stands_as_it_is or run.has_finished(block.survey)):
            if key not in ready:
                folder = run.path / RECORDINGS / block.name
                if block.call and target.kind != "recording" and not has_calls(folder):
                    raise run.damaged(f"{RECORDINGS}/{block.name} is missing")
                run.own.claim(folder)
                ready[key] = ready_for_jobs(program, workers, folder, wanted, choose)
            if call := ready[key].call:
                program = at(program, ready[key].root, call, ready[key].first_call)
        yield program


def survey(
    programs: Sequence[Program], job: SurveyJob = PLAIN_SURVEY, exact: bool = True
) -> list[Survey | Failed]:
    """Traces only the first iterations of a long loop, unless `exact` asks for the whole call."""
    distinct = {program.block.survey: program for program in programs}
    runner, doing = programs[0].runner, f"{programs[0].experiment.name}: reading the graph"
    sizing = [task for program in distinct.values() if (task := program.size_task())]
    runner.expected += len(sizing)
    runner.run(sizing, doing)
    tasks = [
        program.survey_task(name, job, cut_for(program.known_extent, exact))
        for name, program in distinct.items()
    ]
    return runner.run(tasks, doing)


def observe(programs: Sequence[Program], doing: str) -> None:
    """The printing calls and the traced call. A setting that fails is given no more jobs."""
    runner = programs[0].runner
    queues = [
        _observe_tasks(program, setting)
        for program in programs
        for setting in program.block.parallel_iterations
    ]
    runner.expected += sum(len(queue) - 1 for queue in queues)
    queues = [queue for queue in queues if queue]
    firsts = runner.run([queue[0] for queue in queues], doing)
    sound = (queue for queue, first in zip(queues, firsts, strict=True) if first.status == "ok")
    runner.run([task for queue in sound for task in queue[1:]], doing)


def _observe_tasks(program: Program, parallel_iterations: int) -> list[Task[Observed]]:
    block = program.block
    surveyed = program.runner.folders.result(block.survey, Survey)
    if not surveyed or (isinstance(surveyed, Failed) and surveyed.at_every_setting):
        return []
    call_s, printed, cut = _USUAL_PRINTING_S, 1.0, None
    if isinstance(surveyed, Survey):
        call_s, cut = whole_s(surveyed) or call_s, surveyed.cut
        printed = max(1, surveyed.printed_bytes)
        if cut and surveyed.extent:
            printed *= ops_run(surveyed.extent) / ops_run(surveyed.extent, cut.iterations)
    fewest = _SESSIONS if call_s < SLOW_CALL_S else 1
    usual = max(fewest, min(_USUAL_CALLS, int(_USUAL_PRINTING_S / call_s)))
    calls = program.experiment.calls or usual
    # The survey's own timeout, so that a resumed run cuts the calls in the same places.
    seconds = surveyed.timeout / 2
    most = max(1, int(min(_MOST_CALLS_A_JOB, _MOST_BYTES_A_JOB / printed, seconds / call_s)))
    shares = _shares(calls, math.ceil(calls / most))
    tasks = [
        program.task(
            block.observe_job(parallel_iterations, part),
            ObserveJob(
                parallel_iterations=parallel_iterations,
                sessions=_shares(share, _SESSIONS),
                trace=not part and not cut,
                parts=len(shares),
            ),
        )
        for part, share in enumerate(shares)
    ]
    if cut and not cut.error:
        tasks.append(trace_task(program, parallel_iterations, cut))
    return tasks


def trace_task(program: Program, parallel_iterations: int, cut: Cut) -> Task[Observed]:
    job = ObserveJob(
        parallel_iterations=parallel_iterations, sessions=[1], trace=True, iterations=cut.iterations
    )
    return program.task(program.block.trace_job(parallel_iterations), job)


def _shares(total: int, parts: int) -> list[int]:
    """Splits a number as evenly as it goes, and leaves out the empty parts."""
    return [share for part in range(parts) if (share := (total + parts - 1 - part) // parts)]


def with_time_left(doing: str, seconds: float) -> str:
    if seconds < _WORTH_AN_ESTIMATE_S:
        return doing
    left = f"{5 * round(seconds / 5)} s" if seconds < 100 else f"{round(seconds / 60)} min"
    return f"{doing} (about {left} left)"
