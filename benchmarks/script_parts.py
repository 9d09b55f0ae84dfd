"""The pieces that `random_scripts` makes a script of: hazards, their safe twins, and decoys.

A line may end in `#!` and tags, which the script does not keep:
- a cause (`unseeded`, `race`, `op_order`, `outside`): a right line to give for that cause;
- a global generator (`python`, `numpy`, `tensorflow`): the result needs what is drawn here;
- a global generator and `?`: it is drawn from here, and the result does not need that.

Safe code never adds three floats of one shape, since Grappler makes an AddN of that.
"""

from collections.abc import Callable
from random import Random
from typing import NamedTuple


class Part(NamedTuple):
    """Both texts can use `normal(*shape)`, which is seeded, and `keep(value)`."""

    setup: str
    step: str = ""  # runs for `step` in 0, 1, 2 and perhaps more
    ending: str = ""
    leaves_out: str | None = None  # the global generator that the script must not seed


Writer = Callable[[Random, bool], Part]  # the flag asks for the hazard, and not for its safe twin


def _pick(draw: Random, hazard: bool, hazards: list, twins: list):
    return draw.choice(hazards if hazard else twins)


def _tag(hazard: bool, cause: str) -> str:
    return f"#! {cause}" if hazard else ""


def _op_seed(draw: Random, hazard: bool) -> tuple[str, str]:
    """An argument and a tag. An op with a seed of its own needs no global one."""
    return ("", "#! tensorflow") if hazard or draw.random() < 0.5 else (", seed=4", "")


# Seeds


def python_draws(draw: Random, hazard: bool) -> Part:
    own = draw.random() < 0.25
    source, tag = ("picker", _tag(hazard, "unseeded")) if own else ("random", "#! python")
    choice = draw.choice(
        [
            f"{source}.sample(range(32), 4 + step)",
            f"[{source}.randrange(32) for _ in range(8)]",
            f"{source}.choices(range(32), k=8) if step > 1 else [0, 1]",
        ]
    )
    made = f"picker = random.Random({'' if hazard else 5})  {tag}" if own else ""
    setup = f"""
        examples = normal(32, 6)
        {made}

        @tf.function(input_signature=[tf.TensorSpec([None, 6])])
        def score(batch):
            return tf.nn.softmax(batch * 2.0)
    """
    step = f"""
        chosen = {choice}  {tag}
        keep(score(examples[chosen]))
    """
    return Part(setup, step, leaves_out="python" if hazard and not own else None)


def numpy_draws(draw: Random, hazard: bool) -> Part:
    own, seed = draw.random() < 0.6, "" if hazard else draw.randrange(99)
    source, tag = ("rng", _tag(hazard, "unseeded")) if own else ("np.random", "#! numpy")
    maker = draw.choice(["default_rng({})", "RandomState({})", "Generator(np.random.PCG64({}))"])
    start, order = "normal(5, 1)", "np.arange(24)"
    if draw.random() < 0.5:
        start = f'{source}.normal(size=(5, 1)).astype("float32")  {tag}'
    else:
        order = f"{source}.permutation(24)  {tag}"
    setup = f"""
        {f"rng = np.random.{maker.format(seed)}  {tag}" if own else ""}
        features, targets = normal(24, 5), normal(24, 1)
        first_slopes = {start}
        slopes = tf.Variable(first_slopes)

        @tf.function
        def descend(x, y):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(x @ slopes - y))
            slopes.assign_sub(0.1 * tape.gradient(loss, slopes))
            return loss
    """
    step = f"""
        order = {order}
        descend(features[order[:12]], targets[order[:12]])
    """
    return Part(setup, step, "keep(slopes)", "numpy" if hazard and not own else None)


def tensorflow_draws(draw: Random, hazard: bool) -> Part:
    seed, tag = _op_seed(draw, hazard)
    start, dropped, jitter = "normal(8, 8)", "hidden * 0.7", "0.5"
    place = draw.randrange(3)
    if place == 0:
        start = f"tf.random.normal((8, 8){seed})  {tag}"
    elif place == 1:
        dropped = f"tf.nn.dropout(hidden, 0.3{seed})  {tag}"
    else:
        jitter = f"tf.random.uniform((6, 8){seed})  {tag}"
    setup = f"""
        first_kernel = {start}
        kernel = tf.Variable(first_kernel)

        @tf.function
        def forward(x, training):
            hidden = tf.tanh(x @ kernel)
            if training:
                hidden = {dropped}
            return hidden
    """
    step = f"""
        jitter = {jitter}
        keep(forward(normal(6, 8) * jitter, {draw.choice(["step > 0", "tf.constant(step > 1)"])}))
    """
    return Part(setup, step, leaves_out="tensorflow" if hazard else None)


