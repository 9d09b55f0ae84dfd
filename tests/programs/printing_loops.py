"""Loops whose prints `replay` puts in order."""

import tensorflow as tf

v1 = tf.compat.v1


def two_lanes(v2=True):
    (v1.enable_control_flow_v2 if v2 else v1.disable_control_flow_v2)()

    def body(i, x):
        return v1.Print(i + 1, [i], "i:"), v1.Print(x + 10, [x], "x:")

    return tf.while_loop(lambda i, _: i < 3, body, [0, 0], parallel_iterations=2)[::-1]


def nested_branches(v2=True):
    (v1.enable_control_flow_v2 if v2 else v1.disable_control_flow_v2)()

    def outer(i, total):
        def inner(j, part):
            cell = tf.cond(
                tf.equal((i + j) % 2, 0), lambda: v1.Print(j, [i, j], "even:"), lambda: j * 5
            )
            return j + 1, part + cell

        part = tf.cond(
            tf.not_equal(i, 1),
            lambda: tf.while_loop(lambda j, _: j < i + 1, inner, [0, 0])[1],
            lambda: v1.Print(i, [i], "skip:"),
        )
        return i + 1, total + part

    return v1.Print(tf.while_loop(lambda i, _: i < 4, outer, [0, 0])[1], [], "end:")


def look_alikes():
    """Every record has the same text, so only a trace can tell the iterations apart."""
    return tf.map_fn(lambda item: v1.Print(item, [item * 0], "same:"), tf.range(3))


def silent():
    return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, x * 2.0), [0, 1.0])[1]


def wide():
    return tf.map_fn(lambda item: v1.Print(item, [item], "item:"), tf.range(12))
