"""The answer of `check` as lines of text."""

import json
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from loopbench.answers import Answer
from loopbench.pipelines.words import symptom_sentences
from loopbench.races.answer import Check, PipelineCheck, RaceFinding
from loopbench.wording import LONGEST_VALUE, value

_WIDTH = 100


def check_lines(check: Check, values: bool = True) -> Iterator[str]:
    """Without `values`, nothing that the program computed is shown."""
    parts = [list(_pipeline_lines(one, check.program)) for one in check.pipelines]
    verdicts = [one.verdict for one in check.pipelines]
    if check.of_loops or not parts:
        parts.insert(0, [*_loop_lines(check, values), *call_lines(check)])
        verdicts.insert(0, check.of_loops or check.verdict)
    first = parts.pop(verdicts.index(check.verdict))  # the one that decided
    yield from first
    yield from (line for part in parts for line in ("", *part))
    if check.pipelines and not check.of_loops:
        yield from call_lines(check)


def _pipeline_lines(pipeline: PipelineCheck, program: str) -> Iterator[str]:
    at = f" at {pipeline.source.with_caller}" if pipeline.source else ""
    yield f"{pipeline.verdict}: {program}, its input pipeline{at}"
    if not (result := pipeline.result):
        yield from wrapped(f"Nothing was tried: {pipeline.error}")
        return
    yield from wrapped(" ".join(symptom_sentences([({}, result)])))
    if not result.causes and result.repeatable:
        yield from wrapped(
            "No stage of its graph can race. This is the best answer that a pipeline can get, as "
            "loopbench cannot force an order on its threads."
        )
    for number, cause in enumerate(result.causes, 1):
        yield ""
        if cause.source:
            yield f"  {cause.source}  {cause.source.text}"
        yield from wrapped(cause.why, "  Cause: " if cause.seen else "  Possible cause: ")
        yield from wrapped(cause.evidence)
        if all(cause.fix != later.fix for later in result.causes[number:]):
            yield from wrapped(cause.fix, "  Fix: ")


def _loop_lines(check: Check, values: bool) -> Iterator[str]:
    window = check.parallel_iterations
    setting = f"parallel_iterations={window}" if window else "its own parallel_iterations"
    one_of_several = (
        f", its call {check.call}," if check.recording and check.recording.others else ""
    )
    which = one_of_several or ", its loops," * bool(check.pipelines)
    yield f"{check.of_loops or check.verdict}: {check.program}{which} at {setting}"
    yield from wrapped(check.reason)
    for number, race in enumerate(check.races, 1):
        yield ""
        yield from _race_lines(race, check.replay_arguments, values)
        if all(race.fix != later.fix for later in check.races[number:]):
            yield from wrapped(race.fix, "  Fix: ")
    if check.assumptions:
        yield "  This assumes:"
    for assumption in check.assumptions:
        yield from wrapped(assumption, "  - ")


def call_lines(answer: Answer) -> Iterator[str]:
    """Which recorded call the answer is for, and what to bear in mind about it."""
    notes = answer.recording.notes if answer.recording else ()
    yield from [""] * bool(notes)
    for note in notes:
        yield from wrapped(note, "")


def wrapped(text: str, lead: str = "  ") -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _race_lines(race: RaceFinding, replay_arguments: Sequence[str], values: bool) -> Iterator[str]:
    for place in race.places:
        yield f"  {place}  {place.text}"
    first, second = race.swapped
    state = race.state if race.state == "Python state" else f"one {race.state}"
    size = " in its last digits" if race.rounding_only else ""
    change = "running such ops at the same time" if race.overlapping else "swapping them"
    yield from wrapped(
        f"The ops {first} and {second} (written action:line@iteration) use {state}. Nothing makes "
        f"one wait for the other, and {change} changes the outcome{size}:"
    )
    at, results = _where_they_differ(*race.results)
    for n, order in enumerate(race.witness):
        if replay_arguments:
            yield "    " + shlex.join(["loopbench", "replay", *replay_arguments, "--order", order])
        else:
            yield f"    loopbench.replay(..., order={json.dumps(order)})"
        if not values:
            continue
        if race.errors[n]:
            yield f"      fails: {race.errors[n]}"
            continue
        yield f"      result{at} = {value(results[n])}"
        for name, final in race.variables[n].items():
            yield f"      {name} ends as {value(final)}"


def _where_they_differ(one: Any, other: Any) -> tuple[str, tuple[Any, Any]]:
    """Values too long to show are cut down to the first part that differs."""
    if len(json.dumps(one)) > LONGEST_VALUE:
        first, second = _parts(one), _parts(other)
        for key in first:
            if key in second and first[key] != second[key]:
                deeper, values = _where_they_differ(first[key], second[key])
                return f"[{json.dumps(key)}]{deeper}", values
    return "", (one, other)


def _parts(result: Any) -> dict[Any, Any]:
    if isinstance(result, list):
        return dict(enumerate(result))
    return result if isinstance(result, dict) else {}
