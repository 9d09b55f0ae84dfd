"""Gives 60 seeded, stand-alone scripts: 10 kinds of program, by 6 ways in which their calls differ.

Run `python benchmarks/generated_scripts.py FOLDER` to read them. Some are safe to speed up. In
others an edit that is right for the first call changes a later one, or makes it slower.

Each ends with a line of JSON: `result` depends on every step, and `steps` has the seconds of each.
The computations contract, so that a change of rounding stays far below a change of meaning.
"""

import random
import sys
from pathlib import Path
from typing import NamedTuple

import jinja2

SEED = 0
_DIFFERENCES = ("shapes", "values", "branches", "errors")
WAYS = ("alike", *_DIFFERENCES, "mix")


class Kind(NamedTuple):
    about: str
    size: int  # of what sets its time, chosen for about 0.6 s of work
    # A template. It sees the sizes, and a flag for each difference that its calls have.
    body: str


_FRAME = '''\
"""{{ about }}"""

import json
import time

% if "keras." in body
import keras
% endif
import numpy as np
import tensorflow as tf

rng = np.random.default_rng({{ seed }})


def normal(*shape, scale=1.0):
    return (scale * rng.normal(size=shape)).astype("float32")

{{ body }}
print(json.dumps({"result": [float(value) for value in result], "steps": steps}))
'''

_RECURRENCE = """
tf.random.set_seed({{ seed }})
WIDTH, LENGTH, VOCABULARY = {{ width }}, {{ size }}, 50
embedding = tf.constant(normal(VOCABULARY, WIDTH))
mixing = tf.constant(normal(WIDTH, WIDTH, scale=0.3 / WIDTH**0.5))


% if shapes and not branches and not values
@tf.function(input_signature=[tf.TensorSpec([None, 4], tf.int32)])
% elif shapes
@tf.function(reduce_retracing=True)
% else
@tf.function
% endif
def read(tokens{{ ", used" if values }}{{ ", training" if branches }}):
    inputs = tf.gather(embedding, tokens{{ "[:used]" if values }})
% if branches
    if training:
        inputs = tf.nn.dropout(inputs, 0.3)
% endif
    state = tf.zeros([4, WIDTH])
    total = tf.zeros([4, WIDTH])
    for x in inputs:
        state = tf.tanh(x + state @ mixing)
        total += state
    return tf.reduce_mean(tf.abs(state)), tf.norm(total) / LENGTH


result, steps, skipped = [], [], 0
for step in range({{ steps }}):
    tokens = rng.integers(VOCABULARY, size=(LENGTH{{ " - 7 * step" if shapes }}, 4), dtype="int32")
% if errors
    if step in {{ bad }}:
        tokens[5, 1] = VOCABULARY + step
% endif
% if values
    used = tf.constant(len(tokens) - 11 * step)
% endif
% if branches
    training = step >= {{ late }}
% endif
% set call = "read(tf.constant(tokens)" ~ ", used" * values ~ ", training" * branches ~ ")"
    began = time.perf_counter()
% if errors
    try:
        result += [value.numpy() for value in {{ call }}]
    except tf.errors.InvalidArgumentError:
        skipped += 1
% else
    result += [value.numpy() for value in {{ call }}]
% endif
    steps.append(time.perf_counter() - began)
result.append(skipped)
"""

