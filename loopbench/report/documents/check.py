"""The answer of `check`: the verdict, then each race or cause with its lines and its fix."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from loopbench.pipelines.words import symptom_sentences
from loopbench.races.answer import Check, PipelineCheck, RaceFinding
from loopbench.report.document import (
    BlankLine,
    Document,
    Group,
    Part,
    Preformatted,
    Section,
    SourceLine,
    Text,
)
from loopbench.report.documents.caveats import call_notes
from loopbench.report.documents.check_script import assumptions, finding_parts, whole_parts
from loopbench.wording import LONGEST_VALUE, value


def check_document(check: Check, values: bool = True) -> Document:
    """Without `values`, nothing that the program computed is shown."""
    subjects = [
        (call.verdict, _call_section(call, values))
        for call in check.calls
        if call.races or (call.unforced and not check.runs) or not _has_head(check)
    ]
    subjects += (
        (pipeline.verdict, _pipeline_section(pipeline, check.program))
        for pipeline in check.pipelines
        if _is_worth_showing(pipeline, check)
    )
    subjects.sort(key=lambda subject: subject[0] != check.verdict)
    sections = [section for _, section in subjects]
    if _has_head(check):
        is_aside = check.verdict == "mismatched"  # a pipeline's answer then leads
        lead = "Besides that" if is_aside else f"{check.verdict}: {check.program}"
        head = Section(list(whole_parts(check)), f"{lead}, judged by {check.covered}")
        sections.insert(len(sections) if is_aside else 0, head)
    opening = [part for section in sections for part in (BlankLine(), section)]
    return Document(opening, closing=list(call_notes(check)))


def _has_head(check: Check) -> bool:
    return bool(check.runs or check.other_calls or check.doubts)


def _is_worth_showing(pipeline: PipelineCheck, check: Check) -> bool:
    """Beside the runs of a script, only for what those do not say."""
    if not check.runs or pipeline.verdict == "mismatched":
        return True
    if check.runs.causes:
        return any(cause.name == "shuffled_predict" for cause in pipeline.causes)
    return check.verdict != "cannot_vary" or any(c.name != "shuffle" for c in pipeline.causes)


def _pipeline_section(pipeline: PipelineCheck, program: str) -> Section:
    at = f" at {pipeline.source.with_caller}" if pipeline.source else ""
    title = f"{pipeline.verdict}: {program}, its input pipeline{at}"
    return Section(list(_pipeline_parts(pipeline)), title)


def _pipeline_parts(pipeline: PipelineCheck) -> Iterator[Part]:
    if not (result := pipeline.result):
        yield Text(f"Nothing was tried: {pipeline.error}")
        return
    yield Text(" ".join(symptom_sentences([({}, result)])))
    if not result.causes and result.repeatable:
        yield Text(
            "No stage that can race was found in its graph. That is no proof, as loopbench cannot "
            "force an order on its threads."
        )
    for number, cause in enumerate(result.causes, 1):
        yield BlankLine()
        if cause.source:
            yield SourceLine(str(cause.source), cause.source.text)
        yield Text(cause.why, lead="Cause:" if cause.seen else "Possible cause:")
        yield Text(cause.evidence)
        if all(cause.fix != later.fix for later in result.causes[number:]):
            yield Text(cause.fix, lead="Fix:")


def _call_section(check: Check, values: bool) -> Section:
    title = f"{check.verdict}: {check.program}, judged by {check.covered}"
    return Section(list(_loop_parts(check, values)), title)


def _loop_parts(check: Check, values: bool) -> Iterator[Part]:
    yield Text(check.reason)
    for number, race in enumerate(check.races, 1):
        yield BlankLine()
        yield from (SourceLine(str(place), place.text) for place in race.places)
        yield Text(_race_text(race))
        replays = Preformatted(list(_replays(race, check.replay_arguments, values)))
        yield Group([replays], indented=True)
        if all(race.fix != later.fix for later in check.races[number:]):
            yield Text(race.fix, lead="Fix:")
    for finding in check.findings:
        yield from finding_parts(finding)
    yield from assumptions(check)


def _race_text(race: RaceFinding) -> str:
    first, second = race.swapped
    state = race.state if race.state == "Python state" else f"one {race.state}"
    size = " in its last digits" if race.rounding_only else ""
    change = "running such ops at the same time" if race.overlapping else "swapping them"
    return (
        f"The ops {first} and {second} (written action:line@iteration) use {state}. Nothing makes "
        f"one wait for the other, and {change} changes the outcome{size}:"
    )


def _replays(race: RaceFinding, arguments: Sequence[str], values: bool) -> Iterator[str]:
    """The commands that force the race's two orders, each with what it gives."""
    at, results = _where_they_differ(*race.results)
    for n, order in enumerate(race.witness):
        if arguments:
            yield shlex.join(["loopbench", "replay", *arguments, "--order", order])
        else:
            yield f"loopbench.replay(..., order={json.dumps(order)})"
        if not values:
            continue
        if race.errors[n]:
            yield f"  fails: {race.errors[n]}"
            continue
        yield f"  result{at} = {value(results[n])}"
        for name, final in race.variables[n].items():
            yield f"  {name} ends as {value(final)}"


def _where_they_differ(result: Any, other: Any) -> tuple[str, tuple[Any, Any]]:
    """Values too long to show are cut down to the first part that differs."""
    if len(json.dumps(result)) > LONGEST_VALUE:
        first, second = _entries(result), _entries(other)
        for key in first:
            if key in second and first[key] != second[key]:
                deeper, values = _where_they_differ(first[key], second[key])
                return f"[{json.dumps(key)}]{deeper}", values
    return "", (result, other)


def _entries(result: Any) -> dict[Any, Any]:
    if isinstance(result, list):
        return dict(enumerate(result))
    return result if isinstance(result, dict) else {}
