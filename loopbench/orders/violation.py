"""Why an order cannot happen: the shortest chain of waits that it breaks."""

from collections.abc import Mapping
from dataclasses import dataclass

from loopbench.graph.body import Reason
from loopbench.graph.effects import is_plumbing
from loopbench.graph.unrolled import LoopSettings, Unrolled
from loopbench.orders import words
from loopbench.orders.events import Event
from loopbench.protocol.loop_graph import Source

_TELLING: tuple[Reason, ...] = ("side effect", "carried value", "control", "data")


@dataclass(frozen=True)
class Stop:
    """An event, or an op on the way from one to another."""

    event: Event
    source: Source | None

    def __str__(self) -> str:
        return f"{self.event} ({self.source})" if self.source else str(self.event)


@dataclass(frozen=True)
class WaitLink:
    before: Stop
    after: Stop
    reason: Reason
    because: str

    def __str__(self) -> str:
        return f"{self.after} waits for {self.before}: {self.because}."


@dataclass(frozen=True)
class Violation:
    """The order has `early` before `needed`. The links lead from `early` back to `needed`."""

    early: Event
    needed: Event
    links: tuple[WaitLink, ...]

    def sentences(self) -> list[str]:
        return [f"{self.early} cannot come before {self.needed}.", *map(str, self.links)]

    def __str__(self) -> str:
        return " ".join(self.sentences())


def in_program_order(early: Event, needed: Event) -> Violation:
    link = WaitLink(Stop(needed, None), Stop(early, None), "control", words.EAGER_ORDER)
    return Violation(early, needed, (link,))


class Explainer:
    def __init__(
        self, unrolled: Unrolled, settings: LoopSettings, events: Mapping[int, Event]
    ) -> None:
        """`events` is by step."""
        self._unrolled, self._settings, self._events = unrolled, settings, events

    def explain(self, early: int, missing: set[int]) -> Violation:
        """The step `early` needs all the `missing` ones."""
        needed, links = self._nearest(early, missing)
        for other in sorted(missing) if len(links) > 1 else ():
            if because := self._too_far_ahead(other, early):
                link = WaitLink(self._stop(other), self._stop(early), "window", because)
                return Violation(self._events[early], self._events[other], (link,))
        return Violation(self._events[early], self._events[needed], links)

    def _search(self, early: int, missing: set[int]) -> tuple[int, dict[int, tuple[int, Reason]]]:
        """The missing step with the fewest working ops on the way, and the way to each step."""
        came_from: dict[int, tuple[int, Reason]] = {}
        level = [early]
        while level:
            further: list[int] = []
            for step in level:
                for earlier, reason in self._unrolled.before(step, self._settings):
                    if earlier not in came_from:
                        came_from[earlier] = step, reason
                        if earlier in missing:
                            return earlier, came_from
                        (further if self._is_stop(earlier) else level).append(earlier)
            level = further
        raise AssertionError("a needed event is always reached")

    def _nearest(self, early: int, missing: set[int]) -> tuple[int, tuple[WaitLink, ...]]:
        step, came_from = self._search(early, missing)
        needed, links = step, []
        while step != early:
            path, reasons = [step], []
            while len(path) == 1 or not self._is_stop(path[-1]):
                later, reason = came_from[path[-1]]
                path.append(later)
                reasons.append(reason)
            links.append(self._link(path, reasons))
            step = path[-1]
        return needed, tuple(reversed(links))

    def _is_stop(self, number: int) -> bool:
        step = self._unrolled.steps[number]
        return step.live and step.node is not None and not is_plumbing(step.node)

    def _stop(self, number: int) -> Stop:
        step = self._unrolled.steps[number]
        assert step.node
        return Stop(
            self._events.get(number, Event(step.node.path, step.iteration)), step.node.source
        )

    def _link(self, path: list[int], reasons: list[Reason]) -> WaitLink:
        """One link for a stretch of plumbing, named for its most telling edge."""
        ends, steps = (self._stop(path[0]), self._stop(path[-1])), self._unrolled.steps
        for done, start in zip(path, path[1:], strict=False):
            if (steps[done].kind, steps[start].kind) == ("done", "start"):
                return WaitLink(*ends, "window", self._too_far_ahead(done, start) or "")
        if any(steps[number].kind == "done" for number in path):
            return WaitLink(*ends, "control", words.DEAD_LOOP)
        if any((node := steps[number].node) and node.op == "LoopCond" for number in path):
            return WaitLink(*ends, "control", words.CONDITION)
        reason = next(reason for reason in _TELLING if reason in reasons)
        return WaitLink(*ends, reason, words.BECAUSE[reason])

    def _too_far_ahead(self, earlier: int, later: int) -> str | None:
        graph = self._unrolled.graph
        first, second = self._unrolled.steps[earlier], self._unrolled.steps[later]
        loops = zip(graph.nesting(first.loop), graph.nesting(second.loop), strict=False)
        for (loop, other_loop), low, high in zip(
            loops, first.iteration, second.iteration, strict=False
        ):
            setting = self._unrolled.setting_of(loop, self._settings)
            if loop == other_loop and high - low >= setting:
                return words.too_far_ahead(graph.loops[loop], setting, high)
            if loop != other_loop or low != high:
                break
        return None
