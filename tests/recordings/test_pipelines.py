"""Input pipelines in scripts, found by the recorder and answered by `check` and `run`."""

import pytest
import tensorflow as tf

import loopbench
from loopbench.protocol.recording import SavedPipeline
from loopbench.targets.recording_folder import hearing_recorder
from loopbench.worker.recorder.in_process import recording

v1 = tf.compat.v1
TF1 = """\
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
"""


def causes(pipeline):
    return [(cause["name"], cause["line"]) for cause in pipeline["causes"]]


def test_predictions_and_labels_from_separate_runs(command):
    command.write(
        "score.py",
        TF1
        + """\
rows = tf.placeholder(tf.float32, [None, 2])
dataset = tf.data.Dataset.from_tensor_slices((rows, np.arange(12))).batch(2)
iterator = tf.data.make_initializable_iterator(dataset)
features, labels = iterator.get_next()
scores = features @ tf.Variable(tf.ones([2, 1]))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    session.run(iterator.initializer, {rows: np.arange(24).reshape(12, 2)})
    while True:
        predicted = session.run(scores)
        wanted = labels.eval()
""",
    )
    recorded = command.json("record", "score.py", "--out", "kept")
    assert [pipeline["name"] for pipeline in recorded["pipelines"]] == ["pipeline"]
    answer = command.json("check", "kept", status=1)
    assert (answer["verdict"], answer["cause"], answer["line"]) == (
        "mismatched",
        "separate_fetches",
        13,
    )
    assert answer["confirmed"] and "one call" in answer["fix"]
    (setting,) = command.run("kept").to_json()["settings"]
    assert (setting["cause"], setting["line"], setting["paired"]) == ("separate_fetches", 13, False)
    assert "use `loopbench check`" in command("tune", "kept", status=2).stderr
    with pytest.raises(AssertionError, match="score.py:13 and score.py:14"):
        loopbench.assert_schedule_independent(command.folder / "kept")


@pytest.mark.slow
def test_keras_script_with_a_loop_and_two_pipelines(command):
    command.write(
        "fit.py",
        """\
        import keras
        import numpy as np
        import tensorflow as tf
        keras.utils.set_random_seed(1)
        pairs = np.arange(240, dtype="float32").reshape(40, 3, 2), np.arange(40.0)
        train = tf.data.Dataset.from_tensor_slices(pairs).cache("cached").shuffle(40)
        train = train.map(lambda x, y: (x + tf.random.normal([3, 2]), y), 4).batch(8)
        held_out = tf.data.Dataset.from_tensor_slices(pairs).batch(16, drop_remainder=True)
        next(iter(train.take(1)))
        model = keras.Sequential([keras.layers.SimpleRNN(2), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(train, validation_data=held_out, verbose=0)
        model.predict(pairs[0], verbose=0)
        """,
    )
    command("record", "fit.py", "--out", "kept")
    for file in command.folder.glob("cached*"):
        file.unlink()
    (setting,) = command.run("kept", call="pipeline").to_json()["settings"]
    assert setting["cause"] == "shared_random" and not list(command.folder.glob("cached*"))
    answer = loopbench.check(command.folder / "kept").to_json()
    train, held_out = answer["pipelines"]
    assert causes(train) == [("shared_random", 7), ("shuffle", 6)]
    assert causes(held_out) == [("dropped_batch", 8)]
    assert (train["lost"], held_out["lost"]) == (0, 8)
    assert answer["of_loops"] == "cannot_vary"


