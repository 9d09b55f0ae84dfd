"""The jobs of `tune` on one call: plan the options, try each, time them, and confirm the best.

For a script they only screen the options, and `tune_script` has the last word.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence

from loopbench.commands.check_graph import stored_check
from loopbench.errors import InputError
from loopbench.execution.local import LocalWorkers
from loopbench.execution.runner import Progress
from loopbench.execution.tasks import Task, require_ok
from loopbench.graph.lengths import is_slow_throughout
from loopbench.graph.reach import reach
from loopbench.measure import passes
from loopbench.measure.candidates import Candidate, Measurements
from loopbench.measure.engine import Engine, TimingPlan
from loopbench.measure.options import (
    AGAIN_JOB,
    ALONE,
    SEARCH,
    WRITTEN,
    OptionEvidence,
    OptionList,
    option_name,
    trial_job,
)
from loopbench.measure.stopping import Budget, Pairing, Rounds
from loopbench.protocol.evidence import Tried
from loopbench.protocol.files import CHECK_FILE, OPTIONS_FILE, WIDE_CHECK_FILE
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.jobs import TrialJob
from loopbench.protocol.levers import Asked, Levers, Rewrite
from loopbench.protocol.pools import own_pools
from loopbench.speed.options.editing import ProgramSource
from loopbench.speed.options.proposals import Proposal, Proposer, Skipped, obstacle_to
from loopbench.speed.options.script_hazards import of_source
from loopbench.stats.timings import FEWEST_PROCESSES
from loopbench.store.directory import Run
from loopbench.store.writing import RECORDINGS, discarding_on_error
from loopbench.targets.program import Program
from loopbench.targets.recording import ProgramRecorder, Wanted

STAGES = (
    "reading the graph",
    "checking for races",
    "trying each option",
    "timing the options",
    "trying options together",
    "confirming the fastest",
    "writing the report",
)
_IMPORTS = 14  # of TensorFlow; by default no round that can be done without begins after so long
_SCREENING_IMPORTS = 7
_LEAST_S = 30.0
_IN_A_ROW = 3  # calls, whose results are compared
_REFERENCE = "outcome.npz"  # among the recordings, since it holds the user's data
_FOR_THE_SEARCH = 0.6  # of the time that is left; the rest confirms what it found
_LEAST_TIMING_S, _MOST_S_AN_ARM = 0.3, 1.5
_LEAST_PATIENCE_S, _PATIENCE = 30.0, 5  # the second in times of the job as written


class TuneJobs:
    def __init__(
        self, run: Run, program: Program, workers: LocalWorkers, asked: Asked, progress: Progress
    ) -> None:
        """Surveys the program."""
        self._run, self._program, self._workers = run, program, workers
        self._asked, self._progress = asked, progress
        # Recording a program takes what the program takes, so only the import counts of that.
        began = time.monotonic() - workers.import_s
        self._begin(0)
        with discarding_on_error(run):
            (result,) = passes.survey([program], passes.PROFILING_SURVEY, exact=False)
            survey = require_ok(result, program.name)
            if (found := reach(survey)).obstacle == "pipeline":
                raise InputError(
                    f"{program.name} is an input pipeline with no Dataset of your own to edit. "
                    f"{found.remedy}"
                )
            if found.obstacle == "eager_caller":
                raise InputError(f"{program.name} cannot be tuned: {found.why}. {found.remedy}")
        self._is_script = program.target.is_script
        self._deadline = began + max(_LEAST_S, _IMPORTS * workers.import_s)
        if self._is_script:
            self._deadline = began + (1 + _SCREENING_IMPORTS / _FOR_THE_SEARCH) * workers.import_s
        self._source = ProgramSource(program, survey)
        self.editor = self._source.editor
        self._engine = Engine(program.runner, self._measurements, self._plan_for)
        pools = own_pools(program.call, survey, program.cores)
        self.proposer = Proposer(survey, pools, program.cores)
        self._reference = run.path / RECORDINGS / _REFERENCE
        run.own.claim(self._reference)

    def _begin(self, stage: int, left_s: float = 0.0) -> None:
        self._progress(passes.with_time_left(STAGES[stage], left_s), stage, len(STAGES))

    def _evidence(self) -> OptionEvidence:
        return OptionEvidence(self._run)

    def screen(self) -> None:
        if not (self._run.path / OPTIONS_FILE).is_file():
            self._propose()
        self._begin(1)
        self._check()
        self._try_written()
        if (budget_s := self._program.experiment.budget) is not None:
            self._deadline = time.monotonic() + budget_s
        if not self._measurements().has_begun_confirming:
            self._search()
        if failure := self._evidence().failure(WRITTEN):
            require_ok(failure, self._program.name)

    def measure(self) -> None:
        """For a program that has no script to run."""
        self.screen()
        self._begin(5, 2 * FEWEST_PROCESSES * self._job_s)
        budget = Budget(self._deadline - time.monotonic())
        self._engine.confirm(lambda _: self._evidence().contest, budget)
        # An option with other random numbers is offered, so its figure must stand too.
        self._engine.confirm(lambda _: self._evidence().contest_for(any_random=True), budget)
        if failure := self._evidence().failure(WRITTEN):
            require_ok(failure, self._program.name)

    # For a script

    @property
    def hazards(self) -> list[Hazard]:
        return list(self._evidence().standard.hazards)

    def ranking(self, any_random: bool) -> list[tuple[Levers, float]]:
        return self._evidence().ranking(any_random)

    @property
    def unscreened(self) -> list[Levers]:
        """A Session's graph is rewritten only by running the script with the edit."""
        evidence = self._evidence()
        options = self.proposer.first(evidence.listed.rewrites, self._asked.levers)
        return [o.levers for o in options if self._needs_rerun(o.levers) and not o.skipped]

    def _needs_rerun(self, levers: Levers) -> bool:
        return self._is_script and self.editor.mode == "session" and bool(levers.rewrite.lines)

    def screen_loops_alone(self) -> None:
        """For when XLA on the whole call has gone wrong in a later one."""
        self._add_loops_alone()
        self._engine.time("search", lambda _: self._pairings(ALONE), Budget(0))

    # The options

    def _propose(self) -> None:
        rewrites, out_of_reach = self._source.rewrites()
        options = self.proposer.first(rewrites, self._asked.levers)
        options += [
            Proposal(levers=Levers(), lever=lever, skipped=Skipped(why="needs_source"))
            for lever in self._asked.levers
            if lever in out_of_reach
        ]
        listed = OptionList(options=[], rewrites=rewrites, hazards=self._source.hazards())
        self._store(listed, options)

    def _add_loops_alone(self) -> None:
        self._add(Levers(rewrite=rewrite) for rewrite in self._evidence().loops_alone())
        self._try_all()

    def _add(self, wanted: Iterable[Levers], combines: bool = False) -> None:
        evidence = self._evidence()
        known, survey = [o.levers for o in evidence.listed.options], evidence.standard.survey
        new = [
            Proposal(levers=levers, skipped=obstacle_to(levers.rewrite, survey), combines=combines)
            for levers in wanted
            if levers not in known and set(levers.names) <= set(self._asked.levers)
        ]
        self._store(evidence.listed, new)

    def _store(self, listed: OptionList, new: Iterable[Proposal]) -> None:
        """Each new option is stored with its edit."""
        options = list(listed.options)
        for option in (o for o in new if o.skipped or not self._needs_rerun(o.levers)):
            if not option.skipped and (found := of_source(option.levers, self.editor)):
                option = option.model_copy(
                    update={"skipped": Skipped(why="hazard", hazard=found[0])}
                )
            change = None if option.skipped else self.editor.change(option.levers)
            options.append(option.model_copy(update={"change": change}))
        stored = listed.model_copy(update={"options": options})
        self._run.write(OPTIONS_FILE, stored.model_dump(mode="json"))

    def _check(self) -> None:
        """For races: as written, and at the highest setting that any option has."""
        stored_check(self._run, CHECK_FILE, self._program, None)
        evidence = self._evidence()
        wider = (o.levers for o in evidence.listed.options if evidence.standard.widens(o.levers))
        settings = (value for levers in wider for value in levers.parallel_iterations.values())
        if widest := max(settings, default=None):
            stored_check(self._run, WIDE_CHECK_FILE, self._program, widest)

    # Trials

    @property
    def _job_s(self) -> float:
        """Roughly, of any one process."""
        written = self._run.succeeded(trial_job(WRITTEN), Tried)
        return written.job_s if written else 0.0

    def _trial(self, name: str, levers: Levers, evidence: OptionEvidence) -> Task[Tried]:
        standard = evidence.standard
        job = TrialJob(
            parallel_iterations=levers.parallel_iterations,
            reference=os.path.relpath(self._reference, self._run.folder(name)),
            is_reference=name == trial_job(WRITTEN),
            once=levers.rewrite == Rewrite() and is_slow_throughout(standard.survey.extent),
            calls=1 if is_slow_throughout(standard.survey.extent) or self._is_script else _IN_A_ROW,
            serial=standard.races,
            tolerance=self._asked.tolerance,
        )
        timeout = self._program.setup().timeout
        # An option that takes many times as long as the program has lost.
        if levers != Levers() and not self._program.experiment.timeout:
            timeout = max(_LEAST_PATIENCE_S, _PATIENCE * self._job_s)
        return self._program.task(
            name,
            job,
            threads=levers.threads or evidence.pools.inter,
            intra_threads=levers.intra_threads,
            rewrite=levers.rewrite,
            timeout=timeout,
        )

    def _try_written(self) -> None:
        task = self._trial(trial_job(WRITTEN), Levers(), self._evidence())
        if not self._reference.is_file():
            task.prepare()  # a run that was complete has given up the outcome
        require_ok(self._program.runner.run([task])[0], self._program.name)

    def _try_all(self) -> None:
        evidence, runner = self._evidence(), self._program.runner
        for number, option in evidence.options.items():
            if not (option.skipped or self._run.has_finished(trial_job(number))):
                self._retrace(option.levers.rewrite)
                runner.run([self._trial(trial_job(number), option.levers, evidence)])
        if any(judged.result == "different" for judged in self._evidence().sound.values()):
            runner.run([self._trial(AGAIN_JOB, Levers(), evidence)])

    def _retrace(self, rewrite: Rewrite) -> None:
        """A function that uses a Session is called again for each edit. A tf.function was traced
        again while the program ran."""
        program = self._program
        if program.call and program.call.mode == "session" and rewrite.lines:
            recorder = ProgramRecorder(program, self._workers, Wanted())
            recorder.retrace(program.root, program.call.number, rewrite)

    # Timing

    def _measurements(self) -> Measurements:
        return self._evidence().measurements

    def _plan_for(self, candidates: Sequence[Candidate]) -> TimingPlan:
        evidence = self._evidence()
        trials = {n: t for n, t in evidence.trials.items() if evidence.candidate(n) in candidates}
        return TimingPlan(
            self._program,
            option_name(min(trials)),
            call_s=max(tried.call_s for tried in trials.values()),
            worth_starting_s=_LEAST_TIMING_S,
            most_s_an_arm=_MOST_S_AN_ARM,
            keep_prints=True,
            build_s=max(tried.job_s for tried in trials.values()),
        )

    def _search(self) -> None:
        engine = self._engine
        options = self._evidence().listed.options
        self._begin(2, sum(not option.skipped for option in options) * self._job_s)
        self._try_all()
        if not self._evidence().suits_xla:
            self._add_loops_alone()
        end = time.monotonic() + _FOR_THE_SEARCH * (self._deadline - time.monotonic())
        self._begin(3)
        engine.time("search", lambda _: self._pairings(ALONE), Budget(end - time.monotonic()))
        if not any(option.combines for option in self._evidence().listed.options):
            self._add(self._evidence().combinations(), combines=True)
        if any(option.combines for option in self._evidence().listed.options):
            self._begin(4)
            self._try_all()
        engine.time("search", lambda _: self._pairings(SEARCH), Budget(end - time.monotonic()))

    def _pairings(self, rounds: Rounds) -> Iterator[Pairing]:
        evidence = self._evidence()
        yield from evidence.run_off()
        # One that has lost would otherwise go on being timed in a process that it shares.
        yield from (
            pairing for pairing in evidence.contest.searching(rounds) if not pairing.is_lost
        )
