"""The jobs of `tune`, in order. `speed.options.contest` decides who takes part in each."""

import os
import random
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from loopbench.commands.check import stored_check
from loopbench.execution.tasks import Task, require_ok
from loopbench.graph.lengths import is_slow_throughout
from loopbench.measure.passes import Measurer, Progress, with_time_left
from loopbench.protocol.evidence import Tried
from loopbench.protocol.jobs import Arm, Job, R, TimingJob, TrialJob
from loopbench.protocol.levers import Levers, Rewrite
from loopbench.source.changes import Editor
from loopbench.speed.options import contest
from loopbench.speed.options.contest import WRITTEN, Contest, Field, Stage
from loopbench.speed.options.proposals import Proposal, obstacle_to
from loopbench.speed.tuning.measurements import CHECK_FILE
from loopbench.stats.timings import FEWEST_PROCESSES
from loopbench.store.manifest import PlannedExperiment
from loopbench.store.writing import RECORDINGS
from loopbench.targets.program import OneProgram

STAGES = (
    "reading the graph",
    "checking for races",
    "trying each option",
    "timing the options",
    "trying options together",
    "confirming the fastest",
    "writing the report",
)
_REFERENCE = "written.npz"  # among the recordings, since it holds the user's data
_FOR_THE_SEARCH = 0.6  # of the time that is left; the rest confirms what it found
_LEAST_TIMING_S, _CALLS_A_PROCESS, _MOST_TIMING_S = 0.3, 4, 1.5
_LEAST_PATIENCE_S, _PATIENCE = 30.0, 5  # the second in times of the job as written


