"""`tune`: find the fastest way to run a program that keeps its result, and give the edit."""

import math
import os
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopbench.commands.explain_passes import SURVEY
from loopbench.commands.report import store_tuning
from loopbench.commands.tune_passes import STAGES, Passes
from loopbench.errors import InputError, LoopbenchError, did_you_mean
from loopbench.execution.local import LocalWorkers
from loopbench.execution.tasks import require_ok
from loopbench.findings.sentences import on_options
from loopbench.graph.reach import reach
from loopbench.measure.passes import Measurer, Progress
from loopbench.protocol.evidence import BuiltLoop, EagerRun, Survey, XlaRun
from loopbench.protocol.levers import LEVERS, Asked, Lever, Levers, Retracing, Rewrite, Tolerance
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.pools import own_pools
from loopbench.protocol.recording import RecordedCall, read_recording
from loopbench.report.notebook import shown_as
from loopbench.report.terminal.tune import tuning_lines
from loopbench.source.changes import Editor
from loopbench.source.files import UserFiles
from loopbench.source.rewrites import possible_rewrites
from loopbench.source.settings import Pool
from loopbench.speed.causes.diagnosis import diagnose
from loopbench.speed.options.answer import Tuning
from loopbench.speed.options.contest import FIELD_FILE, Field
from loopbench.speed.options.proposals import Proposal, Proposer
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.speed.tuning.measurements import Series
from loopbench.speed.tuning.sweep import USUAL_WINDOWS
from loopbench.store.manifest import PlannedExperiment, plan
from loopbench.store.writing import discard, discarding_if_unmeasured, mark_complete, writing
from loopbench.targets.program import one_target, require_one_setting
from loopbench.targets.recording import Recorder
from loopbench.targets.resolving import Target, TargetName

_IMPORTS = 14  # of TensorFlow; by default no round that can be done without begins after so long
_LEAST_S = 30.0
_NEEDS_PYTHON = (
    "That needs the program's Python source, which a recording does not hold. Give `tune` the "
    "script."
)