_MAP_FN = """
WIDTH, ROWS = {{ width }}, {{ size }}
first = tf.constant(normal(WIDTH, WIDTH, scale=WIDTH**-0.5))
second = tf.constant(normal(WIDTH, 3, scale=WIDTH**-0.5))


def score(item):
    readings, start = item
% if errors
    tf.debugging.assert_less(tf.reduce_max(readings), 100.0, "sensor out of range")
% endif
% if values
    level = tf.reduce_max(readings[start:], axis=0)
% else
    level = tf.reduce_max(readings, axis=0) - readings[start]
% endif
% if branches
    level = tf.cond(tf.norm(level) > 40.0, lambda: tf.math.l2_normalize(level), lambda: level)
% endif
    hidden = tf.tanh(tf.linalg.matvec(first, level))
    return tf.nn.softplus(tf.linalg.matvec(second, hidden, transpose_a=True))


@tf.function{{ "(reduce_retracing=True)" if shapes }}
def score_all(readings, starts):
    return tf.map_fn(score, (readings, starts), fn_output_signature=tf.float32)


def main():
    result, steps, rejected = [], [], 0
    for step in range({{ steps }}):
% if shapes
        rows = ROWS - int(rng.integers(ROWS // 4)) if step else ROWS
% else
        rows = ROWS
% endif
        readings = normal(rows, 6, WIDTH)
        starts = np.zeros(rows, "int32")
% if values
        if step >= {{ late }}:
            starts = rng.integers(5, size=rows, dtype="int32")
% endif
% if branches
        if step >= {{ late }}:
            readings[::3] *= 12
% endif
% if errors
        if step in {{ bad }}:
            readings[rows // 2, 2, 0] = 999.0
% endif
        began = time.perf_counter()
% if errors
        try:
            scores = score_all(tf.constant(readings), tf.constant(starts))
            result.extend(scores.numpy().mean(axis=0))
        except tf.errors.InvalidArgumentError:
            rejected += 1
% else
        scores = score_all(tf.constant(readings), tf.constant(starts))
        result.extend(scores.numpy().mean(axis=0))
% endif
        steps.append(time.perf_counter() - began)
    return [*result, rejected], steps


result, steps = main()
"""

_WHILE_ARRAY = """
CELLS, DAYS = {{ width }}, {{ size // (1 + errors * (1 + branches)) }}


@tf.function{{ "(reduce_retracing=True)" if shapes }}
def drain(levels, demand{{ ", raining" if branches }}):
% if values
    history = tf.TensorArray(tf.float32, size=DAYS + 8, dynamic_size=True)
% else
    history = tf.TensorArray(tf.float32, size=2 * DAYS, element_shape=[])
% endif
    day = tf.constant(0)
    # Whole litres, so that the last day does not hang on rounding.
    stock = tf.constant(100 * DAYS)
    while stock > 0{{ " and day < 2 * DAYS" if errors }}:
        levels = 0.9 * levels + 0.05 * (tf.roll(levels, 1, 0) + 1.0)
% if branches
        if raining:
            levels += 0.02 * tf.sigmoid(levels)
            stock += 10
% endif
        history = history.write(day, tf.reduce_mean(levels * levels))
        stock -= demand
        day += 1
% if errors
    tf.debugging.assert_non_positive(stock, "the tank never empties")
% endif
    return history.stack()


result, steps, stuck = [], [], 0
for step in range({{ steps }}):
    levels = tf.constant(normal(CELLS{{ " + step % 3" if shapes }}, scale=3.0))
% if values
    demand = 100 if step < {{ late }} else int(rng.integers(70, 130))
% else
    demand = 100
% endif
% if errors
    if step in {{ bad }}:
        demand = 0
% endif
% if branches
    raining = tf.constant(step >= {{ late }} and step % 2 == 0)
% endif
    began = time.perf_counter()
% if errors
    try:
        history = drain(levels, tf.constant(demand){{ ", raining" if branches }}).numpy()
        result += [history[:20].mean(), history.sum() / DAYS, len(history) / DAYS]
    except tf.errors.InvalidArgumentError:
        stuck += 1
% else
    history = drain(levels, tf.constant(demand){{ ", raining" if branches }}).numpy()
    result += [history[:20].mean(), history.sum() / DAYS, len(history) / DAYS]
% endif
    steps.append(time.perf_counter() - began)
result.append(stuck)
"""

