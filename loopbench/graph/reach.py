"""Whether the parallel_iterations that loopbench sets reaches a loop, and if not, why not."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from loopbench.graph.effects import starts_loop
from loopbench.graph.words import out_of_sight
from loopbench.protocol.evidence import EagerRun, GraphRun, Survey, XlaRun
from loopbench.protocol.loop_graph import LoopGraph, Node, Source

Obstacle = Literal["pipeline", "eager", "eager_caller", "xla", "no_loop", "dataset_loop", "unused"]


@dataclass(frozen=True)
class Reach:
    """With no obstacle, a loop that ran took the setting."""

    obstacle: Obstacle | None = None
    why: str = ""  # a clause on the obstacle, or else on why that loop cannot be watched
    remedy: str = ""
    source: Source | None = None

    @property
    def sentence(self) -> str:
        return f"{self.why[:1].upper()}{self.why[1:]}."


COMPILED = Reach(
    "xla",
    "XLA compiles the loop and runs its iterations one at a time, so it ignores "
    "parallel_iterations",
    "Leave the setting alone. Do not remove jit_compile for its sake without timing both: XLA's "
    "fused code is often faster than overlapping iterations.",
)
PIPELINE = Reach(
    "pipeline",
    "the program is an input pipeline, which has no parallel_iterations",
    "Its own settings, such as num_parallel_calls, decide; `loopbench run` sweeps them.",
)
EAGER_CALLER = Reach(
    "eager_caller",
    "the program runs eagerly and calls a graph with a loop in it. The setting may well matter "
    "there, but loopbench cannot reach it",
    "Leave out --mode eager, and loopbench records the call that holds the loop.",
)


def reach(survey: Survey) -> Reach:
    run = survey.execution
    if isinstance(run, GraphRun):
        return _of_graph(survey, run)
    if isinstance(run, XlaRun):
        return dataclasses.replace(COMPILED, source=run.asked_at)
    if not isinstance(run, EagerRun):
        return PIPELINE
    return EAGER_CALLER if run.hidden_loop else eager_reach(str(run.loop or ""))


def eager_reach(place: str) -> Reach:
    """Takes the place of the program's loop, or an empty string if it has none."""
    loop = f"the loop at {place}" if place else "any loop in it"
    why = f"the program runs eagerly, so {loop} is plain Python and ignores parallel_iterations"
    return Reach("eager", why, "Decorate the function with @tf.function.")


def hiding(graph: LoopGraph, wanted: Callable[[Node], bool]) -> Node | None:
    """An op that runs functions as one op, with a wanted op somewhere in them."""
    callers = (node for node in graph.nodes.values() if node.calls and not node.compiled)
    return next((n for n in callers if any(map(wanted, (n, *graph.inside(n))))), None)


def _of_graph(survey: Survey, run: GraphRun) -> Reach:
    graph = run.graph
    if graph.loops.keys() & survey.swept or (survey.swept and graph.loops and graph.unknown):
        return Reach()
    if survey.swept and (node := hiding(graph, starts_loop)):
        return Reach(None, out_of_sight(node, "loops"), source=node.source)
    if survey.swept:
        why = "nothing that the program returns needs the loop, so TensorFlow prunes it"
        return Reach("unused", why, "Return a value that the loop changes.")
    if compiled := [loop for loop in survey.loops if loop.compiled]:
        return dataclasses.replace(COMPILED, source=compiled[0].compiled_at)
    if survey.loops:
        return Reach("unused", "no loop is in scope", "`loopbench inspect` lists the loops.")
    for node in (node for node in graph.nodes.values() if node.op == "ReduceDataset"):
        why = (
            "a `for` over a tf.data.Dataset becomes one op that takes the elements one at a time, "
            "and has no parallel_iterations"
        )
        remedy = (
            "Move the slow work into dataset.map(..., num_parallel_calls=N), or iterate over "
            "tf.range()."
        )
        return Reach("dataset_loop", why, remedy, node.source)
    why = "the graph has no loop; a Python loop over range() or a list is unrolled"
    return Reach("no_loop", why, "To get a graph loop, iterate over tf.range() or use tf.map_fn.")
