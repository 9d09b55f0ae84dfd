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
    errors: dict[str, LoopbenchError]  # by the name of the call

    @property
    def left_out(self) -> list[Ground]:
        said = ((name, " ".join(str(error).split())) for name, error in self.errors.items())
        return [Ground("left_out", name, message=message) for name, message in said]


def check_calls(
    program: Program, names: Iterable[str], setting: int | None, iterations: int | None
) -> CheckedCalls:
    found, is_rerun = CheckedCalls([], {}), program.call is None  # a whole script is at no call
    for name in names:
        try:
            chosen = at_call(program, name)
            if answer := check_call(chosen, setting, iterations, is_rerun):
                found.answers.append(among_others(answer, chosen, is_rerun))
        except LoopbenchError as error:
            found.errors[name] = error
    return found


def among_others(answer: Check, program: Program, is_rerun: bool = False) -> Check:
    """Drops the notes on choosing a call, and on a repeat of it where the script itself is run."""
    if not (call := program.call):
        return answer
    of_repeats = (notes.Repeated, notes.UnlikeLaterCalls) if is_rerun else ()
    dropped = (
        notes.OtherCalls,
        notes.EagerLoops,
        notes.ManyTraces,
        notes.TooManyCalls,
        *of_repeats,
    )
    kept = tuple(note for note in call.notes if not isinstance(note, dropped))
    return replace(answer, recording=described(replace(call, notes=kept)))
