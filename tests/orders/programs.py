"""Small loops for the order model. `flow` picks v1 or v2 control flow."""

import tensorflow as tf

v1 = tf.compat.v1


def use(flow):
    (v1.enable_control_flow_v2 if flow == "v2" else v1.disable_control_flow_v2)()


def shown(label, value, *data):
    return v1.Print(value, list(data), f"{label}:")


def two_chains(flow="v2", n=5):
    use(flow)

    def body(i, x):
        return shown("k", i + 1, i), shown("sum", x + 3, x)

    return tf.while_loop(lambda i, x: i < n, body, [0, 0], parallel_iterations=3)


def branch_on_counter(flow="v2", n=10):
    use(flow)

    def body(i, x):
        i = shown("k", i + 1, i)
        return i, tf.cond(i % 3 > 0, lambda: shown("x", x, x), lambda: shown("x", x + 1, x))

    return tf.while_loop(lambda i, x: i < n, body, [0, 0])


def independent(flow="v2", n=8, text="counter"):
    use(flow)

    def body(i, out):
        noise = tf.random.uniform([], seed=1)
        data = {"counter": [i], "same": [i * 0], "noise": [noise], "both": [i, noise]}[text]
        return i + 1, out.write(i, shown("x", i * i, *data))

    start = [0, tf.TensorArray(tf.int32, size=n, element_shape=[])]
    return tf.while_loop(lambda i, out: i < n, body, start)[1].stack()


def nested(flow="v2"):
    """The inner loop runs 0, 1 and 2 times."""
    use(flow)

    def outer(i, total):
        def inner(j, y):
            return shown("j", j + 1, i * 10 + j), shown("y", y + j, i * 10 + j)

        y = tf.while_loop(lambda j, y: j < i, inner, [0, 0])[1]
        return shown("i", i + 1, i), shown("total", total + y, i)

    return tf.while_loop(lambda i, total: i < 3, outer, [0, 0])


def branches(flow="v2"):
    """A case, a loop in one of its branches, and a cond that only passes values on."""
    use(flow)

    def body(i, x, y):
        def loop():
            return tf.while_loop(lambda j: j < 2, lambda j: [shown("j", j + 1, i * 10 + j)], [0])[0]

        cases = [lambda: shown("a", x + 1, i), loop, lambda: shown("b", y, i)]
        picked = tf.switch_case(i % 3, cases)
        y = shown("y", tf.cond(i > 2, lambda: x, lambda: y) + 1, i)
        return shown("i", i + 1, i), picked, y

    return tf.while_loop(lambda i, x, y: i < 5, body, [0, 0, 0])


def gradient(flow="v2"):
    use(flow)

    @tf.custom_gradient
    def watched(x):
        return shown("forward", x, x), lambda slope: shown("backward", slope, slope)

    start = tf.constant(1.0)
    end = tf.while_loop(
        lambda i, x: i < 4, lambda i, x: (shown("i", i + 1, i), tf.sin(watched(x))), [0, start]
    )[1]
    return tf.gradients(end, start)[0]


def repeated_label(flow="v2"):
    """One label twice in an iteration, in a second loop, and outside both."""
    use(flow)

    def body(i):
        return [shown("my x", shown("my x", i + 1, i), i + 100)]

    middle = tf.while_loop(lambda i: i < 3, body, [shown("begin", 0, 0)])[0]
    return tf.while_loop(lambda i: i < 5, lambda i: [shown("my x", i + 1, i)], [middle])


@tf.function
def in_function():
    total = 0
    for i in tf.range(3):
        tf.print("i:", i)
        if i % 2 == 0:
            tf.print("even:", i)
        for j in tf.range(2):
            tf.print("j:", i, j)
            total += j
    return total


@tf.function
def silent():
    def row(i):
        with tf.name_scope("work"):
            return tf.square(i, name="square")

    return tf.map_fn(row, tf.range(8), parallel_iterations=2)


def racing_branch():
    """The predicate reads what an earlier iteration may not have written yet."""
    use("v1")
    count = tf.Variable(0)

    def body(i, x):
        seen = count.read_value()
        x = tf.cond(seen > 1, lambda: shown("big", x, i), lambda: shown("small", x + 1, i))
        return i + 1, x + count.assign(seen + 1)

    return tf.while_loop(lambda i, x: i < 4, body, [0, 0])


def random_branch(around="prints"):
    def body(i, x, y):
        y = shown("y", y + 1, i)
        sides = {
            "prints": (lambda: shown("heads", x, i), lambda: shown("tails", x, i)),
            "one chain": (lambda: x + 2, lambda: x * 3),
            "either chain": (lambda: x + 2, lambda: y * 3),
        }
        return i + 1, shown("x", tf.cond(tf.random.uniform([]) < 0.5, *sides[around]), i), y

    return tf.while_loop(lambda i, x, y: i < 4, body, [0, 0, 0])


def random_length():
    def body(i):
        return [shown("i", i + 1, i)]

    return tf.while_loop(lambda i: tf.random.uniform([]) < 0.5, body, [0], maximum_iterations=9)


def locked():
    section = tf.CriticalSection()

    def body(i, x):
        return i + 1, x + section.execute(lambda: shown("b", shown("a", i, i), i))

    return tf.while_loop(lambda i, x: i < 3, body, [0, 0])


@tf.function(jit_compile=True)
def compiled():
    return tf.while_loop(lambda i: i < 3, lambda i: [i + 1], [0])


def no_loop():
    return tf.constant(1) + 1


kept_whole = tf.function(in_function.python_function, experimental_attributes={"_noinline": True})


def loop_in_call():
    return kept_whole()


def print_in_call():
    step = tf.function(lambda i: shown("inner", i + 1, i))
    return tf.while_loop(lambda i: i < 3, lambda i: [shown("i", step(i), i)], [0])


def in_blocks(made="outside", n=4, backwards=False):
    """No loop. Each print is meant to wait for the one before, and all have one label."""
    numbers = range(n)
    early = {k: shown("part", tf.constant(k), k) for k in numbers if made == "outside"}
    last = []
    for k in reversed(numbers) if backwards else numbers:
        with tf.control_dependencies(last):
            last = [tf.identity(early[k]) if early else shown("part", tf.constant(k), k)]
    return last


def unlinked(grouped=False):
    if grouped:
        return tf.group(tf.print("a"), tf.print("b"), tf.print("c"))
    return [shown(label, tf.constant(n), n) for n, label in enumerate("abc")]


def mended_loop(flow="v2", fixes=0):
    """Each of three fixes adds one of the dependencies that it lacks."""
    use(flow)

    def after(fix, *ops):
        return tf.control_dependencies(ops if fixes >= fix else [])

    def body(i, x):
        i = shown("i", i, i)
        with after(1, i):
            x = shown("x", x, x)
        with tf.control_dependencies([i]):
            x = tf.identity(x)
        with after(2, x):
            return i + 1, x * 2

    results = tf.while_loop(lambda i, x: i < 3, body, [0, 1])
    with after(3, *results):
        return results, shown("end", tf.constant(7), 7)


def sum_in_block():
    first, second = shown("a", tf.constant(1), 1), shown("b", tf.constant(2), 2)
    with tf.control_dependencies([first]):
        return second + 1
