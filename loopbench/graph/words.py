"""Says what keeps loopbench from seeing into a graph. Each text is a clause."""

from typing import TYPE_CHECKING

from loopbench.graph.effects import order_inside
from loopbench.protocol.loop_graph import Node, Opaque

if TYPE_CHECKING:
    from loopbench.graph.touches import Unvouched

TOO_LONG = "the call runs too many ops outside any graph loop that loopbench can shorten"
UNREAD_XLA = "the release that stored this run did not read the ops that XLA compiles"
_OPAQUE = {
    "devices": "the graph runs on more than one device",
    "unplaced_loop": "the loop {} cannot be traced back to the program",
    "while_op": "{} runs as one While op, whose iterations are not in the graph",
}
_GAPS = {
    "unknown_op": "loopbench does not know every side effect of {}",
    "unseen_function": "loopbench cannot look inside the function or dataset of {}",
    "hidden_race": "{} is in a function that TensorFlow runs as one op, where its order can "
    "neither be proved nor forced",
    "sloppy_dataset": "{} lets a dataset's elements overtake one another on tf.data's own threads",
    "dataset_threads": "tf.data runs {} on its own threads, whose order loopbench cannot control",
    "first_ready": "{} can have two live inputs, and hands on whichever is ready first",
    "xla_random": "XLA compiles {}, and ignores TensorFlow's seed",
}
_ORDERS = {
    "threads": "{} may update one place from several threads, in no fixed order",
    "buffers": "{} starts its sum from whichever input no other op still needs",
}


def opaque(reason: Opaque) -> str:
    return _OPAQUE[reason.kind].format(reason.name)


def unvouched(op: "Unvouched") -> str:
    if op.gap != "op_order":
        return _GAPS[op.gap].format(op.place)
    order = _ORDERS[order_inside(op.op) or "threads"].format(op.place)
    return f"{order}, which can change the rounding" if op.rounding_only else order


def out_of_sight(node: Node, what: str) -> str:
    fix = (
        "take the tf.function off what it calls"
        if node.op.endswith("Call")
        else "give loopbench the function that holds them, as file.py:function"
    )
    return (
        f"TensorFlow runs {node.place} as one op, which hides the {what} in it; to see them, {fix}"
    )
