"""What `check` answers, and the grounds on which it may say that a result cannot vary."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter, computed_field

from loopbench.answers import Answer
from loopbench.graph.effects import effect_of, has
from loopbench.graph.lengths import most_iterations
from loopbench.graph.reach import reach
from loopbench.graph.shared_state import Pair, shared_state
from loopbench.graph.touches import Unvouched
from loopbench.pipelines.result import Cause, PipelineResult, first_cause_json
from loopbench.protocol.evidence import EagerRun, Survey, XlaRun
from loopbench.protocol.extent import Cut, Extent
from loopbench.protocol.loop_graph import LoopGraph, Node, Source
from loopbench.races.accesses import Accesses
from loopbench.races.description import RaceFinding
from loopbench.races.search import RaceSearch, may_tear
from loopbench.races.untaken import untaken_conflicts
from loopbench.wording import first_few

RaceVerdict = Literal["cannot_vary", "varies", "not_seen", "mismatched"]  # the last is a pipeline's
_MOST_GAPS = 3
_WHOLE_OPS = "Each op gives the same output for the same inputs and state."


@dataclass(frozen=True)
class PipelineCheck:
    """The answer for one of a program's input pipelines."""

    name: str | None  # None unless it was recorded
    source: Source | None  # the line of its last stage
    result: PipelineResult | None
    error: str | None = None  # why there is no result

    @property
    def causes(self) -> tuple[Cause, ...]:
        return self.result.causes if self.result else ()

    @property
    def verdict(self) -> RaceVerdict:
        """A pipeline's threads cannot be forced into an order, so nothing is ever proved."""
        if any(cause.race and cause.seen for cause in self.causes):
            return "varies"
        return "mismatched" if self.result and self.result.paired is False else "not_seen"

    def to_json(self) -> dict[str, Any]:
        source = self.source and dataclasses.asdict(self.source)
        own = {"name": self.name, "source": source, "verdict": self.verdict, "error": self.error}
        return own | (self.result.to_json() if self.result else first_cause_json(()))


@dataclass(frozen=True)
class Check(Answer):
    verdict: RaceVerdict
    reason: str
    assumptions: tuple[str, ...] = ()
    races: tuple[RaceFinding, ...] = ()
    orders_tried: int = 0
    program: str = ""
    parallel_iterations: int | None = None  # None for the program's own
    replay_arguments: tuple[str, ...] = ()  # for `loopbench replay`, less --order
    unvouched: tuple[Unvouched, ...] = ()  # the ops that rule out a proof
    iterations: int | None = None  # if orders were forced on a copy whose loops stop after these
    pipelines: tuple[PipelineCheck, ...] = ()
    of_loops: RaceVerdict | None = None  # beside `pipelines`; None if the program has no loop

    @property
    def _causes(self) -> tuple[Cause, ...]:
        """Those of the pipelines that decided the verdict come first."""
        ranked = sorted(self.pipelines, key=lambda one: one.verdict != self.verdict)
        return tuple(cause for one in ranked for cause in one.causes)

    @computed_field
    @property
    def lines(self) -> list[int]:
        racing = {place.line for race in self.races for place in race.places}
        faults = (c for c in self._causes if c.seen and (c.race or c.symptom == "mismatched"))
        return sorted((racing | {cause.line or 0 for cause in faults}) - {0})

    @computed_field
    @property
    def witness(self) -> list[str] | None:
        return list(self.races[0].witness) if self.races else None

    @computed_field
    @property
    def results(self) -> list[Any] | None:
        return list(self.races[0].results) if self.races else None

    def to_json(self) -> dict[str, Any]:
        headline = {"lines": self.lines, "witness": self.witness, "results": self.results}
        own = dataclasses.asdict(dataclasses.replace(self, pipelines=()))
        if self.pipelines:
            headline |= first_cause_json(self._causes)
            own["pipelines"] = [one.to_json() for one in self.pipelines]
        return _listed({"verdict": self.verdict, "call": self.call} | headline | own)


def read_check(data: dict[str, Any]) -> Check:
    return TypeAdapter(Check).validate_python(data)


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return list(map(_listed, value)) if isinstance(value, (list, tuple)) else value


def without_graph(survey: Survey) -> Check:
    found, run = reach(survey), survey.execution
    if isinstance(run, XlaRun):
        reason = "XLA compiles the program, and runs one iteration after another in program order."
        return Check("cannot_vary", reason, (_WHOLE_OPS,))
    if not isinstance(run, EagerRun):
        return untried(found.why)
    if run.hidden_loop:
        return untried(f"{found.why}. {found.remedy.removesuffix('.')}")
    if run.too_long:
        return untried(run.too_long.missing)
    if not run.ops:
        return untried(f"{found.why}. Only graph calls are recorded, so there is no order to force")
    reason = "The program runs eagerly, one op after another, so parallel_iterations has no effect."
    return _proved(run.ops, reason, "The program's Python starts no threads.")


def of_first_iterations(answer: Check, cut: Cut, extent: Extent) -> Check:
    """The answer for a long call, from that for a shortened copy.

    A proof carries over: every iteration has the same ops and waits, and an op that changes state
    conflicts with itself, so what orders two neighbouring iterations orders any two.
    """
    if not answer.orders_tried:
        return answer
    said = (
        f"Orders were forced on a copy whose loops stop after {cut.iterations:,} iterations, out "
        f"of up to {most_iterations(extent):,}"
    )
    ending = {
        "varies": ", and the results are that copy's.",
        "not_seen": "; raise --iterations to check more.",
    }
    reason = f"{answer.reason} {said}{ending.get(answer.verdict, '.')}"
    return dataclasses.replace(answer, reason=reason, iterations=cut.iterations)


