"""Settings against a baseline in one run, or the scripts and like settings of two runs."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loopbench.answers import Shown
from loopbench.comparing import same_result
from loopbench.errors import InputError
from loopbench.findings.compared_side import ComparedSide, Placed
from loopbench.findings.json_forms import ComparedJson, ComparedScriptJson, ComparisonJson
from loopbench.findings.results import BlockResult, ExperimentResult, Findings, SettingResult
from loopbench.findings.words import changes as words
from loopbench.journal.changed_results import ChangedResults, Likeness, changed_results, is_same
from loopbench.journal.changed_times import ChangedTimes, TimedRun
from loopbench.journal.lining_up import output_gaps
from loopbench.protocol.evidence import ArraySummary
from loopbench.protocol.levers import Tolerance
from loopbench.stats.speedup import Estimate, speedup_across, with_drift
from loopbench.stats.timings import crowding
from loopbench.wording import listed

_Match = tuple[Placed, Placed]


@dataclass
class ComparedSetting:
    """One setting beside what it is compared with."""

    label: str  # of its block
    before: SettingResult
    after: SettingResult
    speedup: Estimate | None  # None if either was not timed
    likeness: Likeness | None  # of the results; None where the script's own stand for them

    @property
    def same_result(self) -> bool | None:
        return is_same(self.likeness)

    @property
    def allows_others(self) -> bool:
        """Whether the graphs allow different numbers of orders. The orders seen differ by luck."""
        counts = [s.printing and s.printing.allowed_count for s in (self.before, self.after)]
        return all(counts) and counts[0] != counts[1]

    @property
    def fails_anew(self) -> bool:
        return bool(self.after.error and not self.before.error)


@dataclass
class ComparedScript:
    """What a script did as it is written, in each of two runs."""

    experiment: str
    name: str  # of its file
    times: ChangedTimes
    results: ChangedResults

    @property
    def fails_anew(self) -> bool:
        return bool(self.times.after.journal.failure and not self.times.before.journal.failure)


@dataclass
class Comparison(Shown):
    pairs: list[ComparedSetting] = field(repr=False)
    controls: list[ComparedSetting] = field(default_factory=list, repr=False)  # of the noise
    differences: dict[str, list[Any]] | None = None  # between two runs: [the first's, the other's]
    warnings: list[str] = field(default_factory=list)
    scripts: list[ComparedScript] = field(default_factory=list, repr=False)
    runs: tuple[Path, Path] | None = None
    # Those that have a setting in `pairs`, in the first run and in the other
    experiments: list[tuple[ExperimentResult, ExperimentResult]] = field(
        default_factory=list, repr=False
    )
    report: Path | None = None

    @property
    def comparisons(self) -> list[dict[str, Any]]:
        return self.to_json()["comparisons"]

    @property
    def _fails_anew(self) -> bool:
        return any(pair.fails_anew for pair in self.pairs) or any(
            script.fails_anew for script in self.scripts
        )

    @property
    def regressed(self) -> bool:
        """Whether a script or a setting is slower, or failed where its baseline ran."""
        gains = [pair.speedup for pair in self.pairs] + [s.times.deciding for s in self.scripts]
        if failed := [s.name for s in self.scripts if s.times.before.journal.failure]:
            raise InputError(words.failed_before(failed[0]))
        if not (any(gains) or self._fails_anew or any(pair.after.error for pair in self.pairs)):
            raise InputError(words.NO_STEPS if self.scripts else words.NOT_TIMED)
        return self._fails_anew or any(gain and gain.verdict == "slower" for gain in gains)

    @property
    def differs(self) -> bool:
        """Whether a result is beyond the tolerance, or something failed where its baseline ran.
        A gate must not pass for want of evidence, so that raises."""
        found = {pair.likeness for pair in self.pairs} | {s.results.likeness for s in self.scripts}
        if self._fails_anew or "different" in found:
            return True
        for script in self.scripts:
            if why := script.results.why_unknown:
                raise InputError(f"{script.name}: {words.UNKNOWN_RESULT[why]}")
        if not found & {"identical", "close"}:
            raise InputError(words.NO_RESULTS)
        return False

    def to_json(self) -> dict[str, Any]:
        return ComparisonJson(
            scripts=[ComparedScriptJson.of(script) for script in self.scripts],
            comparisons=[ComparedJson.of(pair) for pair in self.pairs],
            controls=[ComparedJson.of(pair) for pair in self.controls],
            differences=self.differences,
            warnings=self.warnings,
            report=self.report,
        ).to_json()


def within(findings: Findings, baseline: int | None, tolerance: Tolerance) -> Comparison:
    """With no baseline, each block's lowest setting that ran is its own."""
    result = Comparison([], warnings=list(words.doubts_of(findings)))
    blocks = [b for b in findings.blocks if b.settings[0].parallel_iterations is not None]
    if not blocks:
        raise InputError(
            f"{findings.run.path} holds only input pipelines, which have no baseline. Its report "
            "compares them."
        )
    known = sorted({p for block in blocks for p in block.planned.parallel_iterations})
    if baseline is not None and baseline not in known:
        raise InputError(
            f"--baseline {baseline} was not measured. The run has parallel_iterations of "
            f"{listed(known)}."
        )
    for block in blocks:
        chosen = (s for s in block.settings if s.parallel_iterations == baseline)
        base = next(chosen, None) if baseline else block.baseline or block.settings[0]
        if base is None:
            result.warnings.append(
                f"{block.settings[0].experiment} ({block.label}) has no "
                f"parallel_iterations={baseline} and is left out."
            )
            continue
        for setting in (s for s in block.settings if s is not base):
            arms = str(setting.parallel_iterations), str(base.parallel_iterations)
            gain = block.timings.speedup(*arms) if setting.time and base.time else None
            likeness = _likeness(setting, base, block, tolerance)
            result.pairs.append(ComparedSetting(block.label, base, setting, gain, likeness))
        if block.baseline and block.control:
            result.controls.append(
                ComparedSetting(block.label, block.baseline, block.baseline, block.control, None)
            )
    return result