def generator_object(draw: Random, hazard: bool) -> Part:
    unseeded = ["Generator.from_non_deterministic_state()", "get_global_generator()"]
    tag = _tag(hazard, "unseeded")
    setup = f"""
        noise = tf.random.{_pick(draw, hazard, unseeded, ["Generator.from_seed(11)"])}  {tag}

        @tf.function
        def diffuse(x, rounds):
            for _ in tf.range(rounds):
                x = 0.9 * x + noise.normal([4])  {tag}
            return x
    """
    return Part(setup, f"keep(diffuse(tf.ones(4), tf.constant({draw.choice([0, 2])} + step)))")


def compiled_noise(draw: Random, hazard: bool) -> Part:
    hazards = ["tf.random.normal([4])  #! unseeded", "tf.random.uniform([4], seed=3)  #! unseeded"]
    twins = ["tf.random.stateless_normal([4], [day, 1])", "tf.sin(prices)"]
    setup = f"""
        @tf.function(jit_compile=True)
        def drift(prices, day):
            shock = {_pick(draw, hazard, hazards, twins)}
            return prices * tf.exp(0.1 * shock)
    """
    return Part(setup, "keep(drift(tf.ones(4), tf.constant(step)))")


def shuffled_dataset(draw: Random, hazard: bool) -> Part:
    seed, tag = _op_seed(draw, hazard)
    setup = f"""
        samples = tf.data.Dataset.from_tensor_slices(normal(24, 3))
        samples = samples.shuffle({draw.choice([8, 24])}{seed})  {tag}
        samples = samples.batch(8){draw.choice(["", ".prefetch(2)"])}
        average = tf.Variable(tf.zeros(3))

        @tf.function
        def track(batch):
            average.assign(0.5 * average + tf.reduce_mean(batch, 0))
    """
    step = """
        for batch in samples:
            track(batch)
        keep(average)
    """
    return Part(setup, step, leaves_out="tensorflow" if hazard else None)


def resampled_report(draw: Random, hazard: bool) -> Part:
    """What it draws reaches no graph."""
    ending = f"""
        resampler = np.random.default_rng({"" if hazard else 2})  {_tag(hazard, "unseeded")}
        keep(resampler.choice(np.concatenate(margins), 20).mean())  {_tag(hazard, "unseeded")}
    """
    setup = """
        margins = []

        @tf.function
        def margin(x):
            return tf.reduce_max(x, 1) - tf.reduce_min(x, 1)
    """
    return Part(setup, "margins.append(margin(normal(10, 4)).numpy())", ending)


def keras_model(draw: Random, hazard: bool) -> Part:
    """Keras takes the seeds of its layers from Python's generator."""
    middle = draw.choice(["Dropout(0.2),  #! python", 'Activation("relu"),'])
    setup = f"""
        model = keras.Sequential(  #! python
            [
                keras.Input((4,)),
                keras.layers.Dense(6),  #! python
                keras.layers.{middle}
                keras.layers.Dense(1),  #! python
            ]
        )
        model.compile(optimizer="sgd", loss="mse")
    """
    step, ending = "keep(model.train_on_batch(normal(8, 4), normal(8, 1)))", ""
    if draw.random() < 0.5:
        fit = f"model.fit(normal(16, 4), normal(16, 1), batch_size=8, verbose={draw.randrange(3)})"
        step, ending = "", f"{fit}  #! tensorflow\n"
    return Part(setup, step, f"{ending}keep(model.get_weights())", "python" if hazard else None)


# Races


