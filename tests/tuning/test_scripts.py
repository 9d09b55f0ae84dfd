"""`tune` on whole scripts. Each diff that it vouches for is applied, and run in TensorFlow alone.

Which option is the best depends on the machine, so the tests look at all that were run.
"""

import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import loopbench
from loopbench.protocol.levers import LEVERS

pytestmark = pytest.mark.slow
IMPORTS = "import time\nimport numpy as np\nimport tensorflow as tf\n"


@pytest.fixture
def tuned(command):
    def answer(text, *levers, target="script.py", **options):
        command.write("script.py", IMPORTS + textwrap.dedent(text))
        found = command.tune(target, levers=levers or LEVERS, budget=0, **options)
        require_same_in_plain_python(command.folder, found.options if target == "script.py" else ())
        return found

    return answer


def require_same_in_plain_python(folder, options):
    vouched = [option for option in options if option.on_script and option.same_result]
    places = [folder / f"edited{n}" for n in range(len(vouched) + 1 if vouched else 0)]
    for place, option in zip(places, [None, *vouched], strict=False):
        place.mkdir()
        shutil.copy(folder / "script.py", place)
        if option:
            apply = ["git", "apply", "-p0", "-"]
            subprocess.run(apply, input=option.diff, text=True, cwd=place, check=True)
    if places:
        plain = Path(__file__).with_name("plain.py")
        subprocess.run([sys.executable, plain, "script.py", *places], check=True)
        written, *edited = (json.loads((p / "seen.json").read_text())["result"] for p in places)
        for result in edited:
            np.testing.assert_allclose(result, written, rtol=1e-3, atol=1e-5)


def named(answer, name):
    (option,) = (option for option in answer.options if option.name == name)
    return option


def test_a_number_is_passed_in_the_dtype_that_the_function_needs(tuned):
    answer = tuned(
        """
        @tf.function
        def damp(x, step):
            for _ in tf.range(3):
                x = tf.sin(x) / step
            return x
        x = tf.ones(4)
        for step in range(1, 25):
            x = damp(x + 1, step)
        result = x.numpy()
        """,
        "tensor_argument",
    )
    assert "loopbench's edit does not fit" in named(answer, "step as a tensor").reason
    assert "+    x = damp(x + 1, tf.constant(step, tf.float32))" in answer.best.diff
    assert (answer.cause, answer.best.verified.calls) == ("retracing", 24)
    assert answer.best.speedup == answer.best.verified.speedup


def test_a_signature_is_written_from_the_shapes_of_all_calls(tuned):
    answer = tuned(
        """
        @tf.function
        def spread(rows):
            return tf.math.reduce_std(tf.map_fn(tf.norm, rows))
        result = [float(spread(tf.reshape(tf.range(2.0 * n), [n, 2]))) for n in range(2, 30)]
        """,
        "input_signature",
    )
    assert "input_signature=[tf.TensorSpec([None, 2], tf.float32)]" in answer.best.diff


def test_a_loop_whose_body_is_a_closure_is_wrapped_with_the_function_around_it(tuned):
    answer = tuned(
        """
        def smooth(series, gain):
            def update(level, reading):
                return level + gain * (reading - level)
            return tf.reduce_mean(tf.scan(update, series))
        series = tf.sin(tf.range(400.0))
        result = [float(smooth(series + n, tf.constant(1 / n))) for n in range(1, 16)]
        """,
        "tf_function",
    )
    assert named(answer, "tf.function on smooth").same_result


def test_an_eager_step_is_wrapped_and_its_rate_passed_as_a_tensor(tuned):
    answer = tuned(
        """
        x, w = tf.reshape(tf.range(32.0), [8, 4]) / 32, tf.Variable(tf.zeros([4, 1]))
        def step(rate):
            with tf.GradientTape() as tape:
                h = x @ w
                for _ in range(8):
                    h = tf.tanh(h + 0.1)
                loss = tf.reduce_mean((h - x[:, :1]) ** 2)
            for weight, gradient in zip([w], tape.gradient(loss, [w])):
                weight.assign_sub(rate * gradient)
            return loss
        for n in range(300):
            step(0.1 * 0.99**n)
        result = w.numpy()
        """,
        "tf_function",
    )
    option = named(answer, "tf.function on step and argument 1 as a tensor")
    assert option.same_result and option.verified.calls == 300


def test_an_eager_map_ends_up_wrapped_and_vectorised(tuned):
    answer = tuned(
        """
        rows = tf.reshape(tf.range(900.0), [300, 3])
        result = []
        for day in range(4):
            result.append(tf.map_fn(lambda row: tf.norm(row - 2), rows * day).numpy())
        """,
        "vectorize",
    )
    option = named(answer, "tf.function round map_fn and vectorising")
    assert option.same_result and "tf.vectorized_map(" in option.diff


