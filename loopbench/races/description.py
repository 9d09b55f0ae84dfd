"""Describes a race in the user's terms: its lines, both outcomes, and what the fix needs."""

import re
from collections.abc import Sequence

import numpy as np

from loopbench.comparing import agree, rounding_of
from loopbench.graph.effects import StateKind, effect_of, has
from loopbench.graph.shared_state import Pair, shared_state
from loopbench.protocol.loop_graph import LoopGraph, Node, Source
from loopbench.races.accesses import FREE, SERIAL, Accesses
from loopbench.races.answer import Culprits, RaceFinding
from loopbench.races.search import Race


def finding_of(
    race: Race, accesses: Accesses, open_pairs: Sequence[Pair], in_session: bool
) -> RaceFinding:
    steps = [accesses.steps[place] for place in race.steps]
    nodes = [accesses.graph.nodes[name] for name, _ in steps]
    pair = accesses.pair(*race.steps)
    kind = accesses.state.conflicts[pair].kind
    # A lost update is no rounding, however small it is.
    commute = kind != "variable" or all(has(node, "commutes") for node in nodes)
    overlapping = race.witness is None
    rounding_only = (
        commute
        and not overlapping
        and _is_rounding(race, _only_summed(accesses.graph, pair, open_pairs))
    )
    also_at_one = pair in accesses.unordered(one_at_a_time=True)
    first, second = race.outcomes
    ends = [
        {n: v for n, v in outcome.variables.items() if f"variable {n}" in race.differing}
        for outcome in race.outcomes
    ]
    alike = (p for p in open_pairs if accesses.state.conflicts[p].kind == kind == "random stream")
    # One edit cures all of a loop's draws, so the fix names them together.
    culprits = [accesses.graph.nodes[name] for pair in alike for name in pair] or nodes
    return RaceFinding(
        state=kind,
        places=tuple(sorted({n.source for n in nodes if n.source}, key=lambda s: s.line)),
        swapped=(accesses.text(steps[:1]), accesses.text(steps[1:])),
        witness=(accesses.text(race.witness[0]), accesses.text(race.witness[1]))
        if race.witness
        else (SERIAL, FREE),
        results=(first.result, second.result),
        variables=(ends[0], ends[1]),
        errors=(first.error, second.error),
        overlapping=overlapping,
        rounding_only=rounding_only,
        also_at_one=also_at_one,
        culprits=_culprits(kind, culprits, in_session),
        loops=tuple({loop: None for node in nodes for loop in accesses.graph.nesting(node.loop)}),
    )


def contested(graph: LoopGraph) -> tuple[Source, ...]:
    """The lines in loops that change shared state, with the random draws first."""
    verbs = shared_state(graph).verbs
    nodes = [graph.nodes[name] for name in verbs if verbs[name] != "read"]
    nodes.sort(
        key=lambda node: (verbs[node.name] != "draw", effect_of(node).state == "tensor array")
    )
    return tuple(dict.fromkeys(node.source for node in nodes if node.loop and node.source))


def _only_summed(graph: LoopGraph, pair: Pair, open_pairs: Sequence[Pair]) -> bool:
    """Whether the two only add to their variable, and nothing can see a partial sum."""
    near = {name for other in open_pairs if set(other) & set(pair) for name in other}
    return all(has(graph.nodes[name], "sums") for name in near)


def _is_rounding(race: Race, only_summed: bool) -> bool:
    file, other = (outcome.floats for outcome in race.outcomes)
    if file is None or other is None:
        return False
    with np.load(file) as first, np.load(other) as second:
        if not all(key in first and key in second for key in race.differing):
            return False
        pairs = ((first[key], second[key]) for key in race.differing)
        return only_summed or all(agree(x, y, rounding_of(x.dtype)) for x, y in pairs)


_DRAWS = re.compile(
    r"\b(?:(?P<image>random_(?:crop|flip_left_right|flip_up_down|brightness|contrast|hue|saturation"
    r"|jpeg_quality)|sample_distorted_bounding_box)|(?P<dropout>dropout))\("
)
_STATELESS = {
    "RandomStandardNormal": "stateless_normal",
    "TruncatedNormal": "stateless_truncated_normal",
    "ParameterizedTruncatedNormal": "stateless_parameterized_truncated_normal",
    "RandomGamma": "stateless_gamma",
    "RandomPoissonV2": "stateless_poisson",
    "Multinomial": "stateless_categorical",
    "RandomShuffle": "experimental.stateless_shuffle",
}


def _stateless_twin(node: Node) -> str:
    """The stateless version of the function that the user's line calls, or else of its op."""
    if not (called := _DRAWS.search(node.source.text if node.source else "")):
        return f"tf.random.{_STATELESS.get(node.op, 'stateless_uniform')}"
    if called["dropout"]:
        return "tf.nn.experimental.stateless_dropout"
    return f"tf.image.stateless_{called['image']}"


def _culprits(kind: StateKind, nodes: Sequence[Node], in_session: bool) -> Culprits:
    if kind == "random stream":
        return Culprits(stateless=tuple(sorted(set(map(_stateless_twin, nodes)))))
    callbacks = [node for node in nodes if effect_of(node).does == "call"]
    # A Session does not order stateful ops either, so there the mark is not to blame.
    wrongly_pure = not in_session and any(has(node, "pure") for node in callbacks)
    return Culprits(callback=bool(callbacks), wrongly_pure=wrongly_pure)
