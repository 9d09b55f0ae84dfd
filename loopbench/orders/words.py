"""The sentences on orders: claims, missing dependencies, why an op waits, and what is uncounted."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from loopbench.graph.effects import StateKind, effect_of
from loopbench.orders.counting import MOST_MOVES
from loopbench.protocol.loop_graph import Loop, Node
from loopbench.wording import at_lines, first_few, listed

if TYPE_CHECKING:
    from loopbench.orders.claims import Claim
    from loopbench.orders.left_out import LeftOutPrint
    from loopbench.orders.missing import MissingDependency, MissingKind

_MOST_PAIRS = 3


def claim(settled: Claim) -> str:
    if settled.name == "can_finish_first":
        return _finishing(settled)
    if settled.name == "cannot_overtake":
        return _overtaking(settled)
    counter = settled.counter
    if settled.holds:
        return (
            f"The loop's counter, {counter}, stays in order: {counter}@k follows {counter}@(k-1)."
        )
    return f"The counter can be out of order: {counter}@k does not wait for {counter}@(k-1)."


def _finishing(settled: Claim) -> str:
    can, setting = "can" if settled.holds else "cannot", settled.from_setting
    subject = f"The last {settled.counter} {can} come before the first {settled.other}"
    if setting is None:
        return f"{subject}." if settled.holds else f"{subject}, at any setting."
    if settled.holds:
        return f"{subject}, from parallel_iterations={setting} on."
    return f"{subject} at this setting; it can from parallel_iterations={setting} on."


def _overtaking(settled: Claim) -> str:
    counter, other, lag = settled.counter, settled.other, settled.lag
    if lag is None:
        return f"{other} can overtake {counter}: it never waits for {counter}."
    if lag == 0:
        return f"{other} cannot overtake {counter}: {other}@k needs {counter}@k."
    if lag == 1:
        return (
            f"{other} cannot overtake {counter} by more than one iteration: {other}@k needs only "
            f"{counter}@(k-1), so it can come before {counter}@k."
        )
    return f"{other} can overtake {counter}: {other}@k needs only {counter}@(k-{lag})."


# Which dependencies are missing


def missing(dependencies: Sequence[MissingDependency]) -> Iterator[tuple[str, str]]:
    """A cause and its fix, for each kind that there is."""
    for kind in dict.fromkeys(dependency.kind for dependency in dependencies):
        alike = [dependency for dependency in dependencies if dependency.kind == kind]
        yield _cause(kind, alike), _FIXES[kind]


def _cause(kind: MissingKind, alike: Sequence[MissingDependency]) -> str:
    first, at = alike[0], at_lines(dependency.source for dependency in alike)
    later, earlier = first.later, first.earlier
    turn = "the next iteration's " if kind == "next_iteration" else ""
    said = (
        f"{turn}{later.label}{at_lines([later.source])} does not wait for "
        f"{earlier.label}{at_lines([earlier.source])}"
    )
    if others := [f"{other.later.label} for {other.earlier.label}" for other in alike[1:]]:
        said += f"; nor does {first_few(others, _MOST_PAIRS)}"
    ops = listed(dict.fromkeys(dependency.op for dependency in alike))
    if kind == "misplaced":
        made = at_lines(dependency.later.source for dependency in alike)
        return (
            f"{said}. The control dependency is on the {ops}{at}, which runs after the print. The "
            f"print itself is made{made}, outside that tf.control_dependencies block, and only "
            "ops that are made inside a block wait."
        )
    if kind == "joined":
        return f"{said}. The {ops}{at} waits for both, which does not put them in order."
    if kind == "across_loop":
        return f"{said}. Only one of the two is in the loop{at}."
    return f"{said}."


_FIXES: dict[MissingKind, str] = {
    "misplaced": "Make each print inside its tf.control_dependencies block.",
    "joined": "Make each print inside `with tf.control_dependencies([the print before it]):`.",
    "absent": "Make the later print inside `with tf.control_dependencies([the earlier print]):`. "
    "Only ops that are made inside the block wait.",
    "next_iteration": "Make all that the loop's body returns inside "
    "`with tf.control_dependencies([its last print]):`. parallel_iterations=1 also keeps "
    "iterations apart, but not the prints within one.",
    "across_loop": "Make the later print, or the whole loop that holds it, inside "
    "`with tf.control_dependencies([...]):`. List the earlier print there or, if that is in a "
    "loop, all that the loop returns.",
}


# Which prints were left out

_LEFT_IN = {
    "pipeline": "an input pipeline",
    "callback": "Python callbacks",
    "other_call": "other graph calls",
    "unlisted": "the rest of the program",
}


def left_out_clause(prints: Sequence[LeftOutPrint]) -> str:
    kinds = dict.fromkeys(left.kind for left in prints)
    lead = "any prints" if "unlisted" in kinds else "the prints"
    return f"leaving out {lead} in {listed(_LEFT_IN[kind] for kind in kinds)}"


def left_out(prints: Sequence[LeftOutPrint]) -> Iterator[str]:
    for kind in dict.fromkeys(left.kind for left in prints):
        alike = [left for left in prints if left.kind == kind]
        said = f"what is printed in {_LEFT_IN[kind]}{at_lines(left.source for left in alike)}."
        if kind == "pipeline":
            yield (
                f"{said} A pipeline can run ahead on its own threads, and a map with "
                "num_parallel_calls can print in any order, even with deterministic=True. To keep "
                "a map's prints in order, move them to where its elements are used."
            )
        elif kind == "callback":
            yield f"{said} Callbacks that do not wait for each other can print in any order."
        elif kind == "unlisted":
            yield f"{said} The recording does not say whether it prints."
        elif calls := dict.fromkeys(shlex.quote(left.call) for left in alike if left.call):
            yield f"{said} To count those, add --call with one of: {first_few(calls)}."
        else:
            yield f"{said} Those calls could not be recorded."


# Why one op waits for another. Each is a clause.

BECAUSE = {
    "data": "it needs its value",
    "carried value": "it needs its value, carried from one iteration to the next",
    "side effect": "TensorFlow keeps side effects in program order, or the program asks for it",
    "control": "a control dependency joins them",
}
EAGER_ORDER = "eager mode runs one op at a time, in program order"
DEAD_LOOP = "TensorFlow must finish a loop even in a branch that is not taken"
CONDITION = "the loop's condition decides whether it runs"


def too_far_ahead(loop: Loop, setting: int, iteration: int) -> str:
    where = f"at {loop.source}" if loop.source else loop.name
    return (
        f"with parallel_iterations={setting}, iteration {iteration} of the loop {where} cannot "
        f"start until every iteration up to {iteration - setting} is done"
    )


# Why the orders cannot be counted. Each is a clause.

TOO_LARGE = (
    f"counting them takes too much work (the limit is {MOST_MOVES:,} counting operations); use a "
    "lower parallel_iterations, fewer iterations or a narrower --scope"
)
ONLY_DATASETS_PRINT = (
    "the call prints only in functions that tf.data runs, and its graph does not show their order"
)


def depends_on(predicate: Node, cause: str) -> str:
    what = "the length of the loop" if predicate.op == "LoopCond" else "the branch chosen"
    where = f"at {predicate.source}" if predicate.source else f"by {predicate.path}"
    return f"{what} {where} depends on {cause}"


def prints_in_graph(caller: Node) -> str:
    return (
        f"the program runs eagerly, and {caller.place} runs a function or a dataset that prints, "
        "in an order that loopbench cannot see"
    )


def input_unseen(merge: Node) -> str:
    return f"the trace does not show which input {merge.place} took"


def blocks(node: Node) -> str:
    return f"{node.place} waits for another op in a way that the graph does not show"


def starts_loosely(node: Node) -> str:
    return f"{node.place} waits for whichever loop variable is ready first"


# What a value can depend on, so that it differs between calls.

BUSY_STATE = "state that is used too often for loopbench to follow"


def racing_state(kind: StateKind, writer: Node) -> str:
    return f"a {kind} that {writer.place} changes in no fixed order"


def moving_op(node: Node) -> str:
    if effect_of(node).does == "call":
        return f"{node.place}, a Python call that may keep state"
    return f"{node.place}, which can give other values in another call"
