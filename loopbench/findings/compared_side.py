"""One of the two things that `compare` is given: a run, or a recording."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from loopbench.errors import InputError
from loopbench.findings.reading import derive
from loopbench.findings.results import BlockResult, ExperimentResult, Findings, SettingResult
from loopbench.protocol.journal import Journal, read_journal
from loopbench.protocol.recording import is_recording, read_recording
from loopbench.store.directory import Run
from loopbench.store.manifest import Manifest


class Placed(NamedTuple):
    experiment: ExperimentResult
    block: BlockResult
    setting: SettingResult


class RecordedScript(NamedTuple):
    program: str
    journal: Journal


@dataclass
class ComparedSide:
    path: Path
    scripts: dict[str, RecordedScript]  # by the name of the experiment
    facts: dict[str, Any]  # such as versions
    manifest: Manifest | None = None  # None for a recording
    findings: Findings | None = field(default=None, repr=False)  # None if it swept no settings

    @staticmethod
    def at(path: Path) -> "ComparedSide":
        """Of a recording, only the JSON is read."""
        if is_recording(path):
            if not (journal := read_journal(path)):
                raise InputError(
                    f"{path} is a recording with no journal, so it has nothing to compare. Record "
                    "a script, or give both programs to `loopbench run` and compare those runs."
                )
            recording = read_recording(path)
            scripts = {Path(recording.program).stem: RecordedScript(recording.program, journal)}
            return ComparedSide(path, scripts, {"tensorflow": recording.tensorflow})
        run = Run(path)
        manifest = run.manifest
        scripts = {
            planned.experiment.name: RecordedScript(planned.experiment.program, journal)
            for planned in manifest.experiments
            if (journal := run.journal(planned.name))
        }
        facts = {**manifest.versions, **manifest.hardware, "seed": manifest.seed}
        findings = None if manifest.command == "tune" else derive(run)
        return ComparedSide(run.path, scripts, facts, manifest, findings)

    @property
    def is_of_one_program(self) -> bool:
        return not self.manifest or len(self.manifest.experiments) == 1

    @property
    def settings(self) -> list[Placed]:
        """Without those that `explain` planned, and then had no need of."""
        return [
            Placed(experiment, block, setting)
            for experiment in (self.findings.experiments if self.findings else ())
            for block in experiment.blocks
            for setting in block.settings
            if setting.status != "skipped"
        ]

    def described(self, settings: list[SettingResult], several: bool) -> dict[str, Any]:
        """All that could explain a difference. `settings` are those that are compared."""
        found = self.facts | {"hosts": sorted({host for s in settings for host in s.hosts})}
        for planned in self.manifest.experiments if self.manifest else ():
            name = planned.experiment.name
            modes = sorted({str(s.mode) for s in settings if s.experiment == name})
            if modes or name in self.scripts:
                own = planned.experiment.model_dump(include={"program", "scope", "time_prints"})
                own |= {"mode": modes, "source": planned.digest and planned.digest[:12]}
                found |= {(f"{name}." if several else "") + key: own[key] for key in own}
        return found