BESIDE_A_LOOP = """\
import os, time
import tensorflow as tf
tf.random.set_seed(1)

def delayed(n):
    time.sleep(os.urandom(1)[0] / 50_000)
    return n

def noisy(n):
    with tf.control_dependencies([tf.numpy_function(delayed, [n], tf.int64)]):
        return tf.random.normal([])

list(tf.data.Dataset.range(99).{stage})
tf.function(lambda: tf.map_fn(tf.square, tf.range(3)))()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "cause", "verdict"),
    [
        ("batch(2, drop_remainder=True)", "dropped_batch", "cannot_vary"),
        # The delays put the draws in another order in every reading, whatever the schedule.
        ("map(noisy, num_parallel_calls=4)", "shared_random", "varies"),
    ],
)
def test_only_a_pipelines_race_changes_the_verdict_of_a_loop(command, stage, cause, verdict):
    command.write("both.py", BESIDE_A_LOOP.format(stage=stage))
    answer = loopbench.check(command.folder / "both.py").to_json()
    assert (answer["of_loops"], answer["verdict"]) == ("cannot_vary", verdict)
    assert answer["pipelines"][0]["cause"] == cause


def test_op_determinism_ends_the_race_and_an_unreadable_pipeline_costs_no_other(command):
    command.write(
        "sure.py",
        """\
        import os
        import tensorflow as tf
        tf.random.set_seed(1)
        tf.config.experimental.enable_op_determinism()
        list(tf.data.TextLineDataset("rows"))
        os.remove("rows")
        list(tf.data.Dataset.range(99).map(lambda _: tf.random.normal([]), num_parallel_calls=4))
        """,
    )
    command.write("rows", "one")
    gone, noisy = command.json("check", "sure.py", "--to-end")["pipelines"]
    assert "must still be there" in gone["error"]
    assert (noisy["causes"], noisy["repeatable"]) == ([], True)


def test_pipelines_from_one_line_are_told_apart_by_their_flags(tmp_path):
    def build(training):
        return tf.data.Dataset.range(5).shuffle(5).batch(2, drop_remainder=training)

    with loopbench.record(out=tmp_path / "kept") as calls:
        for training in (False, True, False, True):
            list(build(training))
    assert len(calls.to_json()["pipelines"]) == 2


def test_an_iterator_is_a_pipeline_for_each_of_its_datasets(tmp_path):
    with loopbench.record(out=tmp_path / "kept") as calls, tf.Graph().as_default():
        plain = v1.data.Dataset.range(9)
        mixed = v1.data.Dataset.range(9).shuffle(9)
        iterator = v1.data.Iterator.from_structure(tf.int64, [])
        taken = iterator.get_next()
        with v1.Session() as session:
            for dataset in (plain, mixed):
                session.run(iterator.make_initializer(dataset))
                session.run(taken)
    answers = loopbench.check(calls).to_json()["pipelines"]
    assert [answer["cause"] for answer in answers] == [None, "unseeded_shuffle"]


def test_a_script_that_fails_is_not_answered_for_its_pipeline(command):
    command.write("early.py", "import tensorflow as tf\nlist(tf.data.Dataset.range(3))\n1 / 0\n")
    assert "ZeroDivisionError" in command("check", "early.py", status=1).stderr


def test_a_callable_that_returns_a_dataset():
    def sound():
        return tf.data.Dataset.range(20).map(lambda n: 2 * n, num_parallel_calls=2).batch(4)

    answer = loopbench.assert_schedule_independent(sound).to_json()
    assert (answer["verdict"], answer["cause"]) == ("not_seen", None)
    assert answer["pipelines"][0]["repeatable"] is True


def fetches_of(folder, runs):
    """How many runs the recorded pipeline is read with, once `runs` has used its tensors."""
    with (
        hearing_recorder(folder) as private,
        recording(folder, private, "test", pipelines="all") as recorder,
        tf.Graph().as_default(),
    ):
        dataset = v1.data.Dataset.from_tensor_slices(([1.0, 2.0], [3.0, 4.0])).repeat()
        iterator = v1.data.make_initializable_iterator(dataset)
        with v1.Session() as session:
            session.run(iterator.initializer)
            for fetch in runs(*iterator.get_next(), iterator.initializer):
                session.run(fetch)
    (pipeline,) = recorder.finish().pipelines
    saved = (folder / "data" / pipeline.saved).read_text()
    return len(SavedPipeline.model_validate_json(saved).calls)


@pytest.mark.parametrize(
    ("runs", "count"),
    [
        (lambda x, y, _: [x * 2, y] * 3, 2),
        (lambda x, y, _: [x, *[x, y] * 3], 2),
        (lambda x, y, _: [[x, y]] * 3, 1),
        (lambda x, y, _: [x * y, x - y, x] * 3, 1),
        (lambda x, y, _: [x, x, y, y], 1),
        (lambda x, y, restart: [x, restart, y], 1),
    ],
    ids=["in turn", "after a look", "together", "overlapping", "one part through", "restarted"],
)
def test_only_runs_that_take_turns_with_other_parts_are_separate(tmp_path, runs, count):
    assert fetches_of(tmp_path, runs) == count


def test_a_dataset_that_a_function_loops_over_is_found(tmp_path):
    @tf.function
    def total(dataset):
        found = tf.constant(0, tf.int64)
        for n in dataset:
            found += n
        return found

    with loopbench.record(out=tmp_path / "kept") as calls:
        passed = tf.data.Dataset.range(5)
        captured = tf.data.Dataset.range(6)
        assert total(passed) == 10
        assert tf.function(lambda: total.python_function(captured))() == 15
    texts = [pipeline["source"]["text"] for pipeline in calls.to_json()["pipelines"]]
    assert [text.split()[0] for text in texts] == ["passed", "captured"]


@pytest.mark.slow
def test_a_leak_decides_the_verdict_beside_a_loop_but_is_no_matter_of_schedule(command):
    command.write(
        "leak.py",
        """\
        import tensorflow as tf
        tf.random.set_seed(1)
        samples = tf.data.Dataset.range(50).shuffle(50)
        list(samples)
        seen = {int(n) for n in samples.take(40)}
        print("leaked", sum(int(n) in seen for n in samples.skip(40)))
        tf.function(lambda: tf.map_fn(tf.square, tf.range(3)))()
        """,
    )
    said = command("record", "leak.py", "--out", "kept")
    answer = command.json("check", "kept", status=1)
    assert (answer["verdict"], answer["of_loops"]) == ("mismatched", "cannot_vary")
    assert (answer["cause"], answer["line"], answer["confirmed"]) == ("leaky_split", 3, True)
    (leaky,) = (pipeline for pipeline in answer["pipelines"] if pipeline["leaked"])
    assert leaky["held_out"] == 10 and f"leaked {leaky['leaked']}\n" in said.stdout + said.stderr
    assert loopbench.assert_schedule_independent(command.folder / "kept").verdict == "cannot_vary"


def test_a_peek_before_the_cache_is_full_is_no_leak(tmp_path):
    with loopbench.record(out=tmp_path / "kept") as calls:
        samples = tf.data.Dataset.range(50).shuffle(50, 1).cache()
        train, held_out = samples.take(40).batch(4), samples.skip(40).batch(4)
        next(iter(train))
        for dataset in (samples, train, held_out):
            list(dataset)
    answer = loopbench.check(calls).to_json()
    assert (answer["verdict"], answer["pipelines"][0]["leaked"]) == ("not_seen", 0)


def leave_early(dataset, count):
    seen = set()
    for number, batch in enumerate(dataset, 1):
        seen.update(batch.numpy().tolist())
        if number == count:
            break
    return seen


def read_on_in_a_graph(dataset, count):
    iterator, step = iter(dataset), tf.function(lambda iterator: next(iterator))
    batches = [next(iterator), *(step(iterator) for _ in range(9))]
    return {n for batch in batches for n in batch.numpy().tolist()}


@pytest.mark.parametrize(
    ("stage", "read"),
    [
        (lambda part: part, leave_early),
        (lambda part: part.repeat(), leave_early),
        (lambda part: part, read_on_in_a_graph),
    ],
    ids=["left", "left_behind_another_stage", "read_on"],
)
def test_a_pass_leaks_only_as_far_as_it_was_read(tmp_path, stage, read):
    with loopbench.record(out=tmp_path / "kept") as calls:
        samples = tf.data.Dataset.range(50).shuffle(50, 1)
        trained = read(stage(samples.take(40)).batch(4), 3)
        held_out = leave_early(samples.skip(40).batch(4), None)
    counts = [pipeline["leaked"] for pipeline in loopbench.check(calls).to_json()["pipelines"]]
    assert counts[0] == len(trained & held_out)


@pytest.mark.parametrize("steps", [2, 10])
def test_a_leak_is_an_estimate_unless_a_graph_read_the_whole_pass(tmp_path, steps):
    with loopbench.record(out=tmp_path / "kept") as calls:
        samples = tf.data.Dataset.range(50).shuffle(50, 1)
        iterator, step = iter(samples.take(40).batch(4)), tf.function(lambda it: next(it))
        for _ in range(steps):
            step(iterator)
        list(samples.skip(40))
    pipeline = loopbench.check(calls).to_json()["pipelines"][0]
    assert pipeline["leaked"] and pipeline["leaked_is_estimate"] == (steps < 10)


IMAGES = """\
import keras
import numpy as np
import tensorflow as tf
keras.utils.set_random_seed(1)
for n in range(40):
    image = tf.io.encode_png(np.full((4, 4, 3), n, "uint8"))
    tf.io.write_file(f"images/{n % 2}/{n}.png", image)