def noisy_rows(draw: Random, hazard: bool) -> Part:
    shared = "tf.random.normal((48, 48, 3))  #! tensorflow"
    hazards = [(f"{shared} race", ""), ("tf.random.uniform((48, 48, 3), seed=6)  #! race", "")]
    twins = [
        (shared, ", parallel_iterations=1"),
        ("tf.random.stateless_normal((48, 48, 3), [n, 2])", ""),
    ]
    noise, window = _pick(draw, hazard, hazards, twins)
    tag = _tag(hazard, "race")
    count = draw.choice(["16", "1 + 7 * step", "1 if step < 2 else 20"])
    setup = f"""
        photos = tf.constant(normal(40, 32, 32, 3))

        @tf.function
        def augment(count, noisy):
            def one(n):
                photo = tf.image.resize(photos[n], (48, 48))
                photo += {noise}
                return tf.reduce_max(photo)

            rows = tf.range(count)
            if noisy:
                peaks = tf.map_fn(one, rows, fn_output_signature=tf.float32{window})  {tag}
            else:
                peaks = tf.reduce_max(photos[:count], (1, 2, 3))
            return peaks
    """
    flag = draw.choice(["True", "True", "step > 0", "tf.constant(step > 0)"])
    return Part(setup, f"keep(augment(tf.constant({count}), {flag}))")


def numbered_callback(draw: Random, hazard: bool) -> Part:
    tag = _tag(hazard, "race")
    flags = _pick(draw, hazard, [("False", 8)], [("True", 8), ("True", 1)])
    setup = f"""
        tickets = []

        def fetch(key):
            time.sleep(0.001 * (key % 2))
            tickets.append(key)  {tag}
            return np.int32(len(tickets))  {tag}

        @tf.function
        def fetch_all(keys):
            def one(key):
                return tf.numpy_function(fetch, [key], tf.int32, stateful={flags[0]})  {tag}

            return tf.map_fn(one, keys, parallel_iterations={flags[1]})  {tag}
    """
    return Part(setup, f"keep(fetch_all(tf.range({draw.choice(['10', '1 + 6 * step'])})))")


def threaded_dataset(draw: Random, hazard: bool) -> Part:
    noise = "tf.random.normal([])  #! tensorflow"
    spread = "interleave(lambda n: tf.data.Dataset.from_tensors(n).map(decode), 4, 1, 4, {})"
    hazards = [
        ("1.0", "map(decode, num_parallel_calls=4, deterministic=False)"),
        ("1.0", spread.format("deterministic=False")),
        (f"{noise} race", "map(decode, num_parallel_calls=4)"),
    ]
    twins = [
        ("1.0", "map(decode, num_parallel_calls=tf.data.AUTOTUNE)"),
        ("1.0", spread.format("deterministic=True")),
        ("tf.random.stateless_normal([], [n, 3])", "map(decode, num_parallel_calls=4)"),
        (noise, "map(decode)"),
    ]
    gain, stage = _pick(draw, hazard, hazards, twins)
    setup = f"""
        def decode(n):
            side = 8 + 40 * (n % 3)
            tile = tf.fill([side, side], tf.cast(n, tf.float32) / 50)
            gain = {gain}
            return tf.reduce_max(tile @ tile) * gain

        tiles = tf.data.Dataset.range(24).{stage}  {_tag(hazard, "race")}
        tiles = tiles.prefetch(2).batch(8)

        @tf.function
        def smooth(batch):
            return tf.cumsum(batch)
    """
    step = """
        for batch in tiles:
            keep(smooth(batch))
    """
    return Part(setup, step)


def loop_in_dataset(draw: Random, hazard: bool) -> Part:
    tag, window = _tag(hazard, "race"), "" if hazard else ", parallel_iterations=1"
    setup = f"""
        def distort(clip):
            grain = tf.random.normal((48, 48, 1))  #! tensorflow {"race" * hazard}
            return tf.reduce_max(tf.image.resize(clip, (48, 48)) + grain)

        clips = tf.data.Dataset.from_tensor_slices(normal(24, 32, 32, 1)).batch(12)
        clips = clips.map(lambda batch: tf.map_fn(distort, batch{window}))  {tag}
    """
    return Part(setup, "keep(list(clips))")


def read_ahead(draw: Random, hazard: bool) -> Part:
    """A dataset's thread reads a variable that the steps write."""
    tag = _tag(hazard, "race")
    setup = f"""
        level = tf.Variable(1.0)
        doses = tf.data.Dataset.from_tensor_slices(normal(16, 4))
        doses = doses.map(lambda dose: dose * {"level" if hazard else "0.5"})  {tag}
        doses = doses.prefetch({draw.choice([2, 4])})  {tag}

        @tf.function
        def adapt(dose):
            level.assign(tf.cos(level + tf.reduce_sum(dose)))  {tag}
    """
    step = """
        for dose in doses:
            adapt(dose)
        keep(level)
    """
    return Part(setup, step)