@dataclass
class Passes:
    measurer: Measurer
    one: PlannedExperiment
    editor: Editor
    retrace: Callable[[Rewrite], None]  # makes sure that the recording has this version of the call
    progress: Progress
    deadline: float  # by default; it ends only the rounds that an answer can do without

    def __post_init__(self) -> None:
        self._run, self._block = self.measurer.run, self.one.blocks[0]
        assert self._run.manifest.tuning
        self._asked = self._run.manifest.tuning
        self._reference = self._run.path / RECORDINGS / _REFERENCE
        self._run.own.claim(self._reference)

    def _begin(self, stage: int, left_s: float = 0.0) -> None:
        self.progress(with_time_left(STAGES[stage], left_s), stage, len(STAGES))

    @property
    def _now(self) -> Contest:
        return Contest(self._run)

    def enter(self, field: Field) -> None:
        """Stores the options, each with its edit."""
        options = [
            one.model_copy(update={"change": self.editor.change(one.levers)})
            if not (one.skipped or one.change)
            else one
            for one in field.options
        ]
        stored = field.model_copy(update={"options": options}).model_dump(mode="json")
        self._run.own.write_json(contest.FIELD_FILE, stored)

    def _add(self, wanted: Iterable[Levers], combines: bool = False) -> None:
        now = self._now
        known = [one.levers for one in now.field.options]
        new = [
            Proposal(
                levers=one, skipped=obstacle_to(one.rewrite, now.standard.survey), combines=combines
            )
            for one in wanted
            if one not in known and set(one.names) <= set(self._asked.levers)
        ]
        self.enter(now.field.model_copy(update={"options": [*now.field.options, *new]}))

    def measure(self, program: OneProgram) -> None:
        self._begin(1)
        self._check(program)
        self._try_written()
        if (budget := self.one.experiment.budget) is not None:
            self.deadline = time.monotonic() + budget
        if not self._now.field.finalists:
            self._search()
        self._confirm()

    def _check(self, program: OneProgram) -> None:
        now, survey_job = self._now, self._block.survey
        stored_check(self._run, CHECK_FILE, program, survey_job, None)
        wider = (one.levers for one in now.field.options if now.standard.widens(one.levers))
        if widest := max((p for levers in wider for p in levers.windows.values()), default=None):
            stored_check(self._run, contest.WIDE_CHECK_FILE, program, survey_job, widest)

    def _search(self) -> None:
        now = self._now
        self._begin(2, sum(not one.skipped for one in now.field.options) * self._job_s)
        self._try_all()
        self._add(Levers(rewrite=one) for one in self._now.loops_alone())
        self._try_all()
        end = time.monotonic() + _FOR_THE_SEARCH * (self.deadline - time.monotonic())
        self._begin(3)
        self._time(contest.ROUNDS_ALONE, end)
        if not any(one.combines for one in self._now.field.options):
            self._add(self._now.combinations(), combines=True)
        if any(one.combines for one in self._now.field.options):
            self._begin(4)
            self._try_all()
        while numbers := (now := self._now).run_off():
            self._round("search", numbers, now)
        self._time(contest.SEARCH_ROUNDS, end)

    @property
    def _job_s(self) -> float:
        """Roughly, of any one process."""
        return (
            written.job_s
            if (written := self._run.succeeded(contest.trial_job(WRITTEN), Tried))
            else 0.0
        )

    def _task(self, name: str, job: Job[R], levers: Levers, field: Field) -> Task[R]:
        task = self.measurer.task(self.one, self._block, name, job, levers.threads or field.threads)
        timeout = task.setup.timeout
        # An option that takes many times as long as the program has lost.
        if levers != Levers() and not self.one.experiment.timeout:
            timeout = max(_LEAST_PATIENCE_S, _PATIENCE * self._job_s)
        own = {"rewrite": levers.rewrite, "intra_threads": levers.intra_threads, "timeout": timeout}
        return replace(task, setup=task.setup.model_copy(update=own))

    def _trial(
        self, name: str, levers: Levers, now: Contest, is_reference: bool = False
    ) -> Task[Tried]:
        job = TrialJob(
            windows=levers.windows,
            reference=os.path.relpath(self._reference, self._run.folder(name)),
            is_reference=is_reference,
            once=levers.rewrite == Rewrite() and is_slow_throughout(now.standard.survey.extent),
            serial=now.standard.races,
            tolerance=self._asked.tolerance,
        )
        return self._task(name, job, levers, now.field)

    def _try_written(self) -> None:
        task = self._trial(contest.trial_job(WRITTEN), Levers(), self._now, is_reference=True)
        if not self._reference.is_file():
            task.prepare()  # a run that was complete has given up the outcome
        (result,) = self.measurer.do("", [task])
        require_ok(result, self.one.experiment.program)

    def _try_all(self) -> None:
        now = self._now
        for number, one in now.options.items():
            if not (one.skipped or self._run.has_finished(name := contest.trial_job(number))):
                self.retrace(one.levers.rewrite)
                self.measurer.do("", [self._trial(name, one.levers, now)])
        if any(judged.result == "different" for judged in self._now.sound.values()):
            self.measurer.do("", [self._trial(contest.AGAIN_JOB, Levers(), now)])

    def _time(self, rounds: int, end: float) -> None:
        """Every option is timed once, however late it is."""
        while due := (now := self._now).due(rounds if time.monotonic() < end else 1):
            self._round("search", due, now)

    def _confirm(self) -> None:
        for place in range(contest.MOST_FINALISTS):
            field = (now := self._now).field
            if not field.finalists[place:]:
                if now.winner or not (favourite := now.favourite()):
                    return
                self.enter(field.model_copy(update={"finalists": [*field.finalists, favourite]}))
            self._begin(5, 2 * FEWEST_PROCESSES * self._job_s)
            number = self._now.field.finalists[place]
            while (now := self._now).needs_confirming(number, time.monotonic() < self.deadline):
                self._round("confirm", [number], now)

    def _round(self, stage: Stage, numbers: Sequence[int], now: Contest) -> None:
        """The program as written runs in the middle, so that it is near all. Beside one option it
        is first and last in turn, so that drift cancels."""
        round_, order = now.rounds(stage), list(numbers)
        random.Random(round_).shuffle(order)
        if stage == "confirm" or not now.is_slow:
            order.insert((len(order) + round_ % 2) // 2, WRITTEN)
        tasks = []
        for number in order:
            levers, tried = now.options[number].levers if number else Levers(), now.tried(number)
            assert tried
            call_s = tried.call_s
            seconds = min(_MOST_TIMING_S, max(_LEAST_TIMING_S, _CALLS_A_PROCESS * call_s))
            arms: dict[str, Arm] = {contest.ARM: levers.windows}
            job = TimingJob(arms=arms, keep_prints=True, seconds=seconds, call_s=call_s)
            task = self._task(contest.timing_job(stage, round_, number), job, levers, now.field)
            # Its trial ended, and a timing job makes up to three times as many calls.
            timeout = max(task.setup.timeout, 3 * tried.job_s + seconds)
            tasks.append(replace(task, setup=task.setup.model_copy(update={"timeout": timeout})))
        for number, result in zip(order, self.measurer.do("", tasks), strict=True):
            if number == WRITTEN:
                require_ok(result, self.one.experiment.program)