def load(**options):
    return keras.utils.image_dataset_from_directory("images", **SIZES, **options)
model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])
model.compile("sgd", "mae")
SIZES = {"image_size": (4, 4), "batch_size": 4}
"""


@pytest.mark.slow
def test_keras_validates_on_what_it_trains_on(command):
    rest = "data = load()\nmodel.fit(data.skip(2), validation_data=data.take(2), epochs=2)\n"
    command.write("fit.py", IMAGES + rest)
    answer = command.json("check", "fit.py", status=1)
    assert (answer["verdict"], answer["cause"], answer["line"]) == ("mismatched", "leaky_split", 9)
    assert answer["pipelines"][0]["held_out"] == 8 and "validation_split" in answer["fix"]


@pytest.mark.slow
def test_predict_on_a_shuffled_dataset_is_pointed_out(command):
    rest = """\
model.evaluate(load())
model.predict(load())
model.predict(load(shuffle=False))
model.predict(load().cache())
"""
    command.write("score.py", IMAGES + rest)
    answer = command.json("check", "score.py")
    said = [("shuffled_predict", 9) in causes(pipeline) for pipeline in answer["pipelines"]]
    assert answer["verdict"] != "mismatched" and said == [False, True, False, False]
    assert answer["pipelines"][1]["confirmed"]
