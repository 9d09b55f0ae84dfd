"""Plays a call through on an imagined machine, and gives the time that it takes.

Cheap steps run inline, one after another. A costly step is dispatched to a pool thread, takes the
interpreter lock if it needs it, shares the cores with the other steps that compute, and waits.
"""

import heapq
from collections import deque
from collections.abc import Mapping

from loopbench.speed.predict.costs import Costs
from loopbench.speed.predict.waits import Needs, earliest_finishes

DISPATCH_S = 110e-6  # to wake a pool thread for a costly step, and hand its output on
PACKING = 0.9  # the rest is lost to waking threads, and to sharing caches
_MOST_PLAYED = 30_000  # steps; in a longer call, the start and the end hardly count
_NEVER = float("inf")


def duration(needs: Needs, costs: Costs, threads: int, cores: int) -> float:
    seconds = max(finishes(needs, costs, threads, cores, {}))
    if len(needs) > _MOST_PLAYED:
        totals = map(sum, demands(costs, threads))
        seconds = max(seconds, least_seconds(*totals, threads=threads, cores=cores))
    return costs.call_overhead_s + seconds


def finishes(
    needs: Needs, costs: Costs, threads: int, cores: int, delays: Mapping[int, float]
) -> list[float]:
    """When each step ends. Those in `delays` take so much longer, and use nothing meanwhile.

    With too many steps to play, none waits for the machine. `least_seconds` then stands for that.
    """
    if len(needs) <= _MOST_PLAYED:
        return _Machine(needs, costs, threads, cores, delays).play()
    weights = demands(costs, threads)[1]
    for step, seconds in delays.items():
        weights[step] += seconds
    return earliest_finishes(needs, weights)


def spans(needs: Needs, costs: Costs, threads: int, cores: int) -> list[tuple[float, float]]:
    """When each step starts and ends. A costly one starts once it has a thread."""
    machine = _Machine(needs, costs, threads, cores, {})
    ends = machine.play()
    return [
        (machine.begun.get(step, max(0.0, end - costs.seconds[step])), end)
        for step, end in enumerate(ends)
    ]


def demands(costs: Costs, threads: int) -> tuple[list[float], ...]:
    """Each step's seconds inline, on a thread, under the lock and on a core."""
    inline = inline_seconds(costs, threads)
    held, locked, cpu = list(costs.seconds), [0.0] * len(inline), list(inline)
    for step, use in costs.uses.items():
        held[step] += inline[step]
        locked[step] = use.locked
        cpu[step] += use.cpu
    return inline, held, locked, cpu


def least_seconds(
    inline: float, held: float, locked: float, cpu: float, *, threads: int, cores: int
) -> float:
    """Takes the sums of `demands`."""
    return max(inline, held / threads, locked, cpu / cores, min(held, cpu / shared_cores(cores)))


def shared_cores(cores: int) -> float:
    """What ops get of the cores while they run side by side."""
    return max(1.0, PACKING * cores)


def inline_seconds(costs: Costs, threads: int) -> list[float]:
    """The part of each step that no number of threads can overlap with another's."""
    seconds = list(costs.seconds)
    for step in costs.uses:
        seconds[step] = _dispatch_s(costs.seconds[step], threads)
    return seconds


def _dispatch_s(seconds: float, threads: int) -> float:
    # Between short steps the pool's threads are still spinning, and take work over sooner.
    return min(DISPATCH_S, seconds / 4) if threads > 1 else 0.0


class _Machine:
    def __init__(
        self, needs: Needs, costs: Costs, threads: int, cores: int, delays: Mapping[int, float]
    ) -> None:
        self._delays, self._finishes = delays, [0.0] * len(needs)
        self._uses, self._inline = costs.uses, inline_seconds(costs, threads)
        self._idle_threads, self._cores = threads, cores
        self._missing = [len(awaited) for awaited in needs]
        self._followers: list[list[int]] = [[] for _ in needs]
        for step, befores in enumerate(needs):
            for earlier in befores:
                self._followers[earlier].append(step)
        self._now = 0.0
        self.begun: dict[int, float] = {}  # when each costly step got its thread
        # All that runs on cores slows alike when they are short, so it shares a clock of its own.
        self._progress = 0.0
        self._demand = 0.0
        self._inline_queue: deque[tuple[float, int]] = deque()
        self._lock_queue: deque[tuple[float, int]] = deque()
        self._computing: list[tuple[float, int]] = []
        self._waiting: list[tuple[float, int]] = []
        self._threadless: deque[int] = deque()

    def play(self) -> list[float]:
        for step in [n for n, missing in enumerate(self._missing) if not missing]:
            self._join(self._inline_queue, step, self._inline[step])
        queues = (self._inline_queue, self._lock_queue, self._computing)
        while any(queues) or self._waiting:
            demand = self._demand + bool(self._inline_queue) + bool(self._lock_queue)
            cores = shared_cores(self._cores) if len(self._computing) > 1 else self._cores
            slowness = max(1.0, demand / cores)
            ends = [queue[0][0] if queue else _NEVER for queue in queues]
            end = min(ends)
            at = self._now + (end - self._progress) * slowness
            if self._waiting and self._waiting[0][0] < at:
                at, step = heapq.heappop(self._waiting)
                self._now, self._progress = at, self._progress + (at - self._now) / slowness
                (self._finish if step in self._delays else self._give_back_thread)(step)
                continue
            self._now, self._progress = at, end
            if end == ends[0]:
                self._after_inline(self._inline_queue.popleft()[1])
            elif end == ends[1]:
                self._compute(self._lock_queue.popleft()[1])
            else:
                step = heapq.heappop(self._computing)[1]
                self._demand -= self._uses[step].cores
                heapq.heappush(self._waiting, (at + self._uses[step].waiting, step))
        return self._finishes

    def _join(self, queue: deque[tuple[float, int]], step: int, seconds: float) -> None:
        queue.append(((queue[-1][0] if queue else self._progress) + seconds, step))

    def _after_inline(self, step: int) -> None:
        if step in self._delays:
            heapq.heappush(self._waiting, (self._now + self._delays[step], step))
        elif step not in self._uses:
            self._finish(step)
        elif self._idle_threads:
            self._idle_threads -= 1
            self._begin(step)
        else:
            self._threadless.append(step)

    def _begin(self, step: int) -> None:
        self.begun[step] = self._now
        if locked := self._uses[step].locked:
            self._join(self._lock_queue, step, locked)
        else:
            self._compute(step)

    def _compute(self, step: int) -> None:
        self._demand += self._uses[step].cores
        heapq.heappush(self._computing, (self._progress + self._uses[step].computing, step))

    def _give_back_thread(self, step: int) -> None:
        if self._threadless:
            self._begin(self._threadless.popleft())
        else:
            self._idle_threads += 1
        self._finish(step)

    def _finish(self, step: int) -> None:
        self._finishes[step] = self._now
        for follower in self._followers[step]:
            self._missing[follower] -= 1
            if not self._missing[follower]:
                self._join(self._inline_queue, follower, self._inline[follower])
