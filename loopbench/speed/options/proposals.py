"""Chooses the options that are worth a process, likeliest first, and says why others are not."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from loopbench.graph.effects import effect_of
from loopbench.graph.reach import reach
from loopbench.protocol.evidence import EagerRun, Message, Survey
from loopbench.protocol.levers import Change, Lever, Levers, Rewrite
from loopbench.protocol.loop_graph import Node
from loopbench.protocol.pools import Pools
from loopbench.speed.explanation import Cause, Diagnosis
from loopbench.speed.predict.prediction import Model
from loopbench.speed.tuning.sweep import narrowest_windows, predicted_best
from loopbench.thresholds import CLEAR_LOSS, MARGIN, NO_GAIN, SURELY
from loopbench.wording import times

_WIDE = 32  # the setting and the pool to try where there is no prediction
_FIRST: dict[Cause, tuple[Lever, ...]] = {
    "parallel": ("vectorize", "parallel_iterations", "threads"),
    "cores_saturated": ("vectorize", "xla"),
    "too_cheap": ("vectorize", "xla"),
    "carried_dependency": ("intra_threads", "xla"),
}


class Proposal(Message):
    levers: Levers
    lever: Lever | None = None  # names a row that is skipped and has no value to show
    skipped: str | None = None  # the reason, as a sentence
    change: Change | None = None
    combines: bool = False  # it joins options that were measured before it


class Proposer:
    def __init__(
        self,
        survey: Survey,
        model: Model | None,
        diagnosis: Diagnosis,
        pools: Pools,
        cores: int,
    ) -> None:
        self._survey, self._model, self._diagnosis, self._cores = survey, model, diagnosis, cores
        self._threads, self._intra = pools.inter, pools.intra
        self._own = {one.name: one.parallel_iterations for one in survey.loops}

    def first(self, rewrites: Sequence[Rewrite], allowed: Collection[Lever]) -> list[Proposal]:
        """One lever at a time, but for those that only work together."""
        alone = (one for one in rewrites if len(Levers(rewrite=one).names) == 1)
        found = [*self._wider(allowed), *self._narrower(), *self._intra_threads()]
        found += [self._rewritten(one) for one in alone if not (one.compiled and self._has_whole)]
        order = _FIRST.get(self._diagnosis.cause, ())

        def rank(one: Proposal) -> int:
            return min((order.index(n) for n in one.levers.names if n in order), default=len(order))

        def is_allowed(one: Proposal) -> bool:
            return {one.lever, *one.levers.names} <= {None, *allowed}

        return sorted(filter(is_allowed, found), key=rank)

    @property
    def _has_whole(self) -> bool:
        """Whether XLA can be tried on the whole call, before it is on its loops alone."""
        return self._survey.mode != "session"

    def _gain(self, levers: Levers) -> float | None:
        if not (model := self._model):
            return None
        then = model.seconds(levers.windows, levers.threads or self._threads)
        return model.seconds({}, self._threads) / then

    def _wider(self, allowed: Collection[Lever]) -> Iterator[Proposal]:
        if (found := reach(self._survey)).obstacle:
            yield Proposal(levers=Levers(), lever="parallel_iterations", skipped=found.sentence)
            return
        windows, threads = dict.fromkeys(self._survey.swept, _WIDE), _WIDE
        if model := self._model:
            given = None if "threads" in allowed else [self._threads]
            window, threads = predicted_best(model, threads=given)
            windows = narrowest_windows(model, window, threads)
        wider = self._by_line({n: p for n, p in windows.items() if p > self._own[n]})
        pool = threads if threads > self._threads and "threads" in allowed else None
        wanted = [Levers(windows=wider, threads=pool)] * bool(wider)
        if pool:
            fewer = predicted_best(model, [max(self._own.values())])[1] if model else pool
            wanted += [Levers(threads=fewer)] * (fewer > self._threads)
        gaining = [one for one in wanted if (self._gain(one) or MARGIN) >= MARGIN]
        yield from (Proposal(levers=one) for one in gaining)
        if not any(one.windows for one in gaining):
            yield Proposal(levers=Levers(), lever="parallel_iterations", skipped=self._why_not())

    def _why_not(self) -> str:
        found = self._diagnosis
        at_one = self._gain(Levers(windows=dict.fromkeys(self._survey.swept, 1))) or 1.0
        if found.cause == "parallel" or (found.cause == "too_cheap" and at_one < 1 / NO_GAIN):
            return "It is predicted to gain nothing: the program's own setting is high enough."
        at = f" See {found.blamed}." if found.blamed else ""
        reason = found.deciding.reason if found.deciding else found.reason
        return f"It is predicted to gain nothing. {reason}{at}"

    def _by_line(self, windows: Mapping[str, int]) -> dict[str, int]:
        """One edit sets all the loops that a line builds, and their gradients."""
        survey = self._survey
        lines = {
            one.name: one.source and (str(one.source), one.source.library) for one in survey.loops
        }
        groups: defaultdict[object, list[str]] = defaultdict(list)
        for head, names in survey.families(survey.swept).items():
            groups[lines[head] or head] += names
        widest = ((names, max(windows.get(n, 0) for n in names)) for names in groups.values())
        return {name: window for names, window in widest if window for name in names}

    def _narrower(self) -> Iterator[Proposal]:
        """Handing work to another thread costs time, which the prediction does not count."""
        if reach(self._survey).obstacle:
            return
        above = {name: 1 for name in self._survey.swept if self._own[name] > 1}
        wanted = [Levers(windows=self._by_line(above))] * bool(above)
        # With one thread, an op that waits for another would wait for ever.
        waits = any(effect_of(node).does in ("call", "take") for node in ops_of(self._survey))
        wanted += [Levers(threads=1)] * (self._threads > 1 and not waits)
        for one in wanted:
            gain = self._gain(one) or 1.0
            slower = f"It is predicted to be {times(1 / gain)} slower."
            yield Proposal(levers=one, skipped=slower if gain < CLEAR_LOSS else None)

    def _intra_threads(self) -> Iterator[Proposal]:
        if self._model:
            costs = self._model.costs
            outside = sum(use.waiting + use.locked for use in costs.uses.values())
            if outside > SURELY * sum(costs.seconds):
                why = (
                    "The call spends its time waiting or in Python, where intra-op threads are not "
                    "used."
                )
                yield Proposal(levers=Levers(), lever="intra_threads", skipped=why)
                return
        counts = sorted({1, self._cores // 2, self._cores} - {0, self._intra})
        yield from (Proposal(levers=Levers(intra_threads=count)) for count in counts)
        # Iterations that compute can have the cores that each op gives up.
        narrow = {n: self._cores for n in self._survey.swept if self._own[n] < self._cores}
        if narrow and 1 in counts and self._diagnosis.cause in ("parallel", "cores_saturated"):
            pool = self._cores if self._threads < self._cores else None
            levers = Levers(windows=self._by_line(narrow), threads=pool, intra_threads=1)
            yield Proposal(levers=levers)

    def _rewritten(self, rewrite: Rewrite) -> Proposal:
        return Proposal(levers=Levers(rewrite=rewrite), skipped=obstacle_to(rewrite, self._survey))


def obstacle_to(rewrite: Rewrite, survey: Survey) -> str | None:
    """Why a rewrite cannot work, or would change what the program does besides computing."""
    if rewrite.vectorized:
        for node in ops_of(survey, Rewrite(vectorized=rewrite.vectorized)):
            effect = effect_of(node)
            own = effect.state == "tensor array" or effect.does == "draw"
            if effect.does == "call":
                return f"A call to Python cannot be vectorised: {node.place}."
            if (effect.changes and not own) or effect.does == "print":
                return f"The iterations are not independent, because of {node.place}."
    if rewrite.jit_compile or rewrite.compiled:
        for node in ops_of(survey, rewrite):
            if effect_of(node).does == "call":
                return f"XLA cannot compile a call to Python: {node.place}."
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
