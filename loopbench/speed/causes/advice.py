"""What to change, for each cause. tests/speed applies each piece to a program."""

from loopbench.graph.effects import effect_of
from loopbench.protocol.loop_graph import Node

CARRIED = (
    "Compute what does not need the last iteration's value in a line of its own, or in a "
    "tf.map_fn before the loop, and carry only the cheap step that combines the results."
)
CARRIED_IN_LIBRARY = (
    "The recurrence is the library's, and no setting overlaps it. Give each step more to do "
    "instead: pass independent sequences as one batch."
)
CARRIED_FOR_LIBRARY = (
    f"{CARRIED} If the library needs it so, as a sampler or a solver does, pass independent "
    "chains or problems as one batch."
)
CARRIED_BY_CONDITION = (
    "If the trip count can be known or bounded beforehand, loop to that bound and pick the "
    "result afterwards, so that the condition needs only the counter."
)
FEEDS_BACK = (
    "The slow work reads the variable that this line writes, so the wait is needed for a correct "
    "result. Move whatever does not need the variable to a line of its own, which can overlap."
)
SATURATED = (
    "There is nothing to gain on this machine. Keep the setting low, which saves memory; only "
    "less work or more cores will make the loop faster."
)
PYTHON_LOCK = (
    "Do the work in code that releases the lock: TensorFlow ops, or library calls on large "
    "arrays or buffers. More threads only add hand-overs of the lock."
)
TOO_CHEAP = (
    "Vectorise: apply the ops to the whole tensor at once, or use tf.vectorized_map. Where each "
    "step needs the last, tf.function(jit_compile=True) takes the loop's overhead away."
)
INPUT_WAIT = (
    "Make the source quicker, since no setting of the loop can. For a dataset, pass "
    "num_parallel_calls=N to its slow map and end it with .prefetch(N); for a queue, add threads "
    "that fill it."
)
CEILING = "That is the most it could give, with no slow work left on the chain."
LOCK_BEHIND = "That is little, because the callback holds the interpreter lock. " + PYTHON_LOCK
CORES_BEHIND = "That is little, because one iteration already fills the cores."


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
