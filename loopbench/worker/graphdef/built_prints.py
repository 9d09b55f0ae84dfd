"""The order in which prints were made, and the control dependencies that have one on both sides.

It reads the graph as it was built, since TensorFlow's optimiser moves and removes such edges.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from loopbench.graph.effects import is_print
from loopbench.protocol.evidence import BuiltPrints, PrintWait
from loopbench.protocol.loop_graph import Node
from loopbench.worker.graphdef.catalogue import Catalogue
from loopbench.worker.graphdef.nodes import ENTERS, control_inputs, data_inputs, node_name

_MOST_WAITS = 2_000
_MOST_BEHIND = 8  # prints, of one op
# TensorFlow's own edges, which hold an op inside its loop or branch, lead back to one of these.
_BORDERS = (*ENTERS, "Switch", "RefSwitch", "NextIteration", "RefNextIteration")


def built_prints(catalogue: Catalogue, executed_nodes: Iterable[Node]) -> BuiltPrints:
    sites = ((catalogue.site_of(n.name)[0], n.name) for n in executed_nodes if n.message)
    executed = {id(site): name for site, name in sites if site}
    waits = _waits(catalogue, executed) if len(executed) > 1 else ()
    return BuiltPrints(
        nodes=[executed[id(site)] for site in catalogue.prints if id(site) in executed],
        waits=list(itertools.islice(waits, _MOST_WAITS)),
    )


def _waits(catalogue: Catalogue, executed: dict[int, str]) -> Iterator[PrintWait]:
    """`executed` has the name under which each print ran, by the id of its site."""
    behind: dict[str, list[str]] = {}  # by op: the nearest prints that it stands for
    only_waiting: set[str] = set()  # the ops that take no value from those prints
    built: dict[str, int] = {}  # by print: how many came before it
    for key, site in catalogue.sites.items():
        node, scope = site.node, key.removesuffix(site.node.name)
        data, controls = (
            [scope + node_name(text) for text in inputs(node)]
            for inputs in (data_inputs, control_inputs)
        )
        # In `x + 1`, TensorFlow gives a block's dependency to the constant alone.
        held = [name for name in data if name in only_waiting]
        taken = _prints_behind(behind, (name for name in data if name not in held))
        awaited = _prints_behind(behind, (*held, *controls))
        if is_print(node.op):
            behind[key] = [executed[id(site)]] if id(site) in executed else []
            built |= dict.fromkeys(behind[key], len(built))
        elif node.op not in _BORDERS:
            behind[key] = (taken or awaited)[-_MOST_BEHIND:]
            if not taken:
                only_waiting.add(key)
            for earlier, later in _pairs(node, taken, awaited, built) if taken or controls else ():
                yield PrintWait(
                    op=node.op, source=site.source, earlier=earlier, later=later, joins=not taken
                )


def _prints_behind(behind: dict[str, list[str]], ops: Iterable[str]) -> list[str]:
    names = (name for op in ops for name in behind.get(op, ()))
    return list(dict.fromkeys(names))


def _pairs(
    node: Any, taken: list[str], awaited: list[str], built: dict[str, int]
) -> Iterable[tuple[str, str]]:
    """The prints that the op's dependencies seem meant to order."""
    if not taken:
        return itertools.pairwise(sorted(awaited, key=built.__getitem__))
    # An op that does work may wait for a later print only to hold back the next iteration.
    only_waits = node.op in ("Identity", "IdentityN")
    return [
        (earlier, later)
        for earlier, later in itertools.product(awaited, taken)
        if earlier != later and (only_waits or built[earlier] < built[later])
    ]
