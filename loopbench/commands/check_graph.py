"""Can the result of one call depend on the schedule?"""

import dataclasses
from pathlib import Path

from loopbench.commands.forcing import Forcing, survey_first_call
from loopbench.errors import InternalError, ProgramError
from loopbench.graph.body import Unmodelled
from loopbench.graph.lengths import can_trace, cut_for, is_slow
from loopbench.graph.shared_state import Pair, shared_state
from loopbench.graph.unrolled import Unrolled
from loopbench.protocol.evidence import Failed, GraphRun, NamedGap, PipelineRun, Survey
from loopbench.protocol.files import VALUES_FILE
from loopbench.protocol.jobs import TrialJob
from loopbench.protocol.levers import Tolerance
from loopbench.races import unforced, verdicts
from loopbench.races.accesses import Accesses
from loopbench.races.answer import Check, Ground, as_stored, read_check
from loopbench.races.description import contested, finding_of
from loopbench.races.search import RaceSearch, overlap_race
from loopbench.store.directory import Run
from loopbench.targets.program import Program
from loopbench.targets.spelling import replay_arguments

_CONTROL_S = 1.5  # the time for repeating each order of a witness
_LEAST_REPEATS, _MOST_REPEATS = 2, 5
_SWEEPS_S = 10.0  # the time for further orders, which swap the steps that are not yet swapped
_LEAST_SWEEPS, _MOST_SWEEPS = 8, 40
_AGAIN_S = 0.25  # the time for free calls, in each process


def check_call(
    program: Program, setting: int | None, iterations: int | None, is_rerun: bool = False
) -> Check | None:
    """None if the program is an input pipeline. `is_rerun` says that its whole script is."""
    if program.call and program.call.is_pipeline:
        return None
    survey, folder = survey_first_call(program, iterations or cut_for(program.extent))
    if isinstance(survey.execution, PipelineRun):
        return None
    answer = check_program(program, survey, folder, setting, may_lengthen=not iterations)
    suspects = unforced.suspects(answer, survey, is_rerun)
    if not suspects or (survey.extent and is_slow(survey.extent)):
        return answer
    gaps = _free_calls(program, survey, setting)
    return answer if gaps is None else unforced.judged(answer, suspects, gaps, survey)


def _free_calls(program: Program, survey: Survey, setting: int | None) -> list[NamedGap] | None:
    """How calls with nothing forced differ from the first. None if one fails."""
    job = TrialJob(
        parallel_iterations=survey.loop_settings(setting),
        reference=f"../{program.runner.new_name()}/{VALUES_FILE}",
        once=True,
        again_s=_AGAIN_S,
        tolerance=Tolerance(),
    )
    for number in range(unforced.processes(survey)):
        tried, _ = program.attempt(job.model_copy(update={"is_reference": not number}))
        if isinstance(tried, Failed):
            return None
        if tried.gaps:
            return tried.gaps
    return []


def check_program(
    program: Program,
    survey: Survey,
    survey_folder: Path,
    parallel_iterations: int | None = None,
    may_lengthen: bool = True,
) -> Check:
    """Takes a survey that was made with `keep_graph=True`. If it is of a shortened copy and gives
    no verdict, the whole call is checked too, as long as that is quick enough."""
    try:
        answer = _answer(program, survey, survey_folder, parallel_iterations)
    except Unmodelled as error:
        unvouched = shared_state(survey.graph).unvouched if survey.graph else ()
        answer = verdicts.untried(Ground("unmodelled", message=str(error)), unvouched=unvouched)
    if survey.cut and (extent := survey.extent):
        blocked = any(op.gap not in ("op_order", "xla_random") for op in answer.unvouched)
        unsettled = verdicts.may_hide_a_race(answer) and not blocked
        if unsettled and may_lengthen and can_trace(extent) and not is_slow(extent):
            whole = check_program(program, *survey_first_call(program), parallel_iterations)
            if not verdicts.may_hide_a_race(whole):
                return whole
        answer = verdicts.of_first_iterations(answer, survey.cut, extent)
    return dataclasses.replace(
        program.signed(answer),
        program=program.name,
        contested=contested(survey.graph) if survey.graph else (),
        parallel_iterations=parallel_iterations,
        replay_arguments=replay_arguments(
            program.target, program.block, program.seed, parallel_iterations, answer.iterations
        ),
    )


def stored_check(run: Run, name: str, program: Program, setting: int | None) -> Check:
    """As `check_program`, for a run, which keeps the answer in the file with this name."""
    if not (run.path / name).is_file():
        survey, folder = (
            run.succeeded(program.block.survey, Survey),
            run.folder(program.block.survey),
        )
        assert survey
        try:
            with program.in_scratch() as checked:
                answer = check_program(checked, survey, folder, setting)
        except (ProgramError, InternalError) as error:
            answer = Check(
                "not_seen", (Ground("message", message=str(error)),), parallel_iterations=setting
            )
        # A run holds no path, so that it can be shared.
        arguments = replay_arguments(
            program.target, program.block, program.seed, setting, answer.iterations, bare=True
        )
        answer = dataclasses.replace(answer, replay_arguments=arguments)
        if program.call:  # nor any of the weights that a recording holds
            races = (dataclasses.replace(race, variables=({}, {})) for race in answer.races)
            answer = dataclasses.replace(answer, races=tuple(races))
        run.write(name, as_stored(answer))
    return run.read(name, read_check)


def _answer(program: Program, survey: Survey, folder: Path, setting: int | None) -> Check:
    if not isinstance(run := survey.execution, GraphRun):
        return verdicts.without_graph(survey)
    if not (state := shared_state(run.graph)).conflicts:
        return verdicts.without_conflicts(run.graph)
    accesses = Accesses(Unrolled.of_survey(survey), survey.loop_settings(setting))
    if not (open_pairs := accesses.unordered()):
        return verdicts.all_ordered(accesses)
    if survey.cut and survey.cut.error:
        failure = Ground("needs_all_iterations", message=survey.cut.error)
        return verdicts.untried(failure, unvouched=state.unvouched)
    moved_on = set(survey.state) - {"variables"} and not run.first_call_only
    if moved_on and not state.presumed_harmless(open_pairs):
        return _answer(program, *survey_first_call(program, survey.iterations), setting)
    forcing = Forcing(program, survey, folder, state.verbs, accesses.settings)
    return _tried(forcing, survey, accesses, open_pairs)


def _tried(forcing: Forcing, survey: Survey, accesses: Accesses, pairs: list[Pair]) -> Check:
    repeats = min(_MOST_REPEATS, max(_LEAST_REPEATS, int(_CONTROL_S / survey.call_s)))
    sweeps = min(_MOST_SWEEPS, max(_LEAST_SWEEPS, int(_SWEEPS_S / survey.call_s)))
    search = RaceSearch(accesses, forcing, repeats, sweeps)
    races = search.races(pairs)
    if not races and (race := overlap_race(accesses, forcing, search, pairs)):
        races = [race]
    if races:
        in_session = survey.mode == "session"
        findings = (finding_of(race, accesses, pairs, in_session) for race in races)
        return verdicts.with_races(findings, search.orders_tried, accesses, pairs)
    return verdicts.no_race(accesses, search, pairs)