def across(first: ComparedSide, other: ComparedSide, tolerance: Tolerance) -> Comparison:
    # A program and its rewrite: the name and the mode may be the very change.
    is_rewrite = first.is_of_one_program and other.is_of_one_program
    matches = _matches(first, other, lambda s: s.keys())
    if not matches and is_rewrite:
        matches = _matches(first, other, lambda s: s.keys() | {"experiment": None, "mode": None})
    scripts = {
        script.experiment: script for script in _scripts(first, other, is_rewrite, tolerance)
    }
    if not (matches or scripts):
        raise InputError(words.nothing_in_common(first, other))
    result = Comparison([], scripts=list(scripts.values()), runs=(first.path, other.path))
    result.differences = _differences(first, other, matches, not is_rewrite)
    result.warnings = list(words.doubts_across(first, other, len(matches), result.scripts))
    for old, new in matches:
        script = scripts.get(new.setting.experiment)
        if script and not _replay_like_work(script, old.setting, new.setting):
            result.warnings.append(words.unlike_calls(script.name))
            continue
        # Which call is saved depends on its time, so two replays may have had other inputs.
        likeness = None if script else _likeness(new.setting, old.setting, old.block, tolerance)
        gain = _speedup(old, new)
        result.pairs.append(
            ComparedSetting(new.block.label, old.setting, new.setting, gain, likeness)
        )
        if not any(new.experiment is known for _, known in result.experiments):
            result.experiments.append((old.experiment, new.experiment))
    if any(words.lacks_summaries(pair) for pair in result.pairs):
        result.warnings.append(words.NO_TOLERANCE)
    result.warnings = list(dict.fromkeys(result.warnings))  # a run may be compared with itself
    return result


def _scripts(
    first: ComparedSide, other: ComparedSide, is_rewrite: bool, tolerance: Tolerance
) -> Iterator[ComparedScript]:
    are_two = first.manifest and other.manifest and first.manifest != other.manifest
    for name, (program, after) in other.scripts.items():
        if not (old := first.scripts.get(next(iter(first.scripts), "") if is_rewrite else name)):
            continue
        # Two runs of one recording have its journal, which says nothing of either.
        if not (are_two and old.journal == after):
            times = ChangedTimes(TimedRun(old.journal), TimedRun(after))
            yield ComparedScript(
                name, program, times, changed_results(old.journal, after, tolerance)
            )


def _replay_like_work(script: ComparedScript, old: SettingResult, new: SettingResult) -> bool:
    """An edit that moves a Python loop into the graph makes a call slower, and the script not."""
    if not (old.call and new.call):
        return True
    times = script.times
    is_counted = times.before.journal.is_whole and times.after.journal.is_whole
    return old.call.count == new.call.count if is_counted else bool(times.of_step)


def _speedup(old: Placed, new: Placed) -> Estimate | None:
    if not (old.setting.time and new.setting.time):
        return None
    arm, before, after = str(new.setting.parallel_iterations), old.block.timings, new.block.timings
    gain = speedup_across(before.seconds(arm), after.seconds(arm), len(new.block.settings))
    if gain.verdict == "same":  # a drift would seldom cancel a change this well
        return gain
    return with_drift(gain, (crowding(before.loads), crowding(after.loads)))


def _likeness(
    setting: SettingResult, base: SettingResult, block: BlockResult, tolerance: Tolerance
) -> Likeness:
    """It is unknown if the baseline does not agree with itself."""
    if setting.iterations != base.iterations:
        return "unknown"
    same = same_result(setting.results, base.results, base.parallel_iterations, block.survey)
    if same:
        return "identical"
    if not (setting.summaries and base.summaries) or (same is None and len(base.results) < 2):
        return "unknown" if same is None else "different"

    def is_close(arrays: list[ArraySummary]) -> bool:
        return all(gap.tolerated for gap in output_gaps(arrays, base.summaries[0], tolerance))

    if not all(map(is_close, base.summaries)):
        return "unknown"
    return "close" if all(map(is_close, setting.summaries)) else "different"


def _matches(
    first: ComparedSide, other: ComparedSide, key: Callable[[SettingResult], Any]
) -> list[_Match]:
    old, new = (
        {json.dumps(key(placed.setting), sort_keys=True): placed for placed in side.settings}
        for side in (first, other)
    )
    return [(old[name], placed) for name, placed in new.items() if name in old]


def _differences(
    first: ComparedSide, other: ComparedSide, matches: list[_Match], several: bool
) -> dict[str, list[Any]]:
    old, new = (
        side.described([match[place].setting for match in matches], several)
        for place, side in enumerate((first, other))
    )
    # A recording notes less than a run does.
    keys = old | new if first.manifest and other.manifest else old.keys() & new.keys()
    return {key: [old.get(key), new.get(key)] for key in keys if old.get(key) != new.get(key)}
