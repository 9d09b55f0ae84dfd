"""The command that forces an order. A run holds no path, so the reader is told what to add."""

import shlex
from dataclasses import dataclass

from loopbench.findings.results import BlockResult, ExperimentResult, SettingResult
from loopbench.orders.events import Order, order_text
from loopbench.report.text import printable
from loopbench.targets.spelling import replay_arguments, stored_target

_LONGEST_WORD = 100_000  # bytes; Linux passes no argument over 128 KiB
_FROM_PYTHON = "pass the order to loopbench.replay in Python"


@dataclass(frozen=True)
class Replaying:
    command: str  # up to the order; empty if no command can name the program
    note: str


def replaying(
    experiment: ExperimentResult, block: BlockResult, setting: SettingResult
) -> Replaying:
    target = stored_target(experiment.experiment)
    arguments = replay_arguments(
        target, block.planned, experiment.seed, setting.parallel_iterations, bare=True
    )
    command = shlex.join(["loopbench", "replay", *arguments, "--order"])
    if not arguments or not _can_paste(command):
        return Replaying("", f"No command line can name this program, so {_FROM_PYTHON}.")
    notes = []
    if not target.experiment.program.startswith("loopbench."):
        files = "the program and its inputs" if target.inputs else "the program"
        notes.append(f"Run it in the folder that holds {files}.")
    if experiment.had_args:
        notes.append("Add the script's own arguments after --, since a run does not keep them.")
    if target.kind == "model" and not target.path.suffix:  # a callable's name looks the same
        notes.append(f"If you gave loopbench a Python object, {_FROM_PYTHON}.")
    return Replaying(command, " ".join(notes))


def order_argument(order: Order) -> str:
    """Quoted for a shell. Empty if it would not arrive whole."""
    word = shlex.quote(order_text(order))
    return word if _can_paste(word) and len(word.encode()) <= _LONGEST_WORD else ""


def _can_paste(text: str) -> bool:
    return printable(text) == text and "\t" not in text and "\n" not in text
