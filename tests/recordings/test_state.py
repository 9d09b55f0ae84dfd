"""A recording gives back each kind of state, or says why it cannot."""

import json
import pickle
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import loopbench
from loopbench.protocol import recording
from loopbench.worker.saved.store import Store

v1 = tf.compat.v1
WORD, WEIGHT = "swordfish", 7340033
FORMAT_1 = Path(__file__).parent / "format1"


def summing(term, n=3):
    def body(i, total):
        return i + 1, total + tf.cast(tf.reduce_sum(term(i)), tf.float32)

    return tf.while_loop(lambda i, _: i < n, body, [0, 0.0])[1]


def in_function(term):
    return tf.function(lambda: summing(term))()


def replayed(calls, command, budget):
    run = command.run(calls, parallel_iterations=[1], calls=6, budget=budget)
    assert not run.problems
    answer = run.to_json()
    assert answer["recordings"][0]["reproduced"] == "identical"
    (result,) = answer["settings"][0]["results"]
    return result


def mutable_table():
    table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, [0.0, 0.0])
    table.insert([0], [[1.0, 2.0]])

    def term(i):
        table.insert([i + 1], table.lookup([i]) * 2)
        table.insert([0], [[5.0, 5.0]])
        return table.lookup([i + 1])

    return in_function(term)


def shuffled_iterator():
    iterator = iter(tf.data.Dataset.range(8).shuffle(8, seed=1).map(lambda n: n * n))
    next(iterator)
    return in_function(lambda i: next(iterator))


def generator_from_its_start():
    spec = tf.TensorSpec([], tf.int32)
    iterator = iter(tf.data.Dataset.from_generator(lambda: range(5, 9), output_signature=spec))
    return in_function(lambda i: next(iterator))


def dataset_argument():
    @tf.function
    def total(rows):
        found = 0.0
        for row in rows:
            found += tf.cast(row, tf.float32)
        return found + summing(tf.square)

    return total(tf.data.Dataset.range(5))


def random_generator():
    generator = tf.random.Generator.from_seed(3)
    generator.normal([4])
    return in_function(lambda i: generator.normal([]))


def variable_shared_with_a_callback():
    shared = tf.Variable(1.0)

    def term(i):
        return tf.py_function(
            lambda now: shared * 10 + now, [shared.assign_add(1.0) + 0], tf.float32
        )

    return in_function(term)


def odd_tensors():
    @tf.function
    def total(rows, text, half):
        lengths = tf.cast(tf.strings.length(text), tf.float32)
        return summing(lambda i: tf.reduce_sum(rows[i]) + lengths + tf.cast(half, tf.float32))

    rows = tf.ragged.constant([[1.0], [], [2.0, 3.0]])
    return total(rows, tf.constant(b"a\xff\0"), tf.constant(1.5, tf.bfloat16))


def session_with_table_and_iterator():
    with tf.Graph().as_default() as graph:
        start = v1.placeholder(tf.int64, [])
        iterator = v1.data.make_initializable_iterator(tf.data.Dataset.range(start, 20))
        keys = tf.range(20, dtype=tf.int64)
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, keys * 3), -1)
        first, total = iterator.get_next(), summing(lambda i: table.lookup(iterator.get_next()))
        with v1.Session() as session:
            session.run(v1.tables_initializer())
            graph.finalize()
            session.run(iterator.initializer, {start: 4})
            session.run(first)
            return session.run(total)


def session_callable_with_a_fed_inner_tensor():
    with tf.Graph().as_default():
        left, right = tf.unstack(tf.constant([1.0, 2.0]))
        weight = v1.get_variable("weight", initializer=2.0, use_resource=True)
        total = summing(lambda i: left * weight + right)
        with v1.Session() as session:
            session.run(weight.initializer)
            session.run(weight.assign(5.0))
            return session.make_callable(total, [right])(100.0)


