"""Chooses the options that are worth a process, likeliest first, and says why others are not."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from loopbench.graph.effects import effect_of
from loopbench.graph.reach import reach
from loopbench.protocol.evidence import EagerRun, Message, Survey
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.levers import Change, Lever, Levers, Rewrite
from loopbench.protocol.loop_graph import Node
from loopbench.protocol.pools import Pools
from loopbench.speed.causes.diagnosis import diagnose
from loopbench.speed.explanation import Cause
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.speed.settings import USUAL_SETTINGS, PoolTimes, lowest_for_each_loop, predicted_best
from loopbench.thresholds import CLEAR_LOSS, MARGIN, NO_GAIN, SURELY

_WIDE = 32  # the setting and the pool to try where there is no prediction
_FIRST: dict[Cause, tuple[Lever, ...]] = {
    "parallel": ("vectorize", "parallel_iterations", "threads"),
    "cores_saturated": ("vectorize", "xla"),
    "too_cheap": ("vectorize", "xla"),
    "carried_dependency": ("intra_threads", "xla"),
    "growing_tensor": ("intra_threads", "xla"),
    "sliced_gradient": ("intra_threads", "xla"),
}


class Skipped(Message):
    """Why an option is not tried. `reasons.skipped` says it."""

    why: Literal[
        "needs_source",
        "unreached",
        "high_enough",
        "no_gain",
        "slower",
        "no_intra_op_work",
        "callback_in_batch",
        "dependent_iterations",
        "callback_under_xla",
        "old_variable",
        "hazard",
        "no_edit",
        "no_diff",
    ]
    hazard: Hazard | None = None
    clause: str | None = None  # of a NoEdit
    op: str | None = None  # the one in the way, with its line
    ratio: float | None = None  # how much slower it is predicted to be


class Proposal(Message):
    levers: Levers
    lever: Lever | None = None  # names a row that is skipped and has no value to show
    skipped: Skipped | None = None
    change: Change | None = None
    combines: bool = False  # it joins options that were measured before it


class Proposer:
    def __init__(self, survey: Survey, pools: Pools, cores: int) -> None:
        model = model_of(survey, cores)
        untimed = PoolTimes(USUAL_SETTINGS[-1])
        self.diagnosis = diagnose(survey, model, USUAL_SETTINGS, untimed, pools.inter)
        self._survey, self._cores = survey, cores
        self._model = model if isinstance(model, Model) else None
        self._threads, self._intra = pools.inter, pools.intra
        self._own = {loop.name: loop.parallel_iterations for loop in survey.loops}

    def first(self, rewrites: Sequence[Rewrite], allowed: Collection[Lever]) -> list[Proposal]:
        """One lever at a time, but for those that only work together."""
        found = [*self._wider(allowed), *self._narrower(), *self._intra_threads()]
        # Outside a Session, XLA is tried on the whole call before it is on its loops alone.
        whole_first = self._survey.mode != "session"
        for rewrite in rewrites:
            levers = Levers(rewrite=rewrite)
            if len(levers.names) == 1 and not (rewrite.compiled and whole_first):
                found.append(Proposal(levers=levers, skipped=obstacle_to(rewrite, self._survey)))
        order = _FIRST.get(self.diagnosis.cause, ())

        def rank(option: Proposal) -> int:
            places = (order.index(lever) for lever in option.levers.names if lever in order)
            return min(places, default=len(order))

        def is_allowed(option: Proposal) -> bool:
            return {option.lever, *option.levers.names} <= {None, *allowed}

        return sorted(filter(is_allowed, found), key=rank)

    def _gain(self, levers: Levers) -> float | None:
        if not (model := self._model):
            return None
        then = model.seconds(levers.parallel_iterations, levers.threads or self._threads)
        return model.seconds({}, self._threads) / then

    def _wider(self, allowed: Collection[Lever]) -> Iterator[Proposal]:
        if reach(self._survey).obstacle:
            yield _untried("parallel_iterations", Skipped(why="unreached"))
            return
        settings, threads = dict.fromkeys(self._survey.swept, _WIDE), _WIDE
        if model := self._model:
            given = None if "threads" in allowed else [self._threads]
            best, threads = predicted_best(model, threads=given)
            settings = lowest_for_each_loop(model, best, threads)
        wider = self._by_line({loop: p for loop, p in settings.items() if p > self._own[loop]})
        pool = threads if threads > self._threads and "threads" in allowed else None
        wanted = [Levers(parallel_iterations=wider, threads=pool)] if wider else []
        if pool:
            fewer = predicted_best(model, [max(self._own.values())])[1] if model else pool
            if fewer > self._threads:
                wanted.append(Levers(threads=fewer))
        gaining = [levers for levers in wanted if (self._gain(levers) or MARGIN) >= MARGIN]
        yield from (Proposal(levers=levers) for levers in gaining)
        if not any(levers.parallel_iterations for levers in gaining):
            yield _untried("parallel_iterations", self._why_not_wider())

    def _why_not_wider(self) -> Skipped:
        cause = self.diagnosis.cause
        serial = Levers(parallel_iterations=dict.fromkeys(self._survey.swept, 1))
        gains_already = cause == "too_cheap" and (self._gain(serial) or 1.0) < 1 / NO_GAIN
        return Skipped(why="high_enough" if cause == "parallel" or gains_already else "no_gain")

    def _by_line(self, settings: Mapping[str, int]) -> dict[str, int]:
        """One edit sets all the loops that a line builds, and their gradients."""
        survey = self._survey
        lines = {
            loop.name: loop.source and (str(loop.source), loop.source.library)
            for loop in survey.loops
        }
        groups: defaultdict[object, list[str]] = defaultdict(list)
        for head, loops in survey.families(survey.swept).items():
            groups[lines[head] or head] += loops
        found: dict[str, int] = {}
        for loops in groups.values():
            if widest := max(settings.get(loop, 0) for loop in loops):
                found |= dict.fromkeys(loops, widest)
        return found

    def _narrower(self) -> Iterator[Proposal]:
        """Handing work to another thread costs time, which the prediction does not count."""
        if reach(self._survey).obstacle:
            return
        wanted = []
        if above := {loop: 1 for loop in self._survey.swept if self._own[loop] > 1}:
            wanted.append(Levers(parallel_iterations=self._by_line(above)))
        # With one thread, an op that waits for another would wait for ever.
        waits = any(effect_of(node).does in ("call", "take") for node in ops_of(self._survey))
        if self._threads > 1 and not waits:
            wanted.append(Levers(threads=1))
        for levers in wanted:
            gain = self._gain(levers) or 1.0
            slower = Skipped(why="slower", ratio=1 / gain) if gain < CLEAR_LOSS else None
            yield Proposal(levers=levers, skipped=slower)

    def _intra_threads(self) -> Iterator[Proposal]:
        if self._model:
            costs = self._model.costs
            outside = sum(use.waiting + use.locked for use in costs.uses.values())
            if outside > SURELY * sum(costs.seconds):
                yield _untried("intra_threads", Skipped(why="no_intra_op_work"))
                return
        counts = sorted({1, self._cores // 2, self._cores} - {0, self._intra})
        yield from (Proposal(levers=Levers(intra_threads=count)) for count in counts)
        # Iterations that compute can have the cores that each op gives up.
        narrow = {loop: self._cores for loop in self._survey.swept if self._own[loop] < self._cores}
        if narrow and 1 in counts and self.diagnosis.cause in ("parallel", "cores_saturated"):
            pool = self._cores if self._threads < self._cores else None
            levers = Levers(
                parallel_iterations=self._by_line(narrow), threads=pool, intra_threads=1
            )
            yield Proposal(levers=levers)


def _untried(lever: Lever, skipped: Skipped) -> Proposal:
    return Proposal(levers=Levers(), lever=lever, skipped=skipped)


def obstacle_to(rewrite: Rewrite, survey: Survey) -> Skipped | None:
    """Why a rewrite cannot work, or would change what the program does besides computing."""
    if rewrite.vectorized:
        for node in ops_of(survey, Rewrite(vectorized=rewrite.vectorized)):
            effect = effect_of(node)
            own = effect.state == "tensor array" or effect.does == "draw"
            if effect.does == "call":
                return Skipped(why="callback_in_batch", op=node.place)
            if (effect.changes and not own) or effect.does == "print":
                return Skipped(why="dependent_iterations", op=node.place)
    if rewrite.jit_compile or rewrite.compiled:
        for node in ops_of(survey, rewrite):
            if effect_of(node).does == "call":
                return Skipped(why="callback_under_xla", op=node.place)
            if effect_of(node)[:2] == ("write", "variable") and node.holds == "ref":
                return Skipped(why="old_variable", op=node.place)
    return None


def ops_of(survey: Survey, rewrite: Rewrite | None = None) -> Iterator[Node]:
    """The ops that a rewrite changes, or else all, with those of the functions that they run."""
    run = survey.execution
    if not (graph := run.ops if isinstance(run, EagerRun) else survey.graph):
        return
    whole = not rewrite or rewrite.jit_compile is not None or isinstance(run, EagerRun)
    lines = set(map(str, rewrite.lines if rewrite else ()))
    loops = {loop.name for loop in survey.loops if str(loop.source) in lines}
    for node in graph.nodes.values():
        if whole or loops.intersection(graph.nesting(node.loop)):
            yield node
            # tf.data runs a dataset's functions itself, whatever becomes of the loop.
            yield from graph.inside(node) if effect_of(node).does == "run" else ()