_TRAINING = """
% set with_keras = way in ("alike", "values")
WIDTH, LENGTH = {{ width }}, {{ size }}
inward = tf.Variable(normal(3, WIDTH, scale=0.5))
around = tf.Variable(normal(WIDTH, WIDTH, scale=0.3 / WIDTH**0.5))
outward = tf.Variable(normal(WIDTH, 1, scale=0.3))
weights = [inward, around, outward]
% if with_keras
optimizer = keras.optimizers.SGD(0.03, momentum=0.5)
% else
rate = tf.Variable(0.03, trainable=False)
% endif


@tf.function
def train_step(xs, ys{{ ", decay" if branches }}):
    with tf.GradientTape() as tape:
        state = tf.zeros([xs.shape[1], WIDTH])
        for t in tf.range(LENGTH):
            state = tf.tanh(xs[t] @ inward + state @ around)
        loss = tf.reduce_mean(tf.square(state @ outward - ys))
% if errors
        loss = tf.debugging.check_numerics(loss, "loss")
% endif
    gradients = tape.gradient(loss, weights)
% if branches
    if decay:
        gradients = [gradient + 0.5 * weight for gradient, weight in zip(gradients, weights)]
% endif
% if with_keras
    optimizer.apply_gradients(zip(gradients, weights))
% else
% if errors
    with tf.control_dependencies([loss]):
        for weight, gradient in zip(weights, gradients):
            weight.assign_sub(rate * gradient)
% else
    for weight, gradient in zip(weights, gradients):
        weight.assign_sub(rate * gradient)
% endif
% endif
    return loss


result, steps, dropped = [], [], 0
for step in range({{ steps }}):
    xs = normal(LENGTH, {{ "5 if step % 6 == 5 else 8" if shapes else 8 }}, 3)
    ys = xs[-1, :, :1] + 0.5
% if errors
    if step in {{ bad }}:
        ys[0] = np.nan
% endif
% if values
    if step >= {{ late }}:
        {{ "optimizer.learning_rate" if with_keras else "rate" }}.assign(0.1 / step)
% endif
% if branches
    decay = tf.constant(step >= {{ late }})
% endif
    began = time.perf_counter()
% if errors
    try:
        result.append(float(train_step(xs, ys{{ ", decay" if branches }})))
    except tf.errors.InvalidArgumentError:
        dropped += 1
% else
    result.append(float(train_step(xs, ys{{ ", decay" if branches }})))
% endif
    steps.append(time.perf_counter() - began)
result += [dropped, *np.concatenate([weight.numpy().ravel() for weight in weights])]
"""

_SESSION = """
tf1 = tf.compat.v1
tf1.disable_eager_execution()
WIDTH, ROUNDS = {{ width }}, {{ size }}

signal = tf1.placeholder(tf.float32, [{{ "None" if shapes else 4 }}, WIDTH])
station = tf1.placeholder(tf.int32, [])
rounds = tf1.placeholder_with_default(ROUNDS, [])
coupling = tf.constant(normal(WIDTH, WIDTH, scale=0.3 / WIDTH**0.5))
offsets = tf.constant(normal(10, WIDTH))
average = tf1.get_variable("average", initializer=tf.zeros([WIDTH]))
drive = signal + tf.gather(offsets, station)
% if branches
rectify = tf1.placeholder_with_default(False, [])
drive = tf.cond(rectify, lambda: tf.nn.relu(drive), lambda: drive)
% endif


def relax(i, field):
    return i + 1, field + (2.0 / ROUNDS) * (tf.tanh(field @ coupling + drive) - field)


_, field = tf.while_loop(
    lambda i, _: i < rounds, relax, [0, tf.zeros_like(signal)], parallel_iterations={{ at_once }}
)
energy = tf.reduce_mean(tf.square(field))
update = tf1.assign(average, 0.8 * average + 0.2 * tf.reduce_mean(tf.abs(field), axis=0))

result, steps, unknown = [], [], 0
with tf1.Session() as sess:
    sess.run(tf1.global_variables_initializer())
    for step in range({{ steps }}):
        feed = {signal: normal(4{{ " + step" if shapes }}, WIDTH), station: 0}
% if values
        feed[station] = step % 10
        feed[rounds] = ROUNDS - ROUNDS * (step % 5) // 10
% endif
% if branches
        if step >= {{ late }}:
            feed[rectify] = True
% endif
% if errors
        if step in {{ bad }}:
            feed[station] = 10 + step
% endif
        began = time.perf_counter()
% if errors
        try:
            result.append(sess.run([energy, update], feed)[0])
        except tf.errors.InvalidArgumentError:
            unknown += 1
% else
        result.append(sess.run([energy, update], feed)[0])
% endif
        steps.append(time.perf_counter() - began)
    result += [unknown, *sess.run(average)]
"""

