"""Checks each call of a recording, and lets none that fails cost the answers for the others."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from loopbench.commands.check_graph import check_call
from loopbench.errors import LoopbenchError
from loopbench.protocol import notes
from loopbench.races.answer import Check, Ground
from loopbench.targets.opening import at_call
from loopbench.targets.program import Program
from loopbench.targets.words import described


class CheckedCalls(NamedTuple):
    answers: list[Check]
    left_out: list[Ground]


def check_calls(
    program: Program, names: Iterable[str], setting: int | None, iterations: int | None
) -> CheckedCalls:
    found = CheckedCalls([], [])
    for name in names:
        try:
            chosen = at_call(program, name)
            if answer := check_call(chosen, setting, iterations):
                found.answers.append(among_others(answer, chosen))
        except LoopbenchError as error:
            found.left_out.append(Ground("left_out", name, message=" ".join(str(error).split())))
    return found


def among_others(answer: Check, program: Program) -> Check:
    """Drops the notes on choosing a call. How well it repeats matters only for a witness."""
    if not (call := program.call):
        return answer
    is_needless = program.target.is_script and not answer.races
    dropped = (notes.OtherCalls, notes.EagerLoops, *[notes.Repeated] * is_needless)
    kept = tuple(note for note in call.notes if not isinstance(note, dropped))
    return replace(answer, recording=described(replace(call, notes=kept)))
