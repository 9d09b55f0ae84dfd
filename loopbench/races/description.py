"""Describes a race in the user's terms: the lines, both outcomes and the fix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopbench.graph.effects import StateKind, effect_of, has
from loopbench.graph.shared_state import Pair
from loopbench.protocol.loop_graph import LoopGraph, Node, Source
from loopbench.races.accesses import FREE, SERIAL, Accesses
from loopbench.races.search import Race
from loopbench.thresholds import ROUNDING_ULPS
from loopbench.wording import listed


@dataclass(frozen=True)
class RaceFinding:
    """Two steps whose order decides the outcome. Each tuple has an entry for each witness."""

    state: StateKind
    places: tuple[Source, ...]
    swapped: tuple[str, str]  # the two steps, as an order spells them
    witness: tuple[str, str]
    results: tuple[Any, Any]
    variables: tuple[dict[str, Any], dict[str, Any]]  # those that end differently
    errors: tuple[str | None, str | None]
    overlapping: bool  # no order shows it: the two steps have to run at the same time
    rounding_only: bool
    also_at_one: bool  # parallel_iterations=1 would leave the two unordered
    fix: str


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
    one, other = race.outcomes
    ends = [
        {n: v for n, v in outcome.variables.items() if f"variable {n}" in race.differing}
        for outcome in race.outcomes
    ]
    alike = (p for p in open_pairs if accesses.state.conflicts[p].kind == kind == "random stream")
    # One edit cures all of a loop's draws, so the fix names them together.
    culprits = [accesses.graph.nodes[name] for pair in alike for name in pair] or nodes
    fix = _ROUNDING_FIX if rounding_only else _fix(kind, culprits, also_at_one, in_session)
    if overlapping:
        fix = f"Make each update under a lock. Or: {fix}"
    return RaceFinding(
        state=kind,
        places=tuple(sorted({n.source for n in nodes if n.source}, key=lambda s: s.line)),
        swapped=(accesses.text(steps[:1]), accesses.text(steps[1:])),
        witness=(accesses.text(race.witness[0]), accesses.text(race.witness[1]))
        if race.witness
        else (SERIAL, FREE),
        results=(one.result, other.result),
        variables=(ends[0], ends[1]),
        errors=(one.error, other.error),
        overlapping=overlapping,
        rounding_only=rounding_only,
        also_at_one=also_at_one,
        fix=f"{fix} {_NO_SETTING if also_at_one else _SETTING}",
    )


def _only_summed(graph: LoopGraph, pair: Pair, open_pairs: Sequence[Pair]) -> bool:
    """Whether the two only add to their variable, and nothing can see a partial sum."""
    near = {name for other in open_pairs if set(other) & set(pair) for name in other}
    return all(has(graph.nodes[name], "sums") for name in near)


def _is_rounding(race: Race, only_summed: bool) -> bool:
    one, other = (outcome.floats for outcome in race.outcomes)
    if one is None or other is None:
        return False
    with np.load(one) as first, np.load(other) as second:
        if not all(key in first and key in second for key in race.differing):
            return False
        return only_summed or all(_close(first[key], second[key]) for key in race.differing)


def _close(one: np.ndarray, other: np.ndarray) -> bool:
    if one.shape != other.shape:
        return False
    ulps = ROUNDING_ULPS * float(np.finfo(one.dtype).eps)
    return bool(np.isclose(one, other, rtol=ulps, atol=0, equal_nan=True).all())


_SETTING = "Setting parallel_iterations=1 also cures it, but then iterations cannot overlap."
_NO_SETTING = "Setting parallel_iterations=1 does not cure it."
_ROUNDING_FIX = (
    "Floating-point sums depend on the order of their terms. If the last digits matter, carry the "
    "sum as a loop variable, or collect the terms and add them after the loop."
)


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


def _fix(kind: StateKind, nodes: Sequence[Node], also_at_one: bool, in_session: bool) -> str:
    if kind == "random stream":
        return (
            "A seed fixes the numbers, but they go to whichever iteration asks first. Use "
            f"{listed(sorted(set(map(_stateless_twin, nodes))))} with a seed for each iteration, "
            "as in seed=[seed, i]; in a tf.map_fn, map over (elements, tf.range(n)) to get i, and "
            "give it fn_output_signature. The "
            "iterations still overlap, so that costs no speed."
        )
    if kind in ("queue", "iterator"):
        return (
            f"The {kind} serves whichever op comes first. Read the elements before the loop and "
            "index them inside it, or order the ops with tf.control_dependencies."
        )
    if kind == "tensor array":
        return (
            "The reads and writes of a TF1 TensorArray are ordered only by its `flow` tensor. Use "
            "the array that each write returns, or turn on control flow v2, whose arrays are plain "
            "values."
        )
    if kind == "lock":
        return (
            "The lock stops the ops from running at once, but lets in whichever comes first. Carry "
            "the value as a loop variable, or order the ops with tf.control_dependencies."
        )
    callbacks = [node for node in nodes if effect_of(node).does == "call"]
    if kind == "Python state" and callbacks:
        marked = not in_session and any(has(node, "pure") for node in callbacks)
        return (
            "The Python code keeps state between calls. Pass that state in and out as a loop "
            "variable"
            + (", or drop stateful=False, which says that it has none." if marked else ".")
        )
    if also_at_one:
        return (
            "Build the later op under tf.control_dependencies on the earlier one, and read a "
            "variable there with read_value()."
        )
    return (
        "Carry the value as a loop variable and store it after the loop, or make the loop's "
        "counter wait for the write with tf.control_dependencies."
    )