_EAGER_STEP = """
WIDTH, BATCHES = {{ width }}, {{ size }}
layers = [tf.Variable(normal(WIDTH, WIDTH, scale=WIDTH**-0.5)) for _ in range(4)]
rate = 0.05
% if branches
frozen = 0
% endif


def fit_batch(x):
% if errors
    if tf.reduce_max(tf.abs(x)) > 50.0:
        raise ValueError("the batch is not normalised")
% endif
    with tf.GradientTape() as tape:
        h = x
        for layer in layers:
            h = h + 0.3 * tf.tanh(h @ layer)
        loss = tf.reduce_mean(tf.square(h - 0.5 * x))
% if branches
    trained = layers[frozen:]
% else
    trained = layers
% endif
    for layer, gradient in zip(trained, tape.gradient(loss, trained)):
        layer.assign_sub(rate * gradient)
    return loss


result, steps, refused = [], [], 0
for step in range(BATCHES):
% if shapes
    x = normal(int(rng.integers(8, 40)), WIDTH)
% else
    x = normal(16, WIDTH)
% endif
% if values
    if step and step % {{ 5 * late }} == 0:
        rate *= 0.7
% endif
% if branches
    if step == BATCHES // 2:
        frozen = 2
% endif
% if errors
    if step % 40 in {{ bad }}:
        x *= 255
% endif
    began = time.perf_counter()
% if errors
    try:
        result.append(float(fit_batch(tf.constant(x))))
    except ValueError:
        refused += 1
% else
    result.append(float(fit_batch(tf.constant(x))))
% endif
    steps.append(time.perf_counter() - began)
result += [refused, *(tf.norm(layer) for layer in layers), *layers[0].numpy()[0]]
"""

_EAGER_SCAN = """
% set with_map = way in ("shapes", "branches")
WIDTH, LENGTH = {{ width }}, {{ size // 4 if with_map else size }}
gains = tf.constant(rng.uniform(0.1, 0.5, (8, WIDTH)).astype("float32"))
% if values
settings = {"jitter": 0.0}
% endif


def smooth(series, channel{{ ", robust" if branches }}):
    gain = tf.gather(gains, channel)
% if values
    if settings["jitter"]:
        series += np.random.normal(0, settings["jitter"], series.shape).astype("float32")
% endif

    def update(level, reading):
        surprise = reading - level
% if branches
        if robust:
            surprise = tf.clip_by_value(surprise, -0.5, 0.5)
% endif
        return level + gain * surprise

% if with_map
    levels = tf.map_fn(lambda reading: update(tf.sin(reading), reading), series)
% else
    levels = tf.scan(update, series, initializer=tf.zeros([WIDTH]))
% endif
    return tf.reduce_mean(tf.abs(levels))


def main():
    np.random.seed({{ seed }})
    result, steps, missing = [], [], 0
    for step in range({{ steps }}):
        series = tf.constant(normal(LENGTH{{ " - 16 * (step % 2)" if shapes }}, WIDTH))
% if errors
        channel = tf.constant(8 if step in {{ bad }} else 3)
% else
        channel = tf.constant(3)
% endif
% if values
        if step == {{ late }}:
            settings["jitter"] = 0.5
% endif
% set call = "smooth(series, channel" ~ (", robust=step >= " ~ late) * branches ~ ")"
        began = time.perf_counter()
% if errors
        try:
            result.append(float({{ call }}))
        except tf.errors.InvalidArgumentError:
            missing += 1
% else
        result.append(float({{ call }}))
% endif
        steps.append(time.perf_counter() - began)
    return [*result, missing], steps


result, steps = main()
"""

