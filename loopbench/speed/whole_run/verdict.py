"""Decides what a run's answer is about: a cost outside its graphs, or one of its graph calls."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from loopbench.journal.account import Account, account_of
from loopbench.journal.costs import RunCosts, recurring_s, total_s
from loopbench.journal.steps import usual_s
from loopbench.protocol.evidence import Excerpt
from loopbench.protocol.journal import Journal
from loopbench.speed.whole_run.building import needless_building
from loopbench.speed.whole_run.drags import AnyDrag, EagerWork, OwnPython
from loopbench.speed.whole_run.driving import (
    call_overheads,
    eager_work,
    keras_own,
    own_python,
    slowest_eager_loop,
)
from loopbench.speed.whole_run.feeding import input_waits
from loopbench.thresholds import (
    EAGER_BESIDE_GRAPH,
    MOSTLY,
    NEARLY_THE_STEP,
    NOTICED_S,
    OF_THE_RUN,
    WORTHWHILE_FIX,
)

_FAR_MORE = 2 / 3  # share of the time in graph calls, that those without a loop must take
_LEAST_LEFT = 0.02  # share of the time; a fix leaves at least this, whatever the figures say


@dataclass(frozen=True)
class WholeRun:
    costs: RunCosts

    @staticmethod
    def of(journal: Journal) -> "WholeRun":
        return WholeRun(RunCosts(journal))

    @cached_property
    def account(self) -> Account:
        return account_of(self.costs)

    @property
    def excerpts(self) -> list[Excerpt]:
        return self.costs.journal.excerpts

    @cached_property
    def _lasting_s(self) -> float:
        """The steps, and the graph calls outside them. Warming up is left out."""
        steps, costs = self.costs.steps, self.costs
        others = (c for c in costs.of("graph") if c.activity and not (steps and c.recurring_s))
        return recurring_s(costs.all) + total_s(list(others))

    @cached_property
    def calls_s(self) -> Counter[str | None]:
        """The time of the graph calls, by their names in the recording, as if all were warm."""
        found = Counter[str | None]()
        for cost in self.costs.of("graph"):
            if call := cost.activity:
                share = cost.seconds / call.seconds if call.seconds else 0.0
                warm_s = call.seconds - max(0.0, call.first[0].seconds - usual_s(call))
                found.update({call.call: share * warm_s})
        return found

    def whole_s(self, drag: AnyDrag) -> float:
        """The time of which the drag is a part."""
        return max(drag.cost_s, self.costs.work_s if drag.once else self._lasting_s)

    def gain(self, drag: AnyDrag) -> float:
        return 1 / max(_LEAST_LEFT, 1 - drag.saved_s / self.whole_s(drag))

    @cached_property
    def drags(self) -> list[AnyDrag]:
        """Those that are worth an edit, the weightiest first."""
        finders = (needless_building, call_overheads, input_waits, eager_work, own_python)
        found = [drag for find in finders for drag in find(self.costs) if self._matters(drag)]
        ranked = sorted(found, key=lambda drag: (isinstance(drag, OwnPython), -drag.saved_s))
        return list({(drag.cause, drag.source): drag for drag in ranked[::-1]}.values())[::-1]

    def _matters(self, drag: AnyDrag) -> bool:
        if drag.saved_s < NOTICED_S or self.gain(drag) < WORTHWHILE_FIX:
            return False
        if drag.once:  # a run that was stopped would have spread it over many more steps
            return not self.costs.journal.stopped
        share = drag.cost_s / self.whole_s(drag)
        if isinstance(drag, OwnPython) and share < MOSTLY:
            return False
        beside_graph = any(cost.activity and cost.recurring_s for cost in self.costs.of("graph"))
        if isinstance(drag, EagerWork) and beside_graph and share < EAGER_BESIDE_GRAPH:
            return False
        return share >= NEARLY_THE_STEP or drag.saved_s >= OF_THE_RUN * self.costs.work_s

    def cause(self, with_loops: set[str]) -> AnyDrag | None:
        """None if the answer lies in a graph call. `with_loops` names the calls that have any."""
        looping_s = sum(seconds for name, seconds in self.calls_s.items() if name in with_loops)
        is_loop = looping_s >= MOSTLY * self._lasting_s
        wins = (d for d in self.drags if not is_loop or (d.once and d.saved_s > looping_s))
        eager_loop = None if with_loops else slowest_eager_loop(self.costs)
        if eager_loop and eager_loop.cost_s < self.calls_s.total() / 2:
            eager_loop = None
        return next(wins, eager_loop)

    def worth_an_edit(self, with_loops: set[str]) -> list[AnyDrag]:
        """The cause first, if there is one, and then the other drags."""
        cause = self.cause(with_loops)
        return [*filter(None, [cause]), *(drag for drag in self.drags if drag != cause)]

    def is_mostly_loopless(self, with_loops: set[str]) -> bool:
        plain_s = sum(seconds for name, seconds in self.calls_s.items() if name not in with_loops)
        return not with_loops or plain_s >= max(NOTICED_S, _FAR_MORE * self.calls_s.total())

    def heaviest_call(self, but: set[str]) -> str | None:
        return next((name for name, _ in self.calls_s.most_common() if name not in but), None)

    @property
    def keras_share(self) -> float:
        """Of a step, that Keras spends between its batches."""
        steps_s = recurring_s(self.costs.all)
        return recurring_s(keras_own(self.costs)) / steps_s if steps_s else 0.0
