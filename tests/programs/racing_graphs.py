"""TF1-style graphs for `check`. A line that it must blame ends with `# race`."""

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow import lookup

tf.disable_eager_execution()
arrivals = []


def variable(value, ref=False):
    return tf.Variable(value, use_resource=not ref)


def repeat(step, n=6, v2=False):
    """Runs `step(i)` in a loop whose counter does not wait for it. Gives the loop's end."""
    (tf.enable_control_flow_v2 if v2 else tf.disable_control_flow_v2)()

    def body(i, done):
        with tf.control_dependencies([step(i)]):
            done += 1
        return i + 1, done

    return tf.while_loop(lambda i, _: i < n, body, [0, 0], parallel_iterations=4)[1]


def read_after(end, *variables):
    with tf.control_dependencies([end]):
        return [one.read_value() for one in variables]


def lost_update(v2=False):
    total, steps = variable(0), variable(0)

    def step(i):
        before = total.read_value()  # race
        stored = total.assign(before + i + 1, read_value=False)  # race
        return tf.group(stored, steps.assign_add(1, read_value=False))

    return read_after(repeat(step, v2=v2), total, steps)


def aliased_read():
    """A ref variable is read by whichever op uses it, when that op runs."""
    stock = variable(100, ref=True)

    def step(i):
        left = stock * 2 - i  # race
        checked = tf.py_func(np.copy, [left], tf.int32, stateful=False)
        return tf.assign(stock, tf.reshape(checked, [])).op  # race

    return read_after(repeat(step), stock)


def chained_update(ref=False):
    tf.disable_control_flow_v2()
    total = variable(0, ref)

    def body(i):
        with tf.control_dependencies([i]):
            stored = total.assign(total.read_value() * 2 + i)
        with tf.control_dependencies([stored]):
            return i + 1

    return read_after(tf.while_loop(lambda i: i < 6, body, [0]), total)


def integer_sum(ref=False):
    total = variable(0, ref)
    return read_after(repeat(lambda i: tf.assign_add(total, i, use_locking=True).op), total)


def float_sum():
    total = variable(0.0)
    terms = tf.constant([1e8, 1.0, -1e8, 0.3, 0.7, 1e-3])
    end = repeat(lambda i: total.assign_add(terms[i], read_value=False))  # race
    return read_after(end, total)


def last_writer(n=6):
    latest = variable(-1)
    return read_after(repeat(lambda i: latest.assign(i, read_value=False), n), latest)  # race


def nested_last_writer():
    latest = variable(-1)

    def row(i):
        return repeat(lambda j: latest.assign(10 * i + j, read_value=False), 2)  # race

    return read_after(repeat(row, 3), latest)


def unread_variable():
    latest = variable(-1, ref=True)
    return repeat(lambda i: tf.assign(latest, i))  # race


def same_writes():
    flag = variable(0)
    return read_after(repeat(lambda i: flag.assign(1, read_value=False)), flag)


def overdraft():
    balance = variable(25)

    def step(i):
        def withdraw():
            with tf.control_dependencies([balance.assign_sub(10, read_value=False)]):  # race
                return tf.constant(1)

        enough = balance.read_value() >= 10  # race
        return tf.cond(enough, withdraw, lambda: tf.constant(0))

    return read_after(repeat(step), balance)


def two_races():
    latest, total = variable(-1), variable(0)

    def step(i):
        noted = latest.assign(i, read_value=False)  # race
        added = total.assign(total.read_value() + 1, read_value=False)  # race
        return tf.group(noted, added)

    return read_after(repeat(step), latest, total)


def within_an_iteration():
    level = variable(0)

    def body(i, total):
        with tf.control_dependencies([i]):
            seen = level.read_value()  # race
            raised = level.assign_add(1, read_value=False)  # race
        with tf.control_dependencies([seen, raised]):
            return i + 1, total + seen

    return tf.while_loop(lambda i, _: i < 3, body, [0, 0], parallel_iterations=1)[1]


def outside_loops():
    level = variable(1)
    doubled = level.read_value() * 2  # race
    return doubled, level.assign(5, read_value=False)  # race


def hidden_by_slow_work():
    """The write trails a long chain of ops, so a free call all but never reads after it."""
    level = variable(0.0)
    slow = tf.random.stateless_normal([200, 200], [1, 2]) + variable(0.0)
    for _ in range(6):
        slow = tf.tanh(tf.matmul(slow, slow))
    stored = level.assign(1 + tf.reduce_max(tf.abs(slow)), read_value=False)  # race
    seen = level.read_value()  # race
    with tf.control_dependencies([stored]):
        return seen > 0


def generator_draws():
    generator = tf.random.experimental.Generator.from_seed(3)

    def one(_):
        return generator.normal([])  # race

    return tf.map_fn(one, tf.zeros([5]), parallel_iterations=4)


def queue_rows():
    queue = tf.FIFOQueue(10, tf.int32, shapes=[])
    with tf.control_dependencies([queue.enqueue_many([[5, 6, 7, 8]])]):
        items = tf.identity(tf.range(4))

    def one(item):
        with tf.control_dependencies([item]):
            return queue.dequeue() * item  # race

    return tf.map_fn(one, items, parallel_iterations=4)


def ticket(_):
    arrivals.append(None)
    return np.int32(len(arrivals))


def python_counter():
    def one(item):
        return tf.reshape(tf.py_func(ticket, [item], tf.int32), [])  # race

    return tf.map_fn(one, tf.range(5), parallel_iterations=4)


def failed_assertion():
    latest = variable(-1)

    def step(i):
        with tf.control_dependencies([tf.Assert(latest.read_value() <= i, [i])]):  # race
            return latest.assign(i, read_value=False)  # race

    return repeat(step) * 0


def spin():
    """The race decides how many iterations there are."""
    level = variable(0)

    def going(i, _):
        with tf.control_dependencies([i]):
            return tf.logical_and(level.read_value() < 3, i < 8)  # race

    def body(i, done):
        with tf.control_dependencies([level.assign(i + 1, read_value=False)]):  # race
            done += 1
        return i + 1, done

    return tf.while_loop(going, body, [0, 0], parallel_iterations=3)[1]


def prints_only():
    return repeat(lambda i: tf.Print(i, [i], "step:"))


def one_collision():
    """Only iterations 9 and 12 write the same element, and they are nearly a window apart."""
    slots = variable([0] * 20)

    def step(i):
        return tf.scatter_update(slots, tf.where(tf.equal(i, 12), 9, i), i).op  # race

    return read_after(repeat(step, 20), slots)


def tiny_lost_update():
    total = variable(1000.0)
    end = repeat(lambda _: total.assign(total.read_value() + 1e-3, read_value=False))  # race
    return read_after(end, total)


def locked_update():
    total, lock = variable(1), tf.CriticalSection()

    def step(i):
        return lock.execute(lambda: tf.identity(total.assign(total.read_value() * 2 + i)))  # race

    return read_after(repeat(step, 2), total)


def table_insert():
    table = lookup.experimental.MutableHashTable(tf.int32, tf.int32, -1)
    with tf.control_dependencies([repeat(lambda i: table.insert(0, i))]):  # race
        return table.lookup(0)