def tune(
    target: TargetName,
    *,
    levers: str | Iterable[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    resume: bool = False,
    progress: Progress | None = None,
    say: Callable[[str], None] = lambda text: None,
    **overrides: Any,
) -> Tuning:
    """Measures ways to make a program faster than it is as written, and gives the edit for the
    fastest that keeps its result. Writes a run, and changes no other file.

    `levers` limits what is tried. Overrides are mode, params, scope, timeout, budget, and those
    that say how a target is called: args, kwargs, inputs, call, signature, to_end,
    allow_network and in_place.
    """
    asked = Asked(levers=_levers(levers), tolerance=_tolerance(rtol=rtol, atol=atol))
    for key in {"parallel_iterations", "threads", "intra_threads"} & overrides.keys():
        raise InputError(f"tune chooses {key} itself. Leave it out; `levers` limits what it tries.")
    found = one_target(target, **overrides)
    require_one_setting(found, overrides)
    advance = progress or (lambda *_: None)
    with LocalWorkers(say) as workers:
        manifest = plan([found], seed, command="tune").model_copy(update={"tuning": asked})
        (one,) = manifest.experiments
        del one.blocks[1:]
        one.blocks[0].intra_threads = None
        with writing(Path(out) if out else None, manifest, {one.name: found.root}, resume) as run:
            if not run.complete:
                measurer = Measurer(run, workers, {one.name: found.root}, None)
                _Tuner(found, one, measurer, workers, say).measure(asked, advance)
                mark_complete(run)
            advance(STAGES[-1], 1, 1)
            return store_tuning(run)[0]


def _levers(given: str | Iterable[str] | None) -> tuple[Lever, ...]:
    text = given if isinstance(given, str) else ",".join(map(str, given or ()))
    names = re.findall(r"[^,\s]+", text.lower().replace("-", "_").replace("vectorise", "vectorize"))
    for name in (name for name in names if name not in LEVERS):
        hint = did_you_mean(name, LEVERS)
        raise InputError(
            f"There is no lever (kind of option to try) named {name}.{hint} The levers are: "
            f"{', '.join(LEVERS)}."
        )
    return tuple(lever for lever in LEVERS if lever in names or not names)


def _tolerance(**given: float | None) -> Tolerance:
    for name, value in given.items():
        if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise InputError(f"{name} is {value!r}; use a number that is 0 or more, such as 1e-5.")
    return Tolerance(**given)


class _Tuner:
    """Gathers what the options are planned from: the survey, the recording and the source."""

    def __init__(
        self,
        target: Target,
        one: PlannedExperiment,
        measurer: Measurer,
        workers: LocalWorkers,
        say: Callable[[str], None],
    ) -> None:
        self._target, self._one, self._block = target, one, one.blocks[0]
        self._measurer, self._run, self._workers, self._say = measurer, measurer.run, workers, say
        self._seed = self._run.manifest.seed

    def measure(self, asked: Asked, progress: Progress) -> None:
        one, block, workers, measurer = self._one, self._block, self._workers, self._measurer
        retracing = Retracing(scope=one.experiment.scope or "", levers=asked.levers)
        with discarding_if_unmeasured(self._run):
            measurer.record(one, self._target, workers, self._say, retracing=retracing)
        # Recording a program takes what the program takes, so only the import counts of that.
        began = time.monotonic() - workers.import_s
        progress(STAGES[0], 0, len(STAGES))
        survey = self._survey()
        editor = self._editor(survey)
        deadline = began + max(_LEAST_S, _IMPORTS * workers.import_s)
        passes = Passes(measurer, one, editor, self._retrace, progress, deadline)
        if not (self._run.path / FIELD_FILE).is_file():
            passes.enter(self._field(survey, editor.files, asked))
        with measurer.for_checking(block, self._target, workers) as program:
            passes.measure(program)

    def _survey(self) -> Survey:
        name = self._one.experiment.program
        try:
            (result,) = self._measurer.survey(self._one, [self._block], SURVEY, exact=False)
            survey = require_ok(result, name)
            if (found := reach(survey)).obstacle in ("pipeline", "eager_caller"):
                raise InputError(f"{name} cannot be tuned: {found.why}. {found.remedy}")
        except LoopbenchError:
            discard(self._run)  # the corrected command can then use the same --out
            raise
        return survey

    def _recorded(self) -> RecordedCall | None:
        if not (call := self._block.call):
            return None
        return read_recording(self._measurer.recordings[self._block.name]).calls[call.number]

    def _editor(self, survey: Survey) -> Editor:
        target, call = self._target, self._block.call
        is_own = target.kind == "function" and target.source_file.is_relative_to(target.root)
        main = str(target.source_file) if is_own and target.source_file.is_file() else ""
        paths = [str(target.root / name) for name in survey.modules]
        earlier: list[Source] = []
        if call:
            recording = read_recording(self._measurer.recordings[self._block.name])
            if recording.signature or target.kind == "model":
                return Editor(survey, UserFiles(()), is_model=True, signature=recording.signature)
            main, paths = main or recording.program_file, recording.files
            # A function's further traces are named step-2, step-3 and so on.
            name = call.name.partition("-")[0]
            alike = (c for c in recording.calls[: call.number] if c.name.partition("-")[0] == name)
            earlier = [one.source for one in alike if one.source]
        files = UserFiles(filter(None, [main, *paths]))
        pools = own_pools(call, survey, cores=0)
        chosen: dict[Pool, int] = {"inter": pools.inter, "intra": pools.intra}
        called_at = call.source if call else None
        return Editor(
            survey, files, main or None, called_at, earlier, [p for p in chosen if chosen[p]]
        )

    def _field(self, survey: Survey, files: UserFiles, asked: Asked) -> Field:
        cores, call = self._run.manifest.hardware["cores"], self._block.call
        pools = own_pools(call, survey, cores)
        model = model_of(survey, cores)
        found = diagnose(survey, model, USUAL_WINDOWS, Series(USUAL_WINDOWS[-1]), pools.inter)
        known = model if isinstance(model, Model) else None
        rewrites, out_of_reach = self._rewrites(survey, files)
        options = Proposer(survey, known, found, pools, cores).first(rewrites, asked.levers)
        for lever in (one for one in asked.levers if one in out_of_reach):
            options.append(Proposal(levers=Levers(), lever=lever, skipped=_NEEDS_PYTHON))
        return Field(
            cause=found.cause,
            suggestion=on_options.suggestion(found),
            threads=pools.inter,
            intra_threads=pools.intra,
            options=options,
            rewrites=rewrites,
        )

    def _rewrites(self, survey: Survey, files: UserFiles) -> tuple[list[Rewrite], set[Lever]]:
        """The rewrites that can be measured, and the levers for which none can."""
        run, in_session = survey.execution, survey.mode == "session"
        if isinstance(run, EagerRun):
            loop = BuiltLoop("", None, 1, run.loop)
            found = possible_rewrites([loop] * bool(run.loop), [loop.name], files, False, False)
            return [Rewrite(jit_compile=False), *found], set()
        found = possible_rewrites(
            survey.loops, survey.swept, files, in_session, isinstance(run, XlaRun)
        )
        recorded = self._recorded()
        if not recorded or (in_session and self._target.kind != "recording"):
            return found, set()
        if recorded.retraced:
            return [one.rewrite for one in recorded.retraced], set()
        usable = [one for one in found if not one.lines]
        wanted, had = (
            {n for r in some for n in Levers(rewrite=r).names} for some in (found, usable)
        )
        return usable, wanted - had

    def _retrace(self, rewrite: Rewrite) -> None:
        """A tf.function's were made while the program ran."""
        call, block = self._block.call, self._one.block(self._block)
        if call and call.mode == "session" and rewrite.lines:
            unrecorded = replace(block, call=None)
            recorder = Recorder(self._target, unrecorded, self._seed, self._workers, self._say)
            recorder.retrace(self._measurer.recordings[self._block.name], call.number, rewrite)


shown_as(Tuning, tuning_lines)