def untried(why: str, unvouched: Sequence[Unvouched] = ()) -> Check:
    return Check("not_seen", f"Nothing was tried: {why}.", unvouched=tuple(unvouched))


def without_conflicts(graph: LoopGraph) -> Check:
    return _proved(graph, "No op changes state that another op or another iteration uses.")


def _proved(graph: LoopGraph, reason: str, *assumed: str) -> Check:
    """The only way to `cannot_vary` for a program with ops, so that none passes unvouched for."""
    if gaps := shared_state(graph).unvouched:
        return untried(_gaps(gaps), gaps)
    return Check("cannot_vary", reason, (*_assumptions(graph), *assumed))


def _gaps(gaps: Sequence[Unvouched]) -> str:
    return first_few((gap.reason for gap in gaps), _MOST_GAPS, "; ")


def no_race(
    accesses: Accesses,
    search: RaceSearch,
    pairs: Collection[Pair],
) -> Check:
    """The answer when some steps are unordered, and forcing them showed nothing."""
    graph, tried = accesses.graph, search.orders_tried
    where = places(graph, (name for pair in pairs for name in pair))
    doubts = []
    if search.unrepeatable:
        doubts.append(
            "The outcome differed between calls, but not repeatably. It may depend on the clock or "
            "on random numbers, which can hide a race."
        )
    if search.stalls:
        doubts.append(
            f"{search.stalls} of the forced orders stalled, as a lock or a queue does not allow "
            "them, and so showed nothing."
        )
    if tried and (error := search.serial_outcome.error):
        doubts.append(
            f"With its ops forced to run in the order of the source, the program raised: {error}"
        )
    if gaps := tuple(accesses.state.unvouched):
        doubts.append(f"No proof is possible: {_gaps(gaps)}.")
    if unexercised := _unexercised(accesses, pairs):
        doubts.append(unexercised)
    if not doubts and accesses.state.presumed_harmless(pairs):
        reason = (
            f"The graph leaves only Python callbacks unordered ({where}), and shows no state that "
            f"they share. {tried} forced orders agreed."
        )
        return dataclasses.replace(_proved(graph, reason), orders_tried=tried)
    swapped, swappable = search.coverage
    summary = (
        f"In {swappable:,} pairs of uses of shared state, the graph lets either go first "
        f"({where}). loopbench swapped {swapped:,} of them and saw no difference that the order "
        f"explains. Orders tried: {tried}."
    )
    if unlocked := places(graph, (n for pair in pairs if may_tear(graph, pair) for n in pair)):
        doubts.append(
            f"Updates at {unlocked} that run at the same instant can overwrite one another, unless "
            "they take a lock or touch different elements."
        )
    return Check(
        "not_seen", " ".join([summary] * bool(pairs) + doubts), orders_tried=tried, unvouched=gaps
    )


def all_ordered(accesses: Accesses) -> Check:
    """The answer when the traced call left no two steps unordered."""
    if doubt := _unexercised(accesses, ()):
        why = f"the traced call had no ops whose order could be swapped. {doubt.removesuffix('.')}"
        return untried(why, accesses.state.unvouched)
    return _proved(
        accesses.graph,
        "Wherever the order of two uses of shared state could matter, the graph fixes that order.",
    )


def _unexercised(accesses: Accesses, tried: Collection[Pair]) -> str | None:
    state = accesses.state
    pairs = [p for p in state.conflicts if p not in tried and not state.presumed_harmless([p])]
    names = untaken_conflicts(accesses.unrolled, pairs, accesses.settings)
    if not names:
        return None
    if accesses.unrolled.cut:
        return (
            "Later iterations can take other branches, and then the ops at "
            f"{places(accesses.graph, names)} may race. Check more of them with --iterations."
        )
    return (
        "Another call can take other branches or more iterations, and then the ops at "
        f"{places(accesses.graph, names)} may race. Check the program with inputs or variable "
        "values that make it do so."
    )


def _assumptions(graph: LoopGraph) -> Iterator[str]:
    nodes = [*graph.nodes.values(), *(n for one in graph.functions.values() for n in one.values())]
    effects = set(map(effect_of, nodes))
    yield _WHOLE_OPS
    if shared_state(graph).conflicts:
        yield (
            "The dependencies that order the ops of the traced call also order them in longer or "
            "other calls."
        )
    if marked := _places(node for node in nodes if has(node, "pure")):
        yield f"Python that is marked stateful=False keeps no state ({marked})."
    if any(effect.does == "call" for effect in effects):
        yield "Python callbacks start no threads and use none of the graph's variables."
    if any(effect.does == "stage" or effect.state in ("queue", "iterator") for effect in effects):
        yield "What feeds a queue or a dataset gives the same elements in the same order."


def places(graph: LoopGraph, names: Iterable[str]) -> str:
    return _places(graph.nodes[name] for name in names)


def _places(nodes: Iterable[Node]) -> str:
    """Their lines, as in `shop.py:20, 21`."""
    by_file: dict[str, set[int]] = {}
    unplaced = set()
    for node in nodes:
        if node.source and node.source.line:
            by_file.setdefault(node.source.file, set()).add(node.source.line)
        else:
            unplaced.add(node.path)
    lines = (f"{file}:{', '.join(map(str, sorted(by_file[file])))}" for file in sorted(by_file))
    return "; ".join([*lines, *sorted(unplaced)[:3]])