_RETRACED = """
WIDTH, CALLS = {{ width }}, {{ size }}
blocks = [tf.constant(normal(WIDTH, WIDTH, scale=WIDTH**-0.5)) for _ in range(8)]
usage = tf.Variable(tf.zeros([WIDTH]))


@tf.function
def assign(points, temperature):
% if errors
    if temperature <= 0:
        raise ValueError("the temperature must be positive")
% endif
    h = points
    for block in blocks:
        h = h + 0.2 * tf.tanh(h @ block)
% if branches
    if temperature < 1.5:
        h = tf.nn.relu(h)
% endif
    shares = tf.nn.softmax(h / temperature)
% if values
    shares = tf.math.top_k(shares, k=int(2 * temperature)).values
    usage.assign_add(tf.reduce_mean(shares) * tf.reduce_mean(tf.abs(h), axis=0))
% else
    usage.assign_add(tf.reduce_mean(shares, axis=0))
% endif
    return tf.reduce_mean(tf.reduce_sum(tf.sqrt(shares), axis=1))


result, steps, invalid = [], [], 0
for step in range(CALLS):
    points = tf.constant(normal(32{{ " + 8 * (step % 3)" if shapes }}, WIDTH))
    temperature = 2.95 - 2.0 * step / CALLS
% if errors
    if step in {{ bad }}:
        temperature = -1.0
% endif
    began = time.perf_counter()
% if errors
    try:
        result.append(float(assign(points, temperature)))
    except ValueError:
        invalid += 1
% else
    result.append(float(assign(points, temperature)))
% endif
    steps.append(time.perf_counter() - began)
result += [invalid, *usage.numpy()]
"""

_UNROLLED = """
% set traces = 1 + shapes + branches
WIDTH, TICKS = {{ width }}, {{ size // traces }}
springs = tf.constant(normal(WIDTH, WIDTH, scale=0.3 / WIDTH**0.5))
loads = tf.constant(normal(12, WIDTH))


@tf.function
def simulate(position, schedule{{ ", braking" if branches }}):
    speed = tf.zeros_like(position)
    for tick in range(TICKS):
        force = tf.gather(loads, schedule[tick]) + tf.tanh(position @ springs) - position
        speed = 0.9 * speed + 0.05 * force
% if branches
        if braking and tick % 4 == 0:
            speed *= 0.5
% endif
        position += 0.1 * speed
    return tf.reduce_mean(tf.abs(position))


result, steps, failures = [], [], 0
schedule = rng.integers(12, size=TICKS, dtype="int32")
for step in range({{ 4 * steps }}):
    position = tf.constant(normal({{ "2 if step % 8 == 7 else 4" if shapes else 4 }}, WIDTH))
% if values
    schedule = rng.integers(1 + step % 12, size=TICKS, dtype="int32")
% endif
% if errors
    schedule[-1] = 12 if step in {{ bad }} else 0
% endif
% if branches
    braking = step >= {{ late }} and step % 8 == 2
% endif
    began = time.perf_counter()
% if errors
    try:
        result.append(float(simulate(position, schedule{{ ", braking" if branches }})))
    except tf.errors.InvalidArgumentError:
        failures += 1
% else
    result.append(float(simulate(position, schedule{{ ", braking" if branches }})))
% endif
    steps.append(time.perf_counter() - began)
result.append(failures)
"""

