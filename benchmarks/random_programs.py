"""Writes a random TensorFlow program for each seed. Some race, and some only look as if they did.

Every value is a float scalar, so that any statement can take any earlier value. Queues have no
bound and iterators are long, so that a program can be called again and again.
`python benchmarks/random_programs.py SEED` prints one.
"""

import random
import sys
from typing import NamedTuple

FLAVOURS = ("session_v1", "session_v2", "function")
FEATURES = (
    *("variable", "stream", "array", "queue", "table", "iterator", "dataset", "python"),
    *("cond", "loop", "call", "gradient"),
)
_DEEPEST = 7  # levels of indentation; calls and datasets could otherwise nest without end
_HELPERS = """
def slow(x):
    square = tf.fill([90, 90], x / 1000)
    return x + 0 * tf.reduce_max(tf.matmul(square, square))

def nap(x):
    time.sleep(os.urandom(1)[0] / 200_000)
    return x

def count(x):
    calls.append(x)
    return np.float32(len(calls))

def python(function, x, stateful):
    return tf.reshape(tf.numpy_function(function, [x], tf.float32, stateful=stateful), [])

calls = []
"""


class Generated(NamedTuple):
    source: str
    flavour: str
    features: list[str]


def generate(seed: int) -> Generated:
    return _Writer(seed).program()