def test_an_unrolled_loop_is_judged_by_the_whole_run(tuned):
    answer = tuned(
        """
        @tf.function
        def swing(x):
            for _ in range(900):
                x = x - 0.01 * tf.sin(x) * tf.cos(x)
            return x
        result = [swing(tf.constant(start)).numpy() for start in (0.5, 1.0, 1.5)]
        """,
        "tf_range",
    )
    assert named(answer, "tf.range").same_result
    assert named(answer, "tf.range").verified.of == "run"


def test_predict_gives_way_to_predict_on_batch(tuned):
    answer = tuned(
        """
        import keras
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, "tanh")])
        result = np.ones((1, 3), "float32")
        for _ in range(25):
            result = model.predict(result, verbose=0)
        """,
        "on_batch",
    )
    assert "model.predict_on_batch(result)" in answer.best.diff


PIPELINE = """
    seen = dict()
    def fetch(key):
        time.sleep(0.004)
        return np.float32({value})
    keys = tf.data.Dataset.range(48){before}
    data = keys.map(lambda k: tf.numpy_function(fetch, [k], tf.float32)).batch(8)
    result = [batch.numpy() for epoch in range(4) for batch in data]
    """


def test_a_pipeline_is_cached_if_every_epoch_is_the_same(tuned):
    answer = tuned(PIPELINE.format(value="key", before=""), "cache")
    assert named(answer, "cache").result == "identical" and answer.cause == "input_wait"


def test_the_cache_goes_before_a_shuffle_that_holds_all_the_data(tuned):
    later = (
        "\n        .shuffle(99, seed=1)\n        .map(lambda x: x + tf.random.uniform([], 0, 0))"
    )
    text = PIPELINE.format(value="key", before="").replace(".batch(8)", f"{later}.batch(8))")
    text = text.replace("data = keys", "data = (keys")
    option = named(tuned(text, "cache"), "cache")
    assert option.same_result and "tf.float32)).cache()\n" in option.diff


@pytest.mark.parametrize(
    ("value", "before", "said"),
    [
        ("key", ".shuffle(48, seed=1)", "after `shuffle`"),
        ("key + np.random.rand()", "", "`np.random.rand` at script.py:8"),
        # No rule knows this one, so only the second epoch shows it.
        ("len(seen.__setitem__(len(seen), 0) or seen)", "", "At call 8 (script.py:11), the output"),
    ],
)
def test_and_not_otherwise(tuned, value, before, said):
    answer = tuned(PIPELINE.format(value=value, before=before), "cache")
    assert answer.best is None and said in named(answer, "cache").reason


def test_the_dataset_that_a_function_returns_is_read_as_a_script_would(tuned):
    answer = tuned(
        """
        def rows():
            slow = lambda key: time.sleep(0.01) or key
            return tf.data.Dataset.range(30).map(lambda k: tf.numpy_function(slow, [k], tf.int64))
        """,
        target="script.py:rows",
    )
    assert answer.best.same_result and answer.best.diff.startswith("--- script.py")


SESSION = """
    tf.compat.v1.disable_eager_execution()
    v1 = tf.compat.v1
    rows = v1.placeholder(tf.float32, [6, 3])
    picks = v1.placeholder(tf.int32, [6])
    w = tf.Variable(tf.random.normal([5, 3], seed={seed}))
    out = tf.map_fn(lambda p: {body}, (rows, picks), fn_output_signature=tf.float32)
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        result = [session.run(out, {{rows: np.ones((6, 3)), picks: [n] * 6}}) for n in range(5)]
    """


def test_a_script_without_seeds_is_compared_from_the_same_ones(command):
    text = SESSION.format(
        seed=None, body="tf.reduce_sum(p[0] * w[p[1]]) + np.random.default_rng().random()"
    )
    command.write("script.py", IMPORTS + textwrap.dedent(text))
    answer = command.tune("script.py", levers=("vectorize",), budget=0)
    assert named(answer, "vectorising").same_result


def test_a_result_that_goes_wrong_in_a_later_call_is_placed(tuned):
    """XLA clamps the index, and no rule sees that this script catches the error."""
    answer = tuned(
        """
        @tf.function
        def last(table, index):
            x = table
            for _ in tf.range(400):
                x = x * 0.999 + 0.001
            return tf.gather(x, index)
        import contextlib
        result = []
        for index in (0, 1, 2, 3, 9, 4):
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                result.append(float(last(tf.range(5.0), tf.constant(index))))
        """,
        "xla",
    )
    option = named(answer, "XLA")
    assert (option.result, option.verified) == ("different", None)
    assert option.reason.startswith("At call 5 (script.py:") and "raises nothing" in option.reason


SAMPLER = """
    @tf.function
    def walk(x):
        for _ in tf.range(600):
            x = 0.9 * x + tf.random.normal([8])
        return x
    result = [walk(tf.zeros(8)).numpy() for _ in range(30)]
    """