# Kernels


def summed_heads(draw: Random, hazard: bool) -> Part:
    hazards = ["tf.add_n([a, b, c])  #! op_order", "a + b + c  #! op_order"]
    twins = ["tf.add_n([a, b]) * c", "tf.add_n([tf.cast(9 * x, tf.int32) for x in (a, b, c)])"]
    setup = f"""
        heads = [tf.constant(normal(64, 64)) for _ in range(3)]
        tokens = tf.constant(normal(48, 64, 64))

        @tf.function
        def attend(rows):
            def one(row):
                a, b, c = (row @ head for head in heads)
                mixed = {_pick(draw, hazard, hazards, twins)}
                return tf.cast(mixed, tf.float32), tf.reduce_max(a @ b)

            return tf.map_fn(one, rows, fn_output_signature=(tf.float32, tf.float32))
    """
    return Part(setup, "keep([attend(tokens) for _ in range(3)])")


def sparse_updates(draw: Random, hazard: bool) -> Part:
    repeated = "fixed.integers(0, 50, {})"
    hazards = [repeated.format(n) for n in (1024, 8192, "8192 if step else 64")]
    twins = [repeated.format(1000), "fixed.permutation(2048)"]
    tag, update = _tag(hazard, "op_order"), draw.choice(["scatter_add", "scatter_sub"])
    wrapped = draw.random() < 0.8
    setup = f"""
        embeddings = tf.Variable(normal(2048, 32))

        {"@tf.function" * wrapped}
        def nudge(ids, changes):
            embeddings.{update}(tf.IndexedSlices(0.1 * changes, ids))  {tag}
    """
    step = f"""
        ids = {_pick(draw, hazard, hazards, twins)}
        nudge(tf.constant(ids), tf.constant(normal(len(ids), 32)))
    """
    return Part(setup, step, "keep(embeddings)")


def histogram(draw: Random, hazard: bool) -> Part:
    hazards = ["tf.math.bincount(bins, weights=amounts)  #! op_order"]
    twins = [
        "tf.math.bincount(bins)",
        "tf.math.bincount(bins, weights=tf.cast(9 * amounts, tf.int32))",
        "tf.math.unsorted_segment_sum(amounts, bins, 16)",
    ]
    setup = f"""
        @tf.function
        def tally(bins, amounts):
            return {_pick(draw, hazard, hazards, twins)}
    """
    step = f"""
        visits = {draw.choice(["200_000", "200_000 if step else 10"])}
        keep(tally(fixed.integers(0, 16, visits, "int32"), normal(visits)))
    """
    return Part(setup, step)


def cropped_gradient(draw: Random, hazard: bool) -> Part:
    tag = _tag(hazard, "op_order")
    crop = "tf.image.crop_and_resize(scene, boxes, tf.zeros(64, tf.int32), (16, 16))"
    slope = "tape.gradient(energy, scene)"
    twins = [(crop, "crops"), ("tf.image.resize(scene, (20, 20))", slope)]
    crops, result = _pick(draw, hazard, [(crop, slope)], twins)
    setup = f"""
        boxes = tf.constant(np.sort(fixed.random((64, 4), "float32")))

        @tf.function
        def saliency(scene):
            with tf.GradientTape() as tape:
                tape.watch(scene)
                crops = {crops}  {tag}
                energy = tf.reduce_sum(tf.square(crops))
            return {result}  {tag}
    """
    return Part(setup, "keep(saliency(tf.constant(normal(1, 12, 12, 8))))")


# Values from outside


def outside_value(draw: Random, hazard: bool) -> Part:
    hazards = [
        "time.time() % 1",
        "time.perf_counter() - began",
        'int.from_bytes(os.urandom(3), "big") / 2**24',
        "np.random.default_rng(time.time_ns()).random()",
    ]
    twins = ["step / 7", 'float(os.environ.get("PHASE", 0.25))', "min(0.5, time.time())"]
    value, tag = _pick(draw, hazard, hazards, twins), _tag(hazard, "outside")
    setup = """
        began = time.perf_counter()

        @tf.function
        def wave(phase, points):
            return tf.sin(tf.linspace(0.0, 3.0, points) + phase)
    """
    step = f"""
        phase = {draw.choice(["{}", "({}) if step == 2 else 0.0"]).format(value)}  {tag}
        keep(wave(tf.constant(phase, tf.float32), tf.constant(4 + step)))  {tag}
    """
    return Part(setup, step)