class _Writer:
    def __init__(self, seed: int) -> None:
        self.draw = random.Random(seed)
        self.flavour = FLAVOURS[seed % len(FLAVOURS)]
        self.features = self.draw.sample(FEATURES, self.draw.randint(1, 4))
        self.in_function = self.flavour == "function"
        self.careful = self.draw.choice([0.0, 0.5, 1.0])  # how often it orders its own statements
        self.state: dict[str, str] = {}  # what is made before the call, by name
        self.lines: list[str] = []
        self.depth, self.names = 1, 0

    def program(self) -> Generated:
        start = self.let("tf.constant(1.5)")
        if "queue" in self.features:
            self.state["queue"] = "tf.queue.FIFOQueue(-1, tf.float32, shapes=[])"
            filled = self.let("queue.enqueue_many([tf.range(999.0)])")
            start = self.let(f"tf.identity({start})", after=[filled])
        if "array" in self.features:
            self.line("rows = tf.TensorArray(tf.float32, 2, clear_after_read=False)")
            self.line(f"rows = rows.unstack([{start}, {start} * 2])")
        taped = "gradient" in self.features
        if taped:
            self.line("with tf.GradientTape() as tape:" if self.in_function else "if True:")
            self.depth += 1
            self.line(f"tape.watch({start})" if self.in_function else "pass")
        result = self.block([start, self.loop([start], 0)], 1, self.draw.randint(0, 2))
        if taped:
            self.depth -= 1
            slope = "tape.gradient({}, [{}]" if self.in_function else "tf.gradients({}, [{}]"
            slope = slope.format(result, start) + ", unconnected_gradients='zero')[0]"
            result = f"{result}, {self.let(slope)}"
        head = ["import os, time", "import numpy as np", "import tensorflow as tf"]
        if not self.in_function:
            head.append("tf.compat.v1.disable_eager_execution()")
            switch = "disable" if self.flavour == "session_v1" else "enable"
            head.append(f"tf.compat.v1.{switch}_control_flow_v2()")
        made = [f"{name} = {text}" for name, text in self.state.items()]
        main = ["@tf.function"] * self.in_function + ["def main():", *self.lines]
        source = "\n".join([*head, _HELPERS, *made, "", *main, f"    return {result}", ""])
        return Generated(source, self.flavour, self.features)

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def let(self, expression: str, after: list[str] | None = None) -> str:
        if after:
            self.line(f"with tf.control_dependencies([{', '.join(after)}]):")
        name = self.name("x")
        self.line("    " * bool(after) + f"{name} = {expression}")
        return name

    def function(self, arguments: str, write_body) -> str:
        """Defines a Python function whose body returns what `write_body` gives."""
        name = self.name("f")
        self.line(f"def {name}({arguments}):")
        self.depth += 1
        self.line(f"return {write_body()}")
        self.depth -= 1
        return name

    def block(self, values: list[str], level: int, length: int) -> str:
        """Writes statements, and gives a value that needs them all."""
        values = list(values)
        made = values[-1:]
        for _ in range(length):
            after = made[-1:] if self.draw.random() < self.careful else None
            made.append(self.statement(values, level, after))
            values.append(made[-1])
        terms = (f"{name} * {1 + 0.37 * n:.2f}" for n, name in enumerate(made))
        return self.let(f"tf.sin({' + '.join(terms)})")

    def statement(self, values: list[str], level: int, after: list[str] | None) -> str:
        kind, x = self.draw.choice([*self.features, "pure"]), self.draw.choice(values)
        if kind in ("cond", "loop", "call", "dataset") and level < 2 and self.depth < _DEEPEST:
            return getattr(self, kind)([*values, x], level + 1)
        delays = ["{}", "slow({})", "python(nap, {}, False)"]
        delay = self.draw.choice(delays[:2] if "gradient" in self.features else delays)
        x = self.let(delay.format(x))
        options = self.expressions(kind, x)
        expression = self.draw.choice(options)
        if expression.startswith("!"):  # it gives no value
            return self.let(f"tf.identity({x})", [self.let(expression[1:], [x, *(after or ())])])
        return self.let(expression, [x, *(after or ())])

    def expressions(self, kind: str, x: str) -> list[str]:
        if kind == "variable":
            name = self.draw.choice("uv")
            ref = self.flavour == "session_v1" and self.draw.random() < 0.4
            self.state.setdefault(name, f"tf.compat.v1.Variable([1., 2.], use_resource={not ref})")
            return [
                f"{name}.read_value()[0]",
                f"tf.reduce_sum({name} * {x})",
                f"tf.reduce_sum(tf.concat([tf.identity({name})], 0), [])[1]",
                f"!{name}.assign([{x}, {x} + 1])",
                f"!{name}.assign_add([{x}, 1.0])",
                f"!tf.compat.v1.scatter_update({name}, 0, {x})",
            ]
        if kind == "stream":
            if self.draw.random() < 0.25:
                self.state["dice"] = "tf.random.Generator.from_seed(3)"
                return ["dice.normal([])"]
            return [
                "tf.random.uniform([], seed=7)",
                f"tf.reduce_sum(tf.nn.dropout(tf.range(8.0) + {x}, 0.5, seed=3))",
                "tf.random.shuffle(tf.range(9.0), seed=5)[0]",
                "tf.random.stateless_normal([], [1, 2])",
            ]
        if kind == "array":
            fresh = "tf.TensorArray(tf.float32, 0, dynamic_size=True)"
            stale = f"(lambda a: a.write(0, slow({x})).read(0) + tf.cast(a.size(), tf.float32))"
            return [f"rows.read(0) * {x}", f"{fresh}.write(0, {x}).read(0)", f"{stale}({fresh})"]
        if kind == "queue":
            return ["queue.dequeue()", f"!queue.enqueue({x})", "tf.cast(queue.size(), tf.float32)"]
        if kind == "table":
            self.state["table"] = (
                "tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, 0.)"
            )
            return ["tf.reshape(table.lookup(0), [])", f"!table.insert(0, {x})"]
        if kind == "iterator":
            opened = "iter" if self.in_function else "tf.compat.v1.data.make_one_shot_iterator"
            self.state.setdefault("items", f"{opened}({self.source(99_999, stateless=True)})")
            return ["items.get_next()"]
        if kind == "python":
            return [f"python(count, {x}, True)", f"python(count, {x}, False)"]
        return [f"{x} * 0.5 + 1", f"tf.tanh({x})"]

    def source(self, length: int, stateless: bool = False) -> str:
        maps = ["slow", "slow", "lambda x: python(nap, x, False)"]
        if not stateless:
            maps.append("lambda x: slow(x) + tf.random.uniform([], seed=2)")
        if "variable" in self.features and not stateless:
            self.state.setdefault("u", "tf.compat.v1.Variable([1., 2.], use_resource=True)")
            maps.append("lambda x: slow(x) + u[0]")
        how = self.draw.choice(["", "", ", 4", ", 4, deterministic=False"])
        ending = self.draw.choice(["", ".prefetch(3)", ".shuffle(4, seed=1)", ".cache()"])
        start = f"tf.data.Dataset.range({length}, output_type=tf.float32)"
        return f"{start}.map({self.draw.choice(maps)}{how}){ending}"

    def loop(self, values: list[str], level: int) -> str:
        i, total, trips = self.name("i"), self.name("total"), self.draw.randint(2, 5 - level)
        window = f"parallel_iterations={self.draw.choice([1, 3, 10, 10])}"

        def body(*own: str) -> str:
            return self.block([*values, *own], level, self.draw.randint(1, 3))

        if self.draw.random() < 0.4:
            each = self.function(i, lambda: body(i))
            items = f"tf.range({trips}.0) + {values[-1]}"
            return self.let(f"tf.reduce_sum(tf.map_fn({each}, {items}, {window}) * ({items}))")

        def step() -> str:
            value = body(*self.draw.choice([[i], [i], [total, i]]))
            waits = [value] if self.draw.random() < self.careful else None
            return f"{self.let(f'{i} + 1', waits)}, {total} / 2 + {value}"

        each = self.function(f"{i}, {total}", step)
        start = f"[0 * {values[-1]}, {values[-1]}]"
        return self.let(f"tf.while_loop(lambda i, _: i < {trips}, {each}, {start}, {window})[1]")

    def cond(self, values: list[str], level: int) -> str:
        sides = [self.function("", lambda: self.block(values, level, 1)) for _ in range(2)]
        return self.let(f"tf.cond(tf.sin(9 * {values[-1]}) > 0, {', '.join(sides)})")

    def call(self, values: list[str], level: int) -> str:
        x = self.name("x")
        inner = self.function(x, lambda: self.block([x], level - 1, 2))
        return self.let(f"tf.function({inner})({values[-1]})")

    def dataset(self, values: list[str], level: int) -> str:
        data, item, total = self.source(4), self.name("item"), self.name("total")
        if self.in_function and self.draw.random() < 0.5:
            self.state[name := self.name("data")] = data
            data = name

        def step() -> str:
            return f"{total} / 2 + {self.block([total, item], level - 1, self.draw.randint(1, 2))}"

        if not self.in_function or self.draw.random() < 0.3:
            return self.let(
                f"{data}.reduce({values[-1]}, {self.function(f'{total}, {item}', step)})"
            )
        self.line(f"{total} = {values[-1]}")
        self.line(f"for {item} in {data}:")
        self.depth += 1
        self.line(f"{total} = {step()}")
        self.depth -= 1
        return total


if __name__ == "__main__":
    print(generate(int(sys.argv[1])).source)
