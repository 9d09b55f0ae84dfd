"""The head of `check`'s answer for a whole program: each cause, the diff, and what is in doubt."""

from collections.abc import Iterator, Sequence

from loopbench.races import words
from loopbench.races.answer import Check
from loopbench.races.script import words as script_words
from loopbench.races.script.answer import Finding, ScriptRuns
from loopbench.report.document import BlankLine, Diff, Part, SourceLine, Text
from loopbench.targets.words import placed
from loopbench.wording import listed


def whole_parts(check: Check) -> Iterator[Part]:
    runs = check.runs
    if runs and runs.causes:
        yield from _variation(runs)
        yield from _still_open(check)
        return
    if runs and runs.runs > 1 and not runs.first_difference:
        yield Text(words.AGREE)
    proved = [call for call in check.calls if call.verdict == "cannot_vary"]
    if proved and len(proved) == len(check.calls):
        yield Text("The order of ops cannot change the result of any graph that was checked.")
    elif proved:
        yield Text(f"The order of ops cannot change the result of {_named(proved)}.")
    doubts = [words.ground(doubt, check) for doubt in check.doubts]
    doubts += (f"{_named([c])}: {c.reason}" for c in check.calls if c.verdict == "not_seen")
    if doubts:
        yield Text("Not ruled out:")
        yield from (Text(doubt, lead="-") for doubt in doubts)
    if check.verdict == "cannot_vary":
        yield from assumptions(check)


def assumptions(check: Check) -> Iterator[Part]:
    if check.assumptions:
        yield Text("This assumes:")
        yield from (Text(assumption, lead="-") for assumption in check.assumptions)


def _named(calls: Sequence[Check]) -> str:
    return listed(placed(call.recording) for call in calls if call.recording)


def finding_parts(finding: Finding) -> Iterator[Part]:
    yield BlankLine()
    if finding.source:
        yield SourceLine(str(finding.source), finding.source.text)
    lead = "Likely cause" if finding.is_likely else "Cause"
    yield Text(finding.why, lead=f"{lead} ({finding.cause}):")
    if not finding.is_cured:
        yield Text(finding.fix, lead="Fix:")


def _variation(runs: ScriptRuns) -> Iterator[Part]:
    if runs.runs:
        yield Text(script_words.parting(runs))
    for finding in runs.causes:
        yield from finding_parts(finding)
    if runs.diff:
        where = f", from the folder {runs.diff_folder}" if runs.diff_folder else ""
        yield from (BlankLine(), Diff(runs.diff, f"Fix{where}", "fix.diff"))
        yield Text(script_words.outcome(runs))


def _still_open(check: Check) -> Iterator[Part]:
    """Runs that agree prove nothing, and these calls have no proof either."""
    for doubt in check.doubts:
        if doubt.kind != "unproved_pipeline":
            yield Text(words.ground(doubt, check))
    if check.confirmed and (unproved := [c for c in check.calls if c.verdict == "not_seen"]):
        lines = {finding.source for finding in check.findings}
        if unproved := [
            c for c in unproved if not lines & {*c.contested, *(op.source for op in c.unvouched)}
        ]:
            yield Text(f"No race was seen in {_named(unproved)}, but none is ruled out.")