@pytest.mark.parametrize("budget", [0, pytest.param(0.1, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "program",
    [
        mutable_table,
        pytest.param(shuffled_iterator, marks=pytest.mark.slow),
        pytest.param(generator_from_its_start, marks=pytest.mark.slow),
        pytest.param(dataset_argument, marks=pytest.mark.slow),
        pytest.param(random_generator, marks=pytest.mark.slow),
        variable_shared_with_a_callback,
        odd_tensors,
        session_with_table_and_iterator,
        session_callable_with_a_fed_inner_tensor,
    ],
)
def test_every_call_of_a_recording_gives_the_programs_own_result(program, command, budget):
    with loopbench.record() as calls:
        own = float(program())
    assert float(program()) == own  # recording did not change what the program computes
    assert replayed(calls, command, budget) == own


def test_a_resource_that_cannot_be_saved_gets_a_fix_that_works(tmp_path):
    queue = tf.queue.FIFOQueue(9, tf.float32, [[]])
    queue.enqueue_many([[1.0] * 6])
    with pytest.raises(loopbench.InputError, match="Queue.*outside the call and pass the values"):
        loopbench.check(lambda: in_function(lambda i: queue.dequeue()))
    fixed = tf.function(lambda values: summing(lambda i: values[i]))
    assert loopbench.check(fixed, args=(queue.dequeue_many(3),)).verdict == "cannot_vary"


def test_a_callback_that_cannot_be_saved_gets_a_fix_that_works():
    def calling(ask):
        return lambda: in_function(lambda i: tf.numpy_function(ask, [], tf.int64))

    database = sqlite3.connect(":memory:", check_same_thread=False)
    with pytest.raises(loopbench.InputError, match=r"test_state.py:\d+ .*inside the callback"):
        loopbench.inspect(calling(lambda: database.execute("select 1").fetchone()[0]))
    fixed = calling(lambda: sqlite3.connect(":memory:").execute("select 1").fetchone()[0])
    assert loopbench.inspect(fixed).recording.reproduced == "identical"


def test_a_large_tensor_is_stored_once_and_too_much_is_refused(tmp_path, monkeypatch):
    values = np.random.default_rng(0).random(500_000, np.float32)
    weights = tf.Variable(values)
    with loopbench.record(out=tmp_path / "kept") as calls:
        in_function(lambda i: weights * values)
        tf.function(lambda x: summing(lambda i: x + weights))(tf.constant(values))
    held = sum(file.stat().st_size for file in calls.path.rglob("*"))
    assert len(calls) == 2 and values.nbytes < held < 1.2 * values.nbytes
    monkeypatch.setattr(recording, "MOST_BYTES", values.nbytes // 2)
    with pytest.raises(loopbench.InputError, match="the limit is 976 KiB"):
        loopbench.check(lambda: in_function(lambda i: weights))


@pytest.mark.slow
def test_a_report_shows_no_data_or_weights_and_reading_a_run_unpickles_nothing(
    tmp_path, monkeypatch
):
    weight = tf.Variable(WEIGHT)

    @tf.function
    def echo(words):
        noise = tf.map_fn(
            lambda _: tf.numpy_function(abs, [tf.random.uniform([])], tf.float32, False),
            tf.zeros(3),
        )
        return words, weight.read_value(), noise

    runs = [
        loopbench.explain(echo, args=(tf.constant(WORD),), budget=0, out=tmp_path / "a").run,
        loopbench.run(
            echo,
            args=(tf.constant(WORD),),
            budget=0,
            calls=1,
            parallel_iterations=1,
            out=tmp_path / "b",
        ).path,
    ]
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    for run in runs:
        assert not (run / "recordings").exists()
        loopbench.write_report(run)
        for file in ("report.html", "summary.csv", "trace.json", "manifest.json"):
            assert WORD not in (text := (run / file).read_text()) and str(WEIGHT) not in text


@pytest.fixture
def stored(tmp_path):
    """A copy of a recording that an earlier loopbench wrote."""
    return Path(shutil.copytree(FORMAT_1, tmp_path / "stored"))


def edit(folder, change):
    data = json.loads((folder / "recording.json").read_text())
    change(data)
    (folder / "recording.json").write_text(json.dumps(data))


@pytest.mark.parametrize("call", ["scaled", "total"])
def test_a_stored_recording_opens_whole(stored, call):
    answer = loopbench.check(stored, call=call)
    assert (answer.verdict, answer.recording.reproduced) == ("cannot_vary", "identical")


def test_format_1_keeps_its_notes_and_each_pipelines_op_determinism(stored):
    def add_to(data):
        saved = Store(stored).put(json.dumps({"op_determinism": True}).encode())
        data["pipelines"] = [{"name": "pipeline", "source": None, "mode": "eager", "saved": saved}]
        data["notes"], data["calls"][0]["notes"] = ["Of the program."], ["Of the call."]

    edit(stored, add_to)
    found = recording.read_recording(stored)
    assert found.pipelines[0].surroundings.op_determinism
    assert found.calls[0].surroundings == recording.Surroundings(directory=found.directory)
    notes = loopbench.inspect(stored, call="scaled").recording.notes
    assert {"Of the program.", "Of the call."} <= set(notes)


def test_a_call_from_a_gpu_says_that_it_is_measured_on_the_cpu(stored):
    edit(stored, lambda data: data["calls"][0].update(device="GPU"))
    notes = loopbench.inspect(stored, call="scaled").recording.notes
    assert any("ran on a GPU" in note and "on the CPU" in note for note in notes)


def test_a_replay_that_gives_another_result_says_so(stored):
    def change_an_input(data):
        saved = json.loads((stored / "data" / data["calls"][1]["saved"]).read_text())
        (fed,) = saved["form"]["feeds"].values()
        fed["data"] = store.put(np.int32([9, 9, 9]).tobytes())
        data["calls"][1]["saved"] = store.put(json.dumps(saved).encode())

    store = Store(stored)
    edit(stored, change_an_input)
    found = loopbench.inspect(stored, call="total").recording
    assert found.reproduced == "different" and "has lost something" in found.notes[0]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda folder: edit(folder, lambda data: data.update(format=99)), "Upgrade loopbench"),
        (lambda folder: (folder / "recording.json").write_text("{"), "is damaged"),
        (lambda folder: edit(folder, lambda d: d["calls"][0].update(saved="../x")), "is damaged"),
        (lambda folder: shutil.rmtree(folder / "data"), "is missing"),
        (
            lambda folder: [f.write_bytes(b"") for f in folder.glob("data/*")],
            "has changed since it was recorded",
        ),
    ],
)
def test_a_damaged_or_newer_recording_is_refused(stored, spoil, said):
    spoil(stored)
    with pytest.raises(loopbench.InputError, match=said):
        loopbench.check(stored)
