"""Ops whose result can depend on the order inside them, and their steady neighbours."""

import tensorflow as tf

IDS = tf.constant([n % 7 for n in range(1024)])
ROWS = tf.random.stateless_normal([1024, 4], [1, 2])
TABLE = tf.Variable(tf.ones([7, 4]))
COUNTS = tf.Variable(tf.zeros([7, 4], tf.int32))


def shared_terms(rows=ROWS):
    a, b, c = tf.sin(rows), tf.cos(rows), tf.exp(rows)
    return tf.add_n([a, b, c]), a * b * c  # gap


def shared_terms_by_plus(rows=ROWS):
    a, b, c = tf.sin(rows), tf.cos(rows), tf.exp(rows)
    return a + b + c, a * b * c  # gap


def shared_terms_in_a_dataset():
    pages = tf.data.Dataset.from_tensor_slices(ROWS).batch(512).map(shared_terms_by_plus)
    return pages.reduce(0.0, lambda most, page: tf.maximum(most, tf.reduce_max(page[0])))


def second_term_of_its_own(rows=ROWS):
    a, b, c = tf.cos(rows), tf.exp(rows), tf.sin(rows)
    return tf.add_n([a, b, c]), a * c


def argument_sorted_first(Arg=ROWS):
    b, c = tf.cos(Arg), tf.exp(Arg)
    return tf.add_n([Arg, b, c]), b * b  # gap


def shared_whole_terms(ids=IDS):
    a, b, c = ids * 3, ids // 2, tf.square(ids)
    return tf.add_n([a, b, c]), a * b * c


def scatters(count=1024):
    TABLE.scatter_add(tf.IndexedSlices(ROWS[:count], IDS[:count]))  # gap
    return TABLE.read_value()


def scatters_in_a_loop(count=1024):
    for _ in tf.range(3):
        scatters(count)
    return TABLE.read_value()


def scatters_a_given_number(count=tf.constant(5)):  # noqa: B008
    return scatters(count)


def scatters_distinct_rows():
    ids, places = tf.unique(IDS)
    TABLE.scatter_add(tf.IndexedSlices(tf.math.unsorted_segment_sum(ROWS, places, 7), ids))
    return TABLE.read_value()


def scatters_whole_numbers():
    COUNTS.scatter_add(tf.IndexedSlices(tf.cast(ROWS, tf.int32), IDS))
    return COUNTS.read_value()


def weighs_bins():
    return tf.math.bincount(IDS, ROWS[:, 0])  # gap


def counts_bins():
    return tf.math.bincount(IDS)


def stitches():
    halves = {"indices": tf.split(IDS, 2), "data": tf.split(IDS, 2)}
    return tf.raw_ops.ParallelDynamicStitch(**halves)  # gap


def takes_the_first(rows=ROWS):
    return tf.raw_ops.Merge(inputs=[tf.sin(rows), tf.cos(rows)]).output  # gap


def settled_branches():
    """The optimiser works out the inner condition only after it has made the branch's Merge."""
    boxes = tf.reshape(tf.range(32.0), [1, 8, 4])
    return tf.image.non_max_suppression_padded(boxes, boxes[..., 0], 3, pad_to_max_output_size=True)


def takes_the_first_behind_a_constant(rows=ROWS):
    _, taken = tf.raw_ops.Switch(data=tf.sin(rows), pred=True)
    return tf.raw_ops.Merge(inputs=[taken, tf.cos(rows)]).output  # gap


def branches(rows=ROWS):
    total = 0.0
    for n in tf.range(4):
        if rows[n, 0] > 0:
            total = tf.switch_case(n, [lambda: rows[0, 0], lambda: 1.0, lambda: rows[1, 1]])
        elif n > 1:
            for _ in tf.range(n):
                total *= 2.0
    return total


def old_branches_with_gradients():
    tf.compat.v1.disable_control_flow_v2()
    x = tf.compat.v1.get_variable("x", initializer=2.0)

    def step(n, y):
        def inner():
            return tf.cond(n > 1, lambda: y * y, lambda: tf.constant(3.0))

        return n + 1, tf.cond(y > 1, inner, lambda: tf.cond(tf.constant(True), lambda: y, inner))

    return tf.gradients(tf.while_loop(lambda n, _: n < 3, step, [0, x * 1.5])[1], x)


@tf.function(jit_compile=True)
def compiled_noise():
    return tf.random.uniform([2], seed=1)  # gap


def calls_compiled_noise():
    return compiled_noise() * 2


GENERATOR = tf.random.Generator.from_seed(1)


@tf.function(jit_compile=True)
def compiled_and_steady():
    return GENERATOR.normal([2]), scatters(), shared_terms()


def terms_of_one_another(rows=ROWS):
    a = tf.cos(rows)
    b = tf.exp(a)
    c = tf.sin(b)
    return tf.add_n([a, b, c]) * c