def deadline(draw: Random, hazard: bool) -> Part:
    tag = _tag(hazard, "outside")
    setup = """
        @tf.function
        def refine(angle):
            return angle + 0.01 * tf.cos(angle)

        angle = refine(tf.constant(0.0))
    """
    step = f"""
        until = time.perf_counter() + 0.01  {tag}
        {"while time.perf_counter() < until" if hazard else "for _ in range(9)"}:  {tag}
            angle = refine(angle)  {tag}
        keep(angle)
    """
    return Part(setup, step)


# Sessions. Each has a graph of its own, so that it suits an eager script too.


def _session(name: str, graph: str, step: str) -> Part:
    setup = f"""
        with tf.Graph().as_default():{graph.rstrip()}
            {name} = tf.compat.v1.Session()
            {name}.run(tf.compat.v1.global_variables_initializer())
    """
    return Part(setup, step, f"{name}.close()")


def session_training(draw: Random, hazard: bool) -> Part:
    graph = f"""
            {"" if hazard else "tf.compat.v1.set_random_seed(3)"}
            inputs = tf.compat.v1.placeholder(tf.float32, [None, 4])
            initial = tf.random.truncated_normal([4, 2])  {_tag(hazard, "unseeded")}
            weights = tf.compat.v1.Variable(initial)
            cost = tf.reduce_mean(tf.square(inputs @ weights - 1))
            train = tf.compat.v1.train.GradientDescentOptimizer(0.1).minimize(cost)
    """
    step = """
        trainer.run(train, {inputs: normal(4 + step, 4)})
        keep(trainer.run(weights))
    """
    return _session("trainer", graph, step)


def session_loop(draw: Random, hazard: bool) -> Part:
    tag = _tag(hazard, "race")
    before_write, before_read = ("", "") if hazard else ("seen", "stored")
    graph = f"""
            trips = tf.compat.v1.placeholder(tf.int32, [])
            latest = tf.compat.v1.Variable(0.0, use_resource=True)
            grid = tf.constant(normal(48, 48))

            def visit(i, seen):
                peak = tf.reduce_max(tf.sin(grid * tf.cast(i, tf.float32)) @ grid)
                with tf.control_dependencies([{before_write}]):
                    stored = latest.assign(peak, read_value=False)  {tag}
                with tf.control_dependencies([{before_read}]):
                    current = latest.read_value()  {tag}
                with tf.control_dependencies([stored]):
                    return i + 1, seen / 2 + current

            walked = tf.while_loop(lambda i, _: i < trips, visit, [0, 0.0])[1]  {tag}
    """
    count = draw.choice(["12", "8 * step"])
    return _session("walker", graph, f"keep(walker.run(walked, {{trips: {count}}}))")


def session_fetches(draw: Random, hazard: bool) -> Part:
    """A race with no loop: a variable is read and written in one `run`."""
    tag = _tag(hazard, "race")
    graph = f"""
            sheet = tf.compat.v1.placeholder(tf.float32, [64, 64])
            balance = tf.compat.v1.Variable(1.0)
            paid = balance.assign_add(tf.reduce_max(sheet @ sheet))  {tag}
            with tf.control_dependencies([tf.matmul(sheet, sheet, transpose_a=True)]):
                shown = 2 * balance.read_value()  {tag}
    """
    fetch = (
        "ledger.run([shown, paid], feed)"
        if hazard
        else "[ledger.run(x, feed) for x in (shown, paid)]"
    )
    step = f"""
        for _ in range(20):
            feed = {{sheet: normal(64, 64)}}
            keep({fetch})
    """
    return _session("ledger", graph, step)


