"""TF1-style graphs whose state is no plain variable."""

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
tf.disable_control_flow_v2()


def size_of_an_old_array():
    before = tf.TensorArray(tf.int32, 1, dynamic_size=True)
    after = before.write(3, tf.Variable(7))  # race
    size = before.size()  # race
    return size, after.read(3)


def gradient_of_a_shared_row():
    row = tf.Variable([1.0])
    rows = tf.TensorArray(tf.float32, 1, clear_after_read=False).unstack(row)
    scaled = tf.map_fn(lambda k: k * rows.read(0), tf.constant([1e8, 3.0, -1e8, 5.0]))
    return tf.gradients(scaled, row)[0]


def rows_of_their_own():
    row = tf.Variable([1.0, 2.0, 3.0])
    return tf.gradients(tf.map_fn(tf.square, row), row)[0]


def two_handles_of_one_name():
    first, second = (
        tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name="level") for _ in range(2)
    )
    low = tf.raw_ops.AssignVariableOp(resource=first, value=1)  # race
    high = tf.raw_ops.AssignVariableOp(resource=second, value=9)  # race
    with tf.control_dependencies([low, high]):
        return tf.raw_ops.ReadVariableOp(resource=first, dtype=tf.int32)


def read_in_a_call_that_is_kept():
    level = tf.Variable(3, use_resource=True)
    scaled = tf.function(lambda k: k * level, experimental_attributes={"_noinline": True})
    return scaled(tf.constant(2)), level.assign(5, read_value=False)


def waits_for_two_gradients():
    pot = tf.ConditionalAccumulator(tf.float32, shape=[])

    def add(k):
        with tf.control_dependencies([pot.apply_grad(tf.Print(1.0, [k], "add:"), 99)]):
            return k + 1

    added = tf.while_loop(lambda k: k < 2, add, [0])
    return added, tf.Print(pot.take_grad(2), [0], "mean:")


def waits_for_a_new_style_print():
    def step(k):
        with tf.control_dependencies([tf.print("k:", k)]):
            return k + 2

    return tf.while_loop(lambda k: k < 6, step, [0])


def reads_in_a_loop_and_beside_it(old=False):
    (tf.disable_control_flow_v2 if old else tf.enable_control_flow_v2)()
    numbers = tf.data.make_one_shot_iterator(tf.data.Dataset.range(1000))
    inside = tf.map_fn(lambda n: n + numbers.get_next(), tf.range(3, dtype=tf.int64))
    return inside, numbers.get_next()


def reads_in_a_branch_of_a_loop(old=False):
    (tf.disable_control_flow_v2 if old else tf.enable_control_flow_v2)()
    numbers = tf.data.make_one_shot_iterator(tf.data.Dataset.range(1000))

    def one(n):
        return tf.cond(n > 0, numbers.get_next, lambda: n)

    return tf.map_fn(one, tf.range(4, dtype=tf.int64), parallel_iterations=4)
