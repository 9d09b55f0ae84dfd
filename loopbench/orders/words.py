"""The sentences on orders: claims, why an op waits, and why there is no count."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loopbench.graph.effects import StateKind, effect_of
from loopbench.orders.counting import MOST_MOVES
from loopbench.protocol.loop_graph import Loop, Node

if TYPE_CHECKING:
    from loopbench.orders.claims import Claim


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


def depends_on(predicate: Node, cause: str) -> str:
    what = "the length of the loop" if predicate.op == "LoopCond" else "the branch chosen"
    where = f"at {predicate.source}" if predicate.source else f"by {predicate.path}"
    return f"{what} {where} depends on {cause}"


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
