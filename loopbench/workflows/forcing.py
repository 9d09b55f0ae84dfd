"""Sends orders to the workers, to be forced on the graph that a survey kept."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from loopbench.errors import InputError
from loopbench.execution.tasks import Result
from loopbench.experiment.schema import MOST_PARALLEL_ITERATIONS
from loopbench.protocol.jobs import VALUES_FILE
from loopbench.protocol.loop_graph import LoopGraph
from loopbench.races.accesses import Access
from loopbench.races.replays import logged_steps
from loopbench.races.search import Outcome
from loopbench.workflows.one_program import OneProgram, require_ok


def require_window(parallel_iterations: Any) -> None:
    if parallel_iterations is None:
        return
    if type(parallel_iterations) is not int or not (
        1 <= parallel_iterations <= MOST_PARALLEL_ITERATIONS
    ):
        raise InputError(
            f"parallel_iterations is {parallel_iterations!r}; use one whole number from 1 to "
            f"{MOST_PARALLEL_ITERATIONS:,}, or leave it out for the program's own."
        )


def survey_first_call(program: OneProgram) -> tuple[Result, Path]:
    """Forced calls begin in the starting state, so the model must come from a call that did."""
    return program.run("survey", threads=1, keep_graph=True, first_call_only=True)


def windows_of(survey: Result, parallel_iterations: int | None) -> dict[str, int]:
    return dict.fromkeys(survey["swept"], parallel_iterations) if parallel_iterations else {}


class Forcing:
    """`ops` get gates; `windows` replace the loops' own settings."""

    def __init__(
        self,
        program: OneProgram,
        survey: Result,
        survey_folder: Path,
        ops: Collection[str],
        windows: Mapping[str, int],
    ) -> None:
        self._program = program
        graph = LoopGraph.from_json(survey["graph"])
        self._options = {
            "survey": os.path.relpath(survey_folder, program.scratch),
            "ops": list(ops),
            "windows": {
                node.name: windows.get(node.enters) or graph.loops[node.enters].parallel_iterations
                for node in graph.nodes.values()
                if node.enters
            },
            "patience_s": 0.5 + 2 * survey["call_s"],
        }

    def attempt(
        self,
        orders: Sequence[Sequence[Access]],
        *,
        trace: bool = False,
        fresh_streams: bool = False,
    ) -> tuple[Result, Path]:
        """One process forces the orders in turn. It stops after one that does not run as given."""
        places: dict[Access, int] = {}
        numbered = [[places.setdefault(step, len(places)) for step in order] for order in orders]
        flags = {"trace": trace, "fresh_streams": fresh_streams}
        options: dict[str, Any] = self._options | flags | {"steps": [*places], "orders": numbered}
        return self._program.attempt("force", **options)

    def program_error(self, result: Result) -> str | None:
        """What the program raised while it was forced. Any other failure raises here."""
        if (
            result["status"] == "failed"
            and result.get("stage") == "run"
            and not result.get("bad_input")
        ):
            return result["error"]
        require_ok(result, self._program.target.experiment.program)
        return None

    def once(self, order: Sequence[Access]) -> Outcome:
        result, folder = self.attempt([order])
        if error := self.program_error(result):
            return Outcome({"error": "raised"}, error=error)
        return _outcome(result["calls"][0], folder / VALUES_FILE)

    def in_turn(self, orders: Sequence[Sequence[Access]]) -> list[Outcome]:
        return list(map(_outcome, self.attempt(orders, fresh_streams=True)[0].get("calls", [])))

    def unseeded(self, random_ops: Sequence[str]) -> list[str]:
        """Those that have a seed only because loopbench gives them one."""
        return self._program.run("force", unseeded=True, ops=random_ops)[0]["unseeded"]


def _outcome(call: dict[str, Any], floats: Path | None = None) -> Outcome:
    return Outcome(
        call["digests"],
        call["result"],
        call["variables"],
        ran=logged_steps(call),
        stalled=call["stalled"],
        floats=floats,
    )
