"""What a program's source allows `tune` to change."""

from dataclasses import replace
from functools import cached_property

from loopbench.journal.step_times import Rerecord
from loopbench.protocol.evidence import BuiltLoop, EagerRun, Survey, XlaRun
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.journal import Journal, read_journal
from loopbench.protocol.levers import Lever, Levers, Rewrite
from loopbench.protocol.pools import own_pools
from loopbench.protocol.recording import RecordedCall, Recording, read_recording
from loopbench.source import hazards
from loopbench.source.changes import Editor
from loopbench.source.files import UserFiles
from loopbench.source.rewrites import possible_rewrites
from loopbench.source.settings import Pool
from loopbench.targets.program import Program

_FEW_SHAPES = 3  # as for a smaller last batch, and another for validation


def script_editor(program: Program, recording: Recording) -> Editor:
    """It knows the script's files, and nothing yet of its calls."""
    main = recording.program_file
    return Editor(UserFiles(filter(None, [main, *recording.files])), program_file=main or None)


def at_step_of(editor: Editor, rerun: Rerecord, recorded: Journal) -> Editor:
    """The editor for the call by which a rerun counted its steps. It has a mode only if that is a
    graph which XLA does not compile yet."""
    step = rerun.journal.activities[rerun.steps[0].activity]
    source = rerun.journal.source_of(step.stack)
    if source and source in map(recorded.source_of, recorded.stacks_of("keras")):
        source = replace(source, library="keras")
    is_graph = step.kind == "graph" and (step.name or (source and source.library))
    is_open = is_graph and step.compiled == "nothing"
    return replace(
        editor,
        mode="session" if step.is_session else "function" if is_open else None,
        defined_at=rerun.reran.defined_at,
        called_at=source,
        call_name=step.name,
    )


class ProgramSource:
    def __init__(self, program: Program, survey: Survey) -> None:
        self._program, self._survey = program, survey
        self._target, self._call = program.target, program.call
        self._recording = read_recording(program.root) if program.call else None

    @cached_property
    def editor(self) -> Editor:
        target, call, survey, recording = self._target, self._call, self._survey, self._recording
        is_own = target.kind == "function" and target.source_file.is_relative_to(target.root)
        main = str(target.source_file) if is_own and target.source_file.is_file() else ""
        paths = [str(target.root / name) for name in survey.modules]
        editor = Editor(UserFiles(()), survey.mode, survey.loops, survey.defined_at)
        if call and recording:
            if recording.signature or target.kind == "model":
                return replace(editor, is_model=True, signature=recording.signature)
            main, paths = main or recording.program_file, recording.files
            earlier = (other for other in self._traces() if other in recording.calls[: call.number])
            editor = replace(
                editor,
                called_at=call.source,
                call_name=_stem(call.name),
                called_earlier=[other.source for other in earlier if other.source],
            )
        pools = own_pools(call, survey, cores=0)
        sizes: dict[Pool, int] = {"inter": pools.inter, "intra": pools.intra}
        return replace(
            editor,
            files=UserFiles(filter(None, [main, *paths])),
            program_file=main or None,
            own_pools=[pool for pool, size in sizes.items() if size],
        )

    def _traces(self) -> list[RecordedCall]:
        """The recorded calls of the same function, this one among them."""
        if not (self._call and self._recording):
            return []
        return [c for c in self._recording.calls if _stem(c.name) == _stem(self._call.name)]

    def hazards(self) -> list[Hazard]:
        """Those of the program's other calls. A script is run to see what they do to it."""
        journal, call = read_journal(self._program.root) if self._call else None, self._call
        unseen = [Hazard("unseen_calls", None)]
        if not (call and self._recording):
            return unseen
        traces = {call.recorded_as, *(other.name for other in self._traces())}
        made = [a for a in journal.activities if a.call in traces] if journal else []
        stacks = (journal.frames_of(activity.stack) for activity in made if journal)
        lines = [frame.source for frames in stacks for frame in frames]
        found = hazards.catching(self.editor.files, filter(None, [call.source, *lines]))
        if self._target.is_script:
            return found if self._recording.ended == "finished" else found + unseen
        found += unseen
        calls = (
            [c for c in journal.calls if journal.activities[c.activity] in made] if journal else []
        )
        if any(entry.raised for entry in calls):
            found.append(Hazard("caught", call.source))
        if len({tuple(array.shape for array in entry.inputs) for entry in calls}) > _FEW_SHAPES:
            found.append(Hazard("new_shapes", call.source))
        if len(traces) > 1 and self._survey.defined_at:
            found.append(Hazard("other_traces", self._survey.defined_at))
        return found

    def rewrites(self) -> tuple[list[Rewrite], set[Lever]]:
        """The rewrites that can be measured, and the levers for which none can."""
        survey, files = self._survey, self.editor.files
        run, in_session = survey.execution, survey.mode == "session"
        if isinstance(run, EagerRun):
            loops = [BuiltLoop("", None, 1, run.loop)] if run.loop else []
            found = possible_rewrites(loops, [""], files, False, False)
            # A compiled loop in eager code would be a new tf.function in every call.
            return [Rewrite(jit_compile=False), *(r for r in found if not r.compiled)], set()
        compiled = isinstance(run, XlaRun)
        found = possible_rewrites(survey.loops, survey.swept, files, in_session, compiled)
        can_run_again = in_session and self._target.kind != "recording"
        if not (self._call and self._recording) or can_run_again:
            return found, set()
        if retraced := getattr(self._recording.at(self._call.number), "retraced", None):
            return [version.rewrite for version in retraced], set()
        usable = [rewrite for rewrite in found if not rewrite.lines]
        return usable, _levers_of(found) - _levers_of(usable)


def _stem(name: str) -> str:
    """A function's further traces are named step-2, step-3 and so on."""
    return name.partition("-")[0]


def _levers_of(rewrites: list[Rewrite]) -> set[Lever]:
    return {lever for rewrite in rewrites for lever in Levers(rewrite=rewrite).names}