def first_ready(draw: Random, hazard: bool) -> Part:
    """Whether a Merge's choice is a race or a kernel's order is a matter of words: both count."""
    hazards = ["tf.raw_ops.Merge(inputs=[left, right]).output  #! op_order race"]
    twins = [
        "tf.cond(left > right, lambda: left, lambda: right)",
        "tf.raw_ops.Merge(inputs=list(tf.raw_ops.Switch(data=left, pred=left > right))).output",
    ]
    graph = f"""
            query = tf.compat.v1.placeholder(tf.float32, [80, 80])
            left = tf.reduce_max(query @ query)
            right = tf.reduce_max(tf.matmul(query, query, transpose_b=True))
            reply = {_pick(draw, hazard, hazards, twins)}
    """
    step = "keep([replicas.run(reply, {query: normal(80, 80)}) for _ in range(20)])"
    return _session("replicas", graph, step)


# Decoys, which differ from run to run and leave the result alone


def printed_times(draw: Random) -> Part:
    line = draw.choice(
        [
            'print(f"step {step} after {time.perf_counter() - started:.6f} s")',
            'print("step", step, "rate", (step + 1) / (time.perf_counter() - started))',
            'print(time.strftime("%H:%M:%S"), f"{1e3 * (time.perf_counter() - started):.2f}ms")',
        ]
    )
    return Part("started = time.perf_counter()", line)


def progress_bar(draw: Random) -> Part:
    stream = draw.choice(["stdout", "stderr"])
    step = f"""
        pace = (step + 1) / (time.time() - opened)
        sys.{stream}.write(f"\\r[{{'#' * step:<5}}] {{pace:.2f}}it/s")
    """
    return Part("opened = time.time()", step, f"print(file=sys.{stream})")


def warm_up(draw: Random) -> Part:
    sources = [
        'np.random.rand(4, 4).astype("float32")  #! numpy?',
        'np.random.default_rng().random((4, 4), "float32")',
        "tf.random.normal((4, 4))  #! tensorflow?",
    ]
    setup = f"""
        @tf.function
        def project(x):
            return tf.nn.relu(x @ tf.transpose(x))

        dummy = {draw.choice(sources)}
        project(tf.constant(dummy))
    """
    return Part(setup, "keep(project(tf.constant(normal(4, 4))))")


def idle_generator(draw: Random) -> Part:
    lines = [
        "spare = np.random.default_rng()",
        "run_id = random.getrandbits(32)  #! python?",
        "backoff = np.random.RandomState().uniform(0, 1e-4)\ntime.sleep(backoff)",
        "run_id = os.urandom(4).hex()",
    ]
    return Part(draw.choice(lines))


def temporary_folder(draw: Random) -> Part:
    step = """
        saved = os.path.join(scratch.name, f"part{step}.npy")
        np.save(saved, normal(3))
        keep(np.load(saved))
    """
    return Part("scratch = tempfile.TemporaryDirectory()", step, "scratch.cleanup()")


def overwritten_weights(draw: Random) -> Part:
    sources = [
        "tf.random.normal((4, 4))  #! tensorflow?",
        'np.random.default_rng().random((4, 4), "float32")',
    ]
    setup = f"""
        blank = {draw.choice(sources)}
        pretrained = tf.Variable(blank)
        pretrained.assign(normal(4, 4))

        @tf.function
        def embed(x):
            return x @ pretrained
    """
    return Part(setup, "keep(embed(normal(2, 4)))")


def downstream(draw: Random) -> Part:
    """No decoy, but it carries a difference into a call that is not to blame for it."""
    setup = """
        @tf.function
        def squash(x):
            return tf.math.asinh(x)
    """
    step = 'keep(squash(np.resize(results[-1] if results else 0, 8).astype("float32")))'
    return Part(setup, step)


EAGER: dict[Writer, int] = {  # with how often each is picked
    python_draws: 3,
    numpy_draws: 4,
    tensorflow_draws: 3,
    generator_object: 2,
    compiled_noise: 2,
    shuffled_dataset: 2,
    resampled_report: 1,
    keras_model: 2,
    noisy_rows: 4,
    numbered_callback: 1,
    threaded_dataset: 3,
    loop_in_dataset: 1,
    read_ahead: 1,
    summed_heads: 2,
    sparse_updates: 3,
    histogram: 2,
    cropped_gradient: 2,
    outside_value: 3,
    deadline: 1,
}
SESSIONS: dict[Writer, int] = {
    session_training: 1,
    session_loop: 1,
    session_fetches: 1,
    first_ready: 1,
}
DECOYS = (printed_times, progress_bar, idle_generator, temporary_folder)
EAGER_DECOYS = (warm_up, overwritten_weights)
