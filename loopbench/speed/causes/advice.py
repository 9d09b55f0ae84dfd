"""What to change, for each cause. tests/speed applies each piece to a program."""

from loopbench.graph.effects import effect_of
from loopbench.protocol.loop_graph import Node

CARRIED_BY_CONDITION = (
    "If the number of iterations can be known or bounded beforehand, loop to that bound and pick "
    "the result afterwards, so that the condition needs only the counter."
)
PYTHON_LOCK = (
    "Do the work in code that releases the GIL: TensorFlow ops, or library calls on large arrays "
    "or buffers. More threads would only compete for it."
)
COMPILE = "Compile the loop with tf.function(jit_compile=True), which takes its overhead away."
VECTORISE = (
    "If no iteration needs the one before, apply the ops to the whole tensor or use "
    "tf.vectorized_map."
)
TOO_CHEAP = f"{COMPILE} {VECTORISE}"
INPUT_WAIT = (
    "Speed up the input, since no setting of the loop can. For a dataset, pass "
    "num_parallel_calls=N to its slow map and end it with .prefetch(N); for a queue, add threads "
    "that fill it."
)
COPYING = {
    "growing_tensor": "Collect the rows in a tf.TensorArray: call write() in each iteration, and "
    "stack() or concat() once after the loop.",
    "sliced_gradient": "Before the loop, put the rows in a tf.TensorArray with unstack(), and "
    "read() one in each iteration. If the indices are known beforehand, gather them all first.",
}
CEILING = "That is the most it could give, if no slow work has to wait for the previous iteration."
TOGETHER = "That assumes that you also fix the other loops that a stateful op holds back."
LOCK_BEHIND = f"The callback holds the GIL, so no setting can overlap it. {PYTHON_LOCK}"

# Why there is no fix.
NEEDS_THE_LAST = (
    "Each iteration needs the one before, and TensorFlow already overlaps everything else."
)
SPLIT_CALLBACK = (
    "loopbench cannot see inside the callback: any part of it that does not need the previous "
    "iteration's value could overlap as a callback of its own."
)
FEEDS_BACK = (
    "The slow work reads the variable that this line writes, so each iteration needs the one "
    "before."
)
CORES_BEHIND = (
    "Letting the iterations overlap would gain little, because one already keeps the cores busy."
)
GAINS_LITTLE = "Letting the iterations overlap is predicted to gain little."
MOSTLY_OUTSIDE = "Changing the loop would gain little, because most of the call is outside it."


def for_effect(node: Node, in_session: bool) -> str:
    effect = effect_of(node)
    if node.op == "Print" and in_session:
        return "Attach the Print to a value that the next iteration's slow work does not need."
    if in_session:
        return (
            "Take the control dependency off the loop's counter: carry the result in a loop "
            "variable of its own, and store it after the loop."
        )
    if effect.does == "call" and not effect.traits:
        return "If the callback is pure and safe to call from several threads, pass stateful=False."
    if "eager" in effect.traits:
        return (
            "tf.py_function is always stateful. If the callback is pure and needs no gradient, "
            "use tf.numpy_function(..., stateful=False)."
        )
    if effect.does == "print":
        return "Return the values and print them after the loop."
    if effect.does == "check":
        return "Return the values and check them after the loop."
    if effect.does == "draw":
        return "Use a tf.random.stateless_* op, with a seed made from the iteration's index."
    if effect.does == "read":
        return "Read the value once before the loop, and use that tensor inside it."
    if effect.state == "variable":
        return "Return the values from the loop, and update the variable once after it."
    return "Move this op out of the loop: read its inputs before, or hand it the results after."