_PIPELINE = """
WIDTH, RECORDS = {{ width }}, {{ size // 8 * 8 }}
archive = normal(RECORDS, 12, WIDTH)
weights = tf.Variable(normal(WIDTH, 1, scale=0.3))
epoch = 0


def load_record(number):
    time.sleep(0.002)  # the archive is on a slow disk
% if errors
    if epoch == 1 and number == RECORDS - {{ 8 + late }}:
        raise OSError("the disk did not answer")
% endif
    frames = archive[number{{ ", : 12 - number // 8 % 5" if shapes }}]
% if values
    if epoch:
        frames = frames + normal(*frames.shape, scale=0.5)
% endif
% if branches
    if epoch == 2:
        frames = np.abs(frames)
% endif
    return frames


def load(number):
    frames = tf.numpy_function(load_record, [number], tf.float32)
    return tf.ensure_shape(frames, [{{ "None" if shapes else 12 }}, WIDTH])


@tf.function(input_signature=[tf.TensorSpec([None, None, WIDTH])])
def learn(frames):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(frames @ weights - frames[..., :1]))
    weights.assign_sub(0.02 * tape.gradient(loss, weights))
    return loss


dataset = tf.data.Dataset.range(RECORDS).map(load).{{ "padded_batch" if shapes else "batch" }}(8)
result, steps, interrupted = [], [], 0
began = time.perf_counter()
for epoch in range(3):
% if errors
    try:
        for frames in dataset:
            result.append(float(learn(frames)))
            steps.append(time.perf_counter() - began)
            began = time.perf_counter()
    except tf.errors.OpError:
        interrupted += 1
% else
    for frames in dataset:
        result.append(float(learn(frames)))
        steps.append(time.perf_counter() - began)
        began = time.perf_counter()
% endif
result += [interrupted, *weights.numpy().ravel()]
"""

KINDS = {
    "recurrence": Kind("Reads sequences of tokens with a recurrent cell.", 2500, _RECURRENCE),
    "map_fn": Kind("Scores each window of sensor readings.", 1500, _MAP_FN),
    "while_array": Kind("Follows a row of tanks until the stock is used up.", 2000, _WHILE_ARRAY),
    "training": Kind("Trains a small recurrent regressor.", 450, _TRAINING),
    "session": Kind("Relaxes a field towards each signal, in a Session.", 4000, _SESSION),
    "eager_step": Kind("Fits a residual network eagerly.", 200, _EAGER_STEP),
    "eager_scan": Kind("Smooths series of readings eagerly.", 340, _EAGER_SCAN),
    "retraced": Kind("Assigns points to groups while the temperature falls.", 20, _RETRACED),
    "unrolled": Kind("Simulates damped springs under a schedule of loads.", 80, _UNROLLED),
    "pipeline": Kind("Fits a linear model to records that are slow to load.", 80, _PIPELINE),
}
_TEMPLATES = jinja2.Environment(
    line_statement_prefix="%", keep_trailing_newline=True, undefined=jinja2.StrictUndefined
)


def _script(kind: str, way: str) -> str:
    # A generator for each, so that a new kind leaves the other scripts as they are.
    draw = random.Random(f"{SEED} {kind} {way}")
    differences = draw.sample(_DIFFERENCES, draw.randint(2, 3)) if way == "mix" else [way]
    about, size, template = KINDS[kind]
    seed = draw.randrange(1000)
    body = _TEMPLATES.from_string(template).render(
        {difference: difference in differences for difference in _DIFFERENCES},
        way=way,
        seed=seed,
        size=round(size * draw.uniform(0.85, 1.15)),
        width=draw.choice((8, 12, 16, 24)),
        steps=draw.randint(14, 18),
        at_once=draw.choice((1, 10)),
        # The first calls show nothing of what the later ones do.
        late=draw.randint(3, 9),
        bad=tuple(sorted(draw.sample(range(3, 14), 2))),
    )
    return _TEMPLATES.from_string(_FRAME).render(about=about, seed=seed, body=body.rstrip())


def scripts() -> dict[str, str]:
    """The text of each, by its name."""
    return {f"{kind}_{way}": _script(kind, way) for kind in KINDS for way in WAYS}


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Give the folder to write the scripts to.")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in scripts().items():
        (folder / f"{name}.py").write_text(text)
