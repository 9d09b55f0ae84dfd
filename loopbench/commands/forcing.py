"""Sends orders to the workers, to be forced on the graph that a survey kept."""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from loopbench.errors import InternalError, own_fault
from loopbench.execution.tasks import require_ok
from loopbench.graph.unrolled import Executions
from loopbench.protocol.evidence import Access, Failed, Forced, GraphRun, Survey
from loopbench.protocol.files import VALUES_FILE
from loopbench.protocol.jobs import ForceJob, SurveyJob
from loopbench.races.search import Outcome
from loopbench.targets.program import Program


def survey_first_call(program: Program, iterations: int | None = None) -> tuple[Survey, Path]:
    """Forced calls begin in the starting state, so the model must come from a call that did."""
    return program.survey(SurveyJob(keep_graph=True, first_call_only=True), iterations)


class Forcing:
    """Forces orders on the `ops`, with the loops at the given `settings`."""

    def __init__(
        self,
        program: Program,
        survey: Survey,
        survey_folder: Path,
        ops: Collection[str],
        settings: Mapping[str, int],
    ) -> None:
        assert isinstance(survey.execution, GraphRun)
        self._program, self._surveyed, graph = program, survey.execution, survey.execution.graph
        self._job = ForceJob(
            survey=os.path.relpath(survey_folder, program.runner.folders.folder("")),
            ops=list(ops),
            parallel_iterations={
                node.name: settings.get(node.enters) or graph.loops[node.enters].parallel_iterations
                for node in graph.nodes.values()
                if node.enters
            },
            steps=[],
            orders=[],
            patience_s=0.5 + 2 * survey.call_s,
        )

    def attempt(
        self,
        orders: Sequence[Sequence[Access]],
        *,
        trace: bool = False,
        fresh_streams: bool = False,
    ) -> tuple[Forced | Failed, Path]:
        """One process forces the orders in turn. It stops after one that does not run as given.

        A result that is `Failed` means that the program raised. Any other failure raises here.
        """
        result, folder = self._send(orders, trace=trace, fresh_streams=fresh_streams)
        if isinstance(result, Failed):
            if result.fault == "program" and result.status != "timed_out" and self._gates_fail:
                raise InternalError(own_fault("force an order on this program", result.error))
            if result.status != "failed" or result.fault != "program" or not result.mode:
                require_ok(result, self._program.name)
        return result, folder

    def _send(
        self, orders: Sequence[Sequence[Access]], **flags: bool
    ) -> tuple[Forced | Failed, Path]:
        places: dict[Access, int] = {}
        numbered = [[places.setdefault(step, len(places)) for step in order] for order in orders]
        asked = flags | {"steps": list(places), "orders": numbered}
        return self._program.attempt(self._job.model_copy(update=asked))

    @cached_property
    def _gates_fail(self) -> bool:
        """Whether a forced call fails even in the order in which the survey saw it succeed."""
        rows = Executions(self._surveyed.graph, self._surveyed.traces[0]).rows
        ran = sorted((row, (op, at)) for op in self._job.ops for at, row in rows[op].items())
        return isinstance(self._send([[step for _, step in ran]])[0], Failed)

    def once(self, order: Sequence[Access]) -> Outcome:
        result, folder = self.attempt([order])
        if isinstance(result, Failed):
            return Outcome(result=None, digests={"error": "raised"}, error=result.error)
        return Outcome(**vars(result.calls[0]), floats=folder / VALUES_FILE)

    def in_turn(self, orders: Sequence[Sequence[Access]]) -> list[Outcome]:
        result, _ = self._send(orders, fresh_streams=True)
        return (
            [] if isinstance(result, Failed) else [Outcome(**vars(call)) for call in result.calls]
        )
