"""The loops in a dataset's functions: which of their ops can race, and how to make that show."""

import functools
import random
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from loopbench.graph.body import closure
from loopbench.worker.graphdef.editing import NodeBuilder, after
from loopbench.worker.graphdef.library import GraphBody, PlacedNode, functions_by_name
from loopbench.worker.graphdef.nodes import WHILES, data_inputs, node_name

_SHARE_DELAYED, _DELAY_S = 0.2, 0.001


class RacingNest(NamedTuple):
    loops: list[PlacedNode]  # those around the ops, the outermost first
    ops: list[PlacedNode]


def racing_nests(
    sites: Iterable[PlacedNode], has_state: Callable[[PlacedNode], object]
) -> Iterator[RacingNest]:
    """One for each outermost loop in which iterations that overlap use the same state."""
    loops = [site for site in sites if site.body.function and site.node.op in WHILES]
    inside = {loop.place: loop.body.with_callees([loop.node])[1:] for loop in loops}
    places = {loop: {site.place for site in held} for loop, held in inside.items()}
    for outermost in loops:
        if any(outermost.place in held for held in places.values()):
            continue
        nest = [outermost, *(loop for loop in loops if loop.place in places[outermost.place])]
        racing = {
            site.place: site
            for loop in nest
            if loop.node.attr["parallel_iterations"].i > 1
            for site in inside[loop.place]
            if has_state(site) and not _is_waited_for(site)
        }
        if racing:
            around = [loop for loop in nest if places[loop.place] & racing.keys()]
            yield RacingNest(around, list(racing.values()))


def _is_waited_for(site: PlacedNode) -> bool:
    """Whether the node leads to a side effect of its function, which the next iteration awaits."""
    nodes = site.body.by_name

    def before(name: str) -> list[str]:
        return [source for source in map(node_name, nodes[name].input) if source in nodes]

    return site.node.name in closure(site.body.function.control_ret.values(), before)


def deciding_its_end(loop: PlacedNode) -> list[PlacedNode]:
    """All that the number of a loop's iterations depends on."""
    graph, node = loop.body.graph, loop.node
    functions = functions_by_name(graph)
    condition, body = (functions[node.attr[key].func.name] for key in ("cond", "body"))
    found: list[PlacedNode] = []

    def variables_behind(function: Any, output: int) -> list[int]:
        within = GraphBody(graph, function)
        used = {node_name(function.ret[function.signature.output_arg[output].name])}
        for name in used & within.by_name.keys():
            found.extend(feeding := within.feeding(within.by_name[name]))
            used |= {node_name(x) for at, n in feeding if at is within for x in data_inputs(n)}
        return [n for n, given in enumerate(function.signature.input_arg) if given.name in used]

    for variable in closure(variables_behind(condition, 0), lambda n: variables_behind(body, n)):
        if start := loop.body.by_name.get(node_name(node.input[variable])):
            found += loop.body.feeding(start)
    return found


def delay(ops: Iterable[PlacedNode]) -> None:
    """Now and then holds each op up, as a busy machine would. No dependency of the loop changes."""
    token = _dawdling().get_attr("token").decode()
    for body, node in ops:
        builder = NodeBuilder(body, f"{node.name}/loopbench")
        node.input.append(after(builder.node("PyFunc", token=token, Tin=[], Tout=[]).name))


@functools.cache
def _dawdling() -> tf.Operation:
    """The op keeps its graph alive, and that the callback."""
    chance = random.SystemRandom()  # the program's own generator is seeded

    def dawdle() -> None:
        if chance.random() < _SHARE_DELAYED:
            time.sleep(_DELAY_S)

    with tf.Graph().as_default() as graph:
        tf.numpy_function(dawdle, [], [])
    return graph.get_operations()[-1]
