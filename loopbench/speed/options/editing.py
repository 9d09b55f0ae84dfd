"""What a program's source allows `tune` to change."""

from functools import cached_property

from loopbench.protocol.evidence import BuiltLoop, EagerRun, Survey, XlaRun
from loopbench.protocol.levers import Lever, Levers, Rewrite
from loopbench.protocol.pools import own_pools
from loopbench.protocol.recording import read_recording
from loopbench.source.changes import Editor
from loopbench.source.files import UserFiles
from loopbench.source.rewrites import possible_rewrites
from loopbench.source.settings import Pool
from loopbench.targets.program import Program


class ProgramSource:
    def __init__(self, program: Program, survey: Survey) -> None:
        self._target, self._call, self._survey = program.target, program.call, survey
        self._recording = read_recording(program.root) if program.call else None

    @cached_property
    def editor(self) -> Editor:
        target, call, survey, recording = self._target, self._call, self._survey, self._recording
        is_own = target.kind == "function" and target.source_file.is_relative_to(target.root)
        main = str(target.source_file) if is_own and target.source_file.is_file() else ""
        paths = [str(target.root / name) for name in survey.modules]
        earlier = []
        if call and recording:
            if recording.signature or target.kind == "model":
                return Editor(survey, UserFiles(()), is_model=True, signature=recording.signature)
            main, paths = main or recording.program_file, recording.files
            # A function's further traces are named step-2, step-3 and so on.
            name = call.name.partition("-")[0]
            alike = (c for c in recording.calls[: call.number] if c.name.partition("-")[0] == name)
            earlier = [other.source for other in alike if other.source]
        files = UserFiles(filter(None, [main, *paths]))
        pools = own_pools(call, survey, cores=0)
        sizes: dict[Pool, int] = {"inter": pools.inter, "intra": pools.intra}
        chosen = [pool for pool, size in sizes.items() if size]
        return Editor(survey, files, main or None, call.source if call else None, earlier, chosen)

    def rewrites(self) -> tuple[list[Rewrite], set[Lever]]:
        """The rewrites that can be measured, and the levers for which none can."""
        survey, files = self._survey, self.editor.files
        run, in_session = survey.execution, survey.mode == "session"
        if isinstance(run, EagerRun):
            loops = [BuiltLoop("", None, 1, run.loop)] if run.loop else []
            found = possible_rewrites(loops, [""], files, False, False)
            return [Rewrite(jit_compile=False), *found], set()
        compiled = isinstance(run, XlaRun)
        found = possible_rewrites(survey.loops, survey.swept, files, in_session, compiled)
        can_run_again = in_session and self._target.kind != "recording"
        if not (self._call and self._recording) or can_run_again:
            return found, set()
        if retraced := self._recording.calls[self._call.number].retraced:
            return [version.rewrite for version in retraced], set()
        usable = [rewrite for rewrite in found if not rewrite.lines]
        return usable, _levers_of(found) - _levers_of(usable)


def _levers_of(rewrites: list[Rewrite]) -> set[Lever]:
    return {lever for rewrite in rewrites for lever in Levers(rewrite=rewrite).names}
