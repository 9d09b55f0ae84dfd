"""Settings against a baseline in one run, or like settings across two runs."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from loopbench.answers import Shown
from loopbench.comparing import same_result
from loopbench.errors import InputError
from loopbench.findings.json_forms import ComparedJson, ComparisonJson
from loopbench.findings.results import BlockResult, Findings, SettingResult
from loopbench.stats.speedup import Estimate, speedup_across
from loopbench.wording import counted, listed

_ACROSS_RUNS = (
    "The runs were timed at different times, so a change in the machine's load or clock speed "
    "between them counts as a difference."
)


@dataclass
class ComparedSetting:
    """One setting beside what it is compared with."""

    label: str  # of its block
    before: SettingResult
    after: SettingResult
    speedup: Estimate | None  # None if either was not timed
    same_result: bool | None


@dataclass
class Comparison(Shown):
    pairs: list[ComparedSetting] = field(repr=False)
    controls: list[ComparedSetting] = field(default_factory=list, repr=False)  # of the noise
    differences: dict[str, list[Any]] | None = None  # between two runs: [the first's, the other's]
    warnings: list[str] = field(default_factory=list)

    @property
    def comparisons(self) -> list[dict[str, Any]]:
        return self.to_json()["comparisons"]

    @property
    def regressed(self) -> bool:
        """Whether any setting is slower, or failed where its baseline ran."""
        if not any(pair.speedup or pair.after.error for pair in self.pairs):
            raise InputError(
                "No setting was timed, so none can be found slower. Run again with a --budget "
                "above 0 and at least two settings."
            )
        return any(
            (pair.speedup and pair.speedup.verdict == "slower")
            or (pair.after.error and not pair.before.error)
            for pair in self.pairs
        )

    def to_json(self) -> dict[str, Any]:
        return ComparisonJson(
            comparisons=[ComparedJson.of(pair) for pair in self.pairs],
            controls=[ComparedJson.of(pair) for pair in self.controls],
            differences=self.differences,
            warnings=self.warnings,
        ).to_json()


def within(findings: Findings, baseline: int | None) -> Comparison:
    """With no baseline, each block's lowest setting that ran is its own."""
    result = Comparison([], warnings=list(_warnings(findings)))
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
            result.pairs.append(
                ComparedSetting(block.label, base, setting, gain, _same(setting, base, block))
            )
        if block.baseline and block.control:
            result.controls.append(
                ComparedSetting(block.label, block.baseline, block.baseline, block.control, None)
            )
    return result


def across(first: Findings, other: Findings) -> Comparison:
    matches = _matches(first, other, lambda s: s.keys())
    if not matches and len(first.experiments) == len(other.experiments) == 1:
        # A program and its rewrite: the name and the mode may be the very change.
        matches = _matches(first, other, lambda s: s.keys() | {"experiment": None, "mode": None})
    if not matches:
        raise InputError(
            f"{first.run.path} and {other.run.path} have no setting in common. Run both with the "
            "same experiments, params, -p, --threads and --intra-threads."
        )
    result = Comparison([], differences=_differences(first, other, matches))
    for (old_block, old), (new_block, new) in matches:
        gain = None
        if old.time and new.time:
            arm = str(new.parallel_iterations)
            gain = speedup_across(
                old_block.timings.seconds(arm),
                new_block.timings.seconds(arm),
                len(new_block.settings),
            )
        result.pairs.append(
            ComparedSetting(new_block.label, old, new, gain, _same(new, old, old_block))
        )
    result.warnings = [_ACROSS_RUNS]
    for findings in (first, other):
        result.warnings += [f"{findings.run.path}: {text}" for text in _warnings(findings)]
        if alone := len(findings.settings) - len(matches):
            result.warnings.append(
                f"{findings.run.path}: left out {counted(alone, 'setting')} that the other run "
                "lacks."
            )
    result.warnings = list(dict.fromkeys(result.warnings))  # a run may be compared with itself
    return result


Placed = tuple[BlockResult, SettingResult]


def _same(setting: SettingResult, base: SettingResult, block: BlockResult) -> bool | None:
    return same_result(setting.results, base.results, base.parallel_iterations, block.survey)


def _matches(
    first: Findings, other: Findings, key: Callable[[SettingResult], Any]
) -> list[tuple[Placed, Placed]]:
    old, new = (
        {
            json.dumps(key(s), sort_keys=True): (block, s)
            for block in run.blocks
            for s in block.settings
        }
        for run in (first, other)
    )
    return [(old[name], placed) for name, placed in new.items() if name in old]


def _warnings(findings: Findings) -> Iterator[str]:
    if findings.partial:
        yield "The run is partial. Complete it with --resume."
    yield from findings.problems
    yield from findings.warnings


def _differences(
    first: Findings, other: Findings, matches: list[tuple[Placed, Placed]]
) -> dict[str, list[Any]]:
    def facts(findings: Findings, settings: list[SettingResult]) -> dict[str, Any]:
        manifest = findings.run.manifest
        found = {**manifest.versions, **manifest.hardware, "seed": manifest.seed}
        found["hosts"] = sorted({host for setting in settings for host in setting.hosts})
        for planned in manifest.experiments:
            if modes := sorted(
                {str(s.mode) for s in settings if s.experiment == planned.experiment.name}
            ):
                lead = f"{planned.experiment.name}." if several else ""
                own = planned.experiment.model_dump(include={"program", "scope", "time_prints"})
                own |= {"mode": modes, "source": planned.digest and planned.digest[:12]}
                found |= {lead + key: value for key, value in own.items()}
        return found

    several = max(len(first.experiments), len(other.experiments)) > 1
    old = facts(first, [match[0][1] for match in matches])
    new = facts(other, [match[1][1] for match in matches])
    return {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}
