"""What `check` answers, and the grounds on which it may say that a result cannot vary."""

import dataclasses
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from loopbench.graph.shared_state import Pair, SharedState
from loopbench.protocol.loop_graph import CALLBACKS, LoopGraph
from loopbench.races.accesses import Accesses
from loopbench.races.description import Finding
from loopbench.races.search import RaceSearch, may_tear
from loopbench.races.untaken import untaken_conflicts

RaceVerdict = Literal["cannot_vary", "varies", "not_seen"]
_CALLS = ("StatefulPartitionedCall", "If", "Case", "While")
_THREADED = ("Parallel", "MapAndBatch")
_WHOLE_OPS = "Each op gives the same output for the same inputs and state."


@dataclass(frozen=True)
class Check:
    verdict: RaceVerdict
    reason: str
    assumptions: tuple[str, ...] = ()
    races: tuple[Finding, ...] = ()
    orders_tried: int = 0
    program: str = ""
    parallel_iterations: int | None = None  # None for the program's own
    replay_arguments: tuple[str, ...] = ()  # for `loopbench replay`, less --order

    @property
    def lines(self) -> list[int]:
        return sorted({place.line for race in self.races for place in race.places})

    @property
    def witness(self) -> list[str] | None:
        return list(self.races[0].witness) if self.races else None

    @property
    def results(self) -> list[Any] | None:
        return list(self.races[0].results) if self.races else None

    def to_json(self) -> dict[str, Any]:
        headline = {"lines": self.lines, "witness": self.witness, "results": self.results}
        return _listed({"verdict": self.verdict} | headline | dataclasses.asdict(self))


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return list(map(_listed, value)) if isinstance(value, (list, tuple)) else value


def without_graph(survey: dict[str, Any]) -> Check:
    if survey["pipeline"]:
        return Check(
            "not_seen",
            "Nothing was tried: the program is an input pipeline, whose threads no gate can hold. "
            "`loopbench run` measures whether its order repeats.",
        )
    if survey["compiled_at"]:
        reason = "XLA compiles the program, and runs one iteration after another in program order."
        return Check("cannot_vary", reason, (_WHOLE_OPS,))
    if survey["untraced"]:
        return Check("not_seen", f"Nothing was tried: {survey['untraced']}.")
    if survey["hidden_loop"]:
        return Check(
            "not_seen",
            "Nothing was tried: the program runs eagerly, but a graph loop runs somewhere inside "
            "it. Check the tf.function that holds the loop, or add --mode function.",
        )
    return Check(
        "cannot_vary",
        "The program runs eagerly, one op after another, so parallel_iterations has no effect.",
        (_WHOLE_OPS, "It starts no threads, and any graph that it runs has no race of its own."),
    )


def no_race(
    survey: dict[str, Any],
    accesses: Accesses,
    search: RaceSearch,
    pairs: Collection[Pair],
    unseeded: Collection[str],
) -> Check:
    """The answer when some steps are unordered, and forcing them showed nothing."""
    graph, tried = accesses.graph, search.orders_tried
    where = places(graph, (name for pair in pairs for name in pair))
    doubts = []
    if search.unrepeatable:
        doubts.append(
            "The outcome differed between calls, but not repeatably. The clock or chance may be at "
            "work, and may hide a race."
        )
    if search.stalls:
        doubts.append(
            f"{search.stalls} of them stalled, as a lock or a queue does not allow them, and so "
            "showed nothing."
        )
    if unseeded:
        doubts.append(
            f"The draws at {places(graph, unseeded)} have no seed, so they differ from run to run "
            "in any order. With a seed, they could depend on the schedule."
        )
    if hidden := hidden_effects(survey, graph):
        doubts.append(f"Not every step can be seen: {hidden}.")
    if unexercised := _unexercised(accesses, pairs):
        doubts.append(unexercised)
    if not doubts and accesses.state.presumed_harmless(pairs):
        reason = (
            f"The graph leaves only Python callbacks unordered ({where}), and shows no state that "
            f"they share. {tried} forced orders agreed."
        )
        return Check("cannot_vary", reason, assumptions(graph, accesses.state), orders_tried=tried)
    swapped, swappable = search.coverage
    summary = (
        f"The graph leaves {swappable:,} pairs of steps that share state unordered ({where}). "
        f"Forcing swapped {swapped:,} of them and showed no difference that the order explains. "
        f"Orders tried: {tried}."
    )
    if unlocked := places(graph, (n for pair in pairs if may_tear(graph, pair) for n in pair)):
        doubts.append(
            f"Updates at {unlocked} that run at the same instant "
            "can lose one another, unless they take a lock or touch different elements."
        )
    return Check("not_seen", " ".join([summary] * bool(pairs) + doubts), orders_tried=tried)


def all_ordered(accesses: Accesses) -> Check:
    """The answer when the traced call left no two steps unordered."""
    if doubt := _unexercised(accesses, ()):
        return Check("not_seen", f"Nothing was tried: the traced call had nothing to swap. {doubt}")
    reason = "The graph orders every two steps that conflict over shared state."
    return Check("cannot_vary", reason, assumptions(accesses.graph, accesses.state))


def _unexercised(accesses: Accesses, tried: Collection[Pair]) -> str | None:
    state = accesses.state
    pairs = [p for p in state.conflicts if p not in tried and not state.presumed_harmless([p])]
    names = untaken_conflicts(accesses.unrolled, pairs, accesses.windows)
    if not names:
        return None
    return (
        f"Another call can take other branches or more iterations, and then the steps at "
        f"{places(accesses.graph, names)} may race. Check the program from a state that does."
    )


def hidden_effects(survey: dict[str, Any], graph: LoopGraph) -> str | None:
    """Why the graph cannot show every access to shared state, if so."""
    for node in graph.nodes.values():
        if "Dataset" in node.op and any(word in node.op for word in _THREADED):
            return f"the dataset at {node.source or node.path} runs threads that no gate can hold"
    if not survey["state"]:
        return None
    calls = (node for node in graph.nodes.values() if node.op in _CALLS)
    hint = "; try --mode function" if survey["mode"] == "session" else ""
    return graph.unknown or next(
        (f"{node.source or node.path} runs a function as one op{hint}" for node in calls), None
    )


def assumptions(graph: LoopGraph, state: SharedState) -> tuple[str, ...]:
    nodes = graph.nodes.values()
    found = [_WHOLE_OPS]
    if state.conflicts:
        found.append("What orders the steps of the traced call also does in longer or other calls.")
    if marked := places(graph, (n.name for n in nodes if n.op == "PyFuncStateless")):
        found.append(f"Python that is marked stateful=False keeps no state ({marked}).")
    if any(node.op in CALLBACKS for node in nodes):
        found.append("Python callbacks start no threads and use none of the graph's variables.")
    if any(word in node.op for node in nodes for word in ("Queue", "Iterator", "Dataset")):
        found.append("What feeds a queue or a dataset gives the same elements in the same order.")
    return tuple(found)


def places(graph: LoopGraph, names: Iterable[str]) -> str:
    """Their lines, as in `shop.py:20, 21`."""
    by_file: dict[str, set[int]] = {}
    unplaced = set()
    for node in (graph.nodes[name] for name in names):
        if node.source:
            by_file.setdefault(node.source.file, set()).add(node.source.line)
        else:
            unplaced.add(node.path)
    lines = (f"{file}:{', '.join(map(str, sorted(by_file[file])))}" for file in sorted(by_file))
    return "; ".join([*lines, *sorted(unplaced)[:3]])
