"""A call of the program as written, and calls as `explain` advises, op by op.

A call is a trace if the run has one with exactly its settings. Otherwise it is the schedule that
the prediction rests on, as it must be for an edit that was never run.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from loopbench.findings.timeline import Timeline
from loopbench.measure.traces import trace_at
from loopbench.protocol.evidence import Survey
from loopbench.speed.explanation import CriticalPaths, Explanation
from loopbench.speed.predict.costs import takes_input
from loopbench.speed.predict.played import Edit, played
from loopbench.speed.predict.prediction import Model
from loopbench.speed.settings import OwnSettings
from loopbench.store.directory import Run

MOST_DRAWN_STEPS = 50_000  # a longer call takes seconds to trace, and its timeline is a blur
Role = Literal["written", "recommended", "fixed"]


@dataclass(frozen=True)
class ComparedCall:
    role: Role
    parallel_iterations: int | None  # None leaves each loop at the program's own
    threads: int
    is_traced: bool  # else it is predicted
    timeline: Timeline
    critical: list[list[int]]  # the rows of its ops along each path that the diagnosis found
    shows_waits: bool = False  # some of its ops were stretched over their wait for input
    drifts: bool = False  # the iterations that it leaves out take another time


@dataclass(frozen=True)
class CallSource:
    """Where the calls come from. They are built only if they are drawn."""

    run: Run | None  # None if its traces are not to be believed
    survey: Survey
    model: Model
    own: OwnSettings
    paths: CriticalPaths

    def calls(self, answer: Explanation) -> list[ComparedCall]:
        if len(self.model.unrolled.steps) > MOST_DRAWN_STEPS:
            return []
        return [call for call in self._calls(answer) if len(call.timeline.ops)]

    def predicted_as_written(self) -> ComparedCall:
        """What a predicted call must be held against, since tracing slows the real one."""
        return replace(self, run=None)._call("written", None, self.own.threads)

    def _calls(self, answer: Explanation) -> Iterator[ComparedCall]:
        best, fix = answer.recommended, answer.fix
        yield self._call("written", None, self.own.threads)
        if not best.as_written:
            yield self._call("recommended", best.parallel_iterations, best.threads)
        if fix and fix.edit and not answer.race:
            threads = fix.threads or self.own.threads
            yield self._call("fixed", fix.parallel_iterations, threads, fix.edit)

    def _call(
        self, role: Role, setting: int | None, threads: int, edit: Edit | None = None
    ) -> ComparedCall:
        model, cut = self.model, self.survey.cut
        trace = trace_at(self.run, self.own, setting, threads) if self.run and not edit else None
        rows: dict[int, int] | None = None
        if not trace:
            trace, rows = played(model, model.at(setting) if setting else {}, threads, edit)
        timeline = Timeline.read(trace, model.graph, self.survey.swept, "")
        is_traced, shows_waits = rows is None, False
        if rows is None:
            rows = _rows_by_step(model, timeline)
            shows_waits = _stretch_waits(model, timeline, rows)
        timeline.ops["row"] = timeline.ops.index
        if cut:
            timeline = timeline.of_first(cut.iterations)
        kept = {row: place for place, row in enumerate(timeline.ops.pop("row"))}
        paths = self.paths if role != "fixed" else ()
        critical = [[kept[rows[n]] for n in path if rows.get(n) in kept] for path in paths]
        critical = list(filter(None, critical))
        return ComparedCall(
            role, setting, threads, is_traced, timeline, critical, shows_waits, model.drifts
        )


def _rows_by_step(model: Model, timeline: Timeline) -> dict[int, int]:
    """A trace does not name the iteration around an inner loop, so those are matched in order."""
    unmatched: defaultdict[tuple[str, int], deque[int]] = defaultdict(deque)
    for row, key in enumerate(zip(timeline.ops["node"], timeline.ops["iteration"], strict=True)):
        unmatched[key].append(row)
    rows = {}
    for number, step in enumerate(model.unrolled.steps):
        key = (step.access[0], step.iteration[-1] if step.iteration else 0)
        if step.live and unmatched.get(key):
            rows[number] = unmatched[key].popleft()
    return rows


def _stretch_waits(model: Model, timeline: Timeline, rows: dict[int, int]) -> bool:
    """The profiler sees only the dispatch of an op that waits for input. Makes it last until the
    first op that needed it began, and says whether there was any."""
    steps, needs, ops = model.unrolled.steps, model.waits.unlimited, timeline.ops
    waiting = [n for n in model.costs.uses if n in rows and takes_input(steps[n].node)]
    if not waiting:
        return False
    starts, durations = ops["start_s"].tolist(), ops["duration_s"].tolist()
    needed_at = [math.inf] * len(steps)
    for step in reversed(range(len(steps))):
        tells = step in rows and not takes_input(steps[step].node)
        at = starts[rows[step]] if tells else needed_at[step]
        for earlier in needs[step]:
            needed_at[earlier] = min(needed_at[earlier], at)
    for step in (step for step in waiting if needed_at[step] < math.inf):
        durations[rows[step]] = max(durations[rows[step]], needed_at[step] - starts[rows[step]])
    ops["duration_s"] = durations
    return True