def test_other_random_numbers_are_offered_and_advised_on_request(command):
    command.write("script.py", IMPORTS + textwrap.dedent(SAMPLER))
    asked = ("tune", "script.py", "--levers", "xla", "--budget", 0)
    answer = command.json(*asked, "--out", "offered")
    offer = answer["with_any_random"]
    assert answer["best"] is None and "if other random numbers will do" in answer["summary"]
    assert (offer["result"], offer["verified"]["calls"]) == ("random_streams", 30)
    assert (command.folder / "offered" / "any-random.diff").read_text() == offer["diff"]
    assert not (command.folder / "offered" / "best.diff").exists()
    best = command.json(*asked, "--any-random", "--out", "advised")["best"]
    assert (best["diff"], best["same_result"]) == (offer["diff"], False)


def test_a_function_is_called_several_times_in_a_row(tuned):
    answer = tuned(
        """
        draw = getattr(np.random, "normal")
        def price():
            return tf.scan(tf.add, tf.constant(draw(size=9)))
        """,
        "xla",
        target="script.py:price",
    )
    option = named(answer, "tf.function")
    assert option.result == "different" and "of call" in option.reason


def test_a_recording_is_not_compiled_if_its_shapes_kept_changing(command):
    text = """
        @tf.function(input_signature=[tf.TensorSpec([None])])
        def total(x):
            return tf.foldl(tf.add, x)
        result = [total(tf.range(float(n))) for n in range(30, 40)]
        """
    command.write("script.py", IMPORTS + textwrap.dedent(text))
    command("record", "script.py", "--out", "kept")
    answer = command.tune("kept", levers=("xla",), budget=0)
    assert answer.best is None and "shapes keep changing" in named(answer, "XLA").reason


def test_a_long_script_is_compared_for_the_same_stretch_and_its_files_stay(command, monkeypatch):
    monkeypatch.setattr("loopbench.commands.tune_reruns.STRETCH_S", 1.0)
    text = """
        @tf.function
        def damp(x, rate):
            return tf.scan(lambda a, b: a * rate + b, x)
        for step in range(10**9):
            damp(tf.range(4.0), 1 / (step + 1))
            open("progress.txt", "w").write(str(step))
        """
    command.write("script.py", IMPORTS + textwrap.dedent(text))
    command.write("progress.txt", "mine")
    best = command.tune("script.py", levers=("tensor_argument",), budget=0).best
    assert not best.verified.to_end and best.verified.calls == best.verified.steps > 2
    assert (command.folder / "progress.txt").read_text() == "mine"


def test_nothing_is_advised_for_a_script_that_cannot_be_run_again(command):
    text = """
        import os
        assert not os.path.exists("done"), "it has run already"
        total = tf.function(lambda x, rate: tf.scan(lambda a, b: a * rate + b, x))
        result = [total(tf.range(4.0), n / 7) for n in range(20)]
        open("done", "w").close()
        """
    command.write("script.py", IMPORTS + textwrap.dedent(text))
    answer = command.tune("script.py", to_end=True, budget=0)
    assert answer.best is None and "it has run already" in answer.summary


def test_a_resumed_run_keeps_the_edits_that_it_has_verified(command, monkeypatch):
    text = """
        total = tf.function(lambda x, rate: tf.scan(lambda a, b: a * rate + b, x))
        result = [total(tf.range(4.0), n / 7) for n in range(20)]
        """
    command.write("script.py", IMPORTS + textwrap.dedent(text))
    monkeypatch.chdir(command.folder)
    asked, stages = {"levers": ("tensor_argument",), "budget": 0, "out": "run"}, []

    def interrupt(stage, *_):
        if stage.endswith("to time it"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loopbench.tune("script.py", progress=interrupt, **asked)
    resumed = {"resume": True, "progress": lambda stage, *_: stages.append(stage)}
    best = loopbench.tune("script.py", **resumed, **asked).best
    assert "tf.constant(n / 7)" in best.diff and best.verified.calls == 20
    assert "running the script with rate as a tensor" not in stages


def test_a_sessions_wait_for_input_is_not_taken_for_a_quick_call(tuned):
    answer = tuned(
        """
        v1 = tf.compat.v1
        v1.disable_eager_execution()
        slow = lambda key: time.sleep(0.02) or key
        keys = v1.data.Dataset.range(999).map(lambda k: tf.numpy_function(slow, [k], tf.int64))
        twice = 2 * v1.data.make_one_shot_iterator(keys).get_next()
        with v1.Session() as session:
            result = [session.run(twice) for _ in range(60)]
        """,
        "cache",
    )
    assert (answer.cause, answer.best) == ("input_wait", None)
    assert answer.as_written.seconds >= 0.02 and "num_parallel_calls" in answer.suggestion
