"""`check` on whole scripts: why two runs differ, and whether its diff ends that.

A line that ends in `# cause` is to be blamed, in the order of the lines unless it has a number.
"""

import shlex
import subprocess
import sys
import textwrap
from importlib.metadata import version

import pytest

import loopbench

slow = pytest.mark.slow
IMPORTS = "import os, random, time\n\nimport numpy as np\nimport tensorflow as tf\n\n"
DOUBLE = "double = tf.function(lambda x: x * 2)\n"

UNSEEDED = {
    "own_numpy": """
        picker = np.random.default_rng()  # cause
        print("result", tf.function(tf.cumsum)(picker.permutation(50)).numpy())
    """,
    "eager": """
        print("result", tf.random.normal([3]).numpy())  # cause
    """,
    "while_tracing": """
        @tf.function
        def shifted(x):
            if x > 0:
                x += random.random()  # cause
            return x

        print("result", float(shifted(tf.constant(1.0, tf.float64))))
    """,
    "in_a_graph": """
        @tf.function
        def dropped(x):
            return tf.nn.dropout(x, 0.5)  # cause

        print("result", dropped(tf.ones(64)).numpy())
    """,
    "after_the_last_call": """
        total = tf.function(tf.reduce_sum)(tf.ones(3))
        print("result", float(total) + np.random.rand())  # cause
    """,
    "seed_of_none": """
        np.random.seed(os.environ.get("SEED"))
        print("result", double(np.random.rand(2)).numpy())  # cause
    """,
    "none_by_name": """
        def noise(seed=None):
            return np.random.RandomState(seed).rand(2)  # cause

        print("result", double(noise()).numpy())
    """,
    "held_by_a_class": """
        import pickle

        class Noise:
            draw = np.random.normal

        assert callable(pickle.loads(pickle.dumps(np.random.normal)))
        print("result", double(Noise().draw(0, 1, 2)).numpy())  # cause
    """,
    "own_tensorflow": """
        dice = tf.random.Generator.from_non_deterministic_state()  # cause
        print("result", dice.normal([3]).numpy())
    """,
    "random_state": """
        fixed = np.random.RandomState(1)
        loose = np.random.RandomState()  # cause
        print("result", tf.add(fixed.rand(2), loose.rand(2)).numpy())
    """,
    "compiled": """
        tf.random.set_seed(3)

        @tf.function(jit_compile=True)
        def jitter(x):
            return x + tf.random.uniform([4])  # cause

        print("result", jitter(tf.zeros(4)).numpy())
    """,
    "own_graph": """
        tf.random.normal([1])
        with tf.Graph().as_default():
            w = tf.compat.v1.get_variable("w", [3])  # cause
            with tf.compat.v1.Session() as session:
                session.run(w.initializer)
                print("result", session.run(w))
    """,
    "keras": """
        np.random.seed(1)
        tf.random.set_seed(1)
        layer = tf.keras.layers.Dense(2)  # cause
        print("result", tf.keras.Sequential([layer]).predict(np.ones((1, 3)), verbose=0))
    """,
    "only_weights": """
        w = tf.Variable(tf.ones(4))
        for row in tf.data.Dataset.range(40, output_type=tf.float32).shuffle(40):  # cause
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.sin(w * row))
            w.assign_sub(0.1 * tape.gradient(loss, w))
        os.write(1, f"result {w.numpy()}".encode())
    """,
    "beside_one_that_feeds_nothing": """
        rng = np.random.default_rng()  # cause
        label = f"run-{random.random()}"
        print("result", tf.function(tf.cumsum)(rng.normal(size=4)).numpy())
    """,
}
_QUICK = ("own_numpy", "eager")

STEADY = {
    "times": """
        import logging, tempfile
        logging.basicConfig(level=logging.INFO)
        start, folder = time.perf_counter(), tempfile.mkdtemp()
        for step in range(3):
            y = double(tf.ones(2) * step)
            print(f"\\r{step} {time.time()}", end="")
            logging.info("step %d took %.9f s", step, time.perf_counter() - start)
        print("saved to", folder, double)
        print(time.perf_counter() - start)
        print("step", step, "rate", step / (time.perf_counter() - start))
        print("result", y.numpy(), f"{(time.perf_counter() - start) * 1000:.6f} ms")
    """,
    "random_warm_up": """
        double(np.random.rand(4))
        print("result", double(np.ones(4)).numpy())
    """,
    "overwritten_weights": """
        w = tf.Variable(tf.random.normal([3]))
        double(tf.ones(3))
        w.assign([1.0, 2.0, 3.0])
        print("result", double(w.value()).numpy())
    """,
    "process_id": """
        print("process", os.getpid(), os.urandom(8).hex())
        print("result", double(tf.ones(2)).numpy())
    """,
    "time_as_an_argument": """
        spent = tf.function(lambda seconds: seconds * 1000)
        spent(tf.constant(time.perf_counter(), tf.float64))
        print("result", double(tf.ones(2)).numpy())
    """,
}


def write(command, body):
    text = IMPORTS + DOUBLE + textwrap.dedent(body)
    command.write("script.py", text)
    return [n for n, line in enumerate(text.splitlines(), 1) if line.endswith("# cause")]


def plain_results(command, diff, runs=3):
    subprocess.run(
        ["patch", "-p0", "--fuzz=0"], input=diff.encode(), cwd=command.folder, check=True
    )
    run = [sys.executable, "script.py"]
    outputs = (
        subprocess.run(run, cwd=command.folder, capture_output=True, check=True).stdout
        for _ in range(runs)
    )
    return {output[output.index(b"result") :] for output in outputs}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in _QUICK else slow) for name in UNSEEDED]
)
def test_a_missing_seed_is_named_and_its_diff_confirmed(command, name):
    if name == "compiled" and version("tensorflow").startswith("2.16."):
        pytest.skip("XLA repeats its numbers there once a seed is set")
    lines = write(command, UNSEEDED[name])
    answer = command.json("check", "script.py", status=1)
    assert (answer["verdict"], answer["cause"], answer["confirmed"]) == ("varies", "unseeded", True)
    assert answer["lines"] == [answer["line"]] == lines
    assert answer["first_difference"] and answer["diff"].startswith("--- script.py")


@slow
def test_one_command_ends_with_the_whole_diff_and_plain_runs_then_agree(command, cold):
    lines = write(
        command,
        """
        tf.random.set_seed(2)
        words = "a rose is a rose by any other name that we may give to it".split()
        numbers = {word: n for n, word in enumerate(set(words))}  # cause
        ids = double(tf.constant([numbers[word] for word in words], tf.float32))
        rows = double(np.random.rand(8, 64, 64).astype("float32"))  # cause

        @tf.function
        def noisy(rows):
            return tf.map_fn(lambda x: (x @ x)[0] + tf.random.normal([64]), rows)  # cause

        print("result", ids.numpy(), noisy(rows).numpy()[:, 0])
        """,
    )
    answer = command.json("check", "script.py", status=1)
    causes = {(cause["cause"], cause["line"]) for cause in answer["runs"]["causes"]}
    assert causes == set(zip(("hash_order", "unseeded", "race"), lines, strict=True))
    assert answer["cause"] == "hash_order" and answer["confirmed"]
    assert len(plain_results(command, answer["diff"])) == 1


@slow
def test_a_hash_that_no_set_explains_is_still_told_from_the_outside(command, cold):
    write(command, 'print("result", double(tf.constant(hash("word"))).numpy())')
    answer = command.json("check", "script.py", status=1)
    assert (answer["cause"], answer["diff"]) == ("hash_order", None)


@slow
def test_a_hash_seed_that_the_user_set_is_kept(command, cold, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    write(command, 'print("result", list(set("abcdefghij")), double(tf.ones(1)).numpy())')
    assert command.json("check", "script.py")["verdict"] == "cannot_vary"


def test_a_value_from_outside_is_named_by_its_call_and_argument(command):
    (line,) = write(
        command,
        """
        scaled = tf.function(lambda x, factor: x * factor)
        for step in range(3):
            factor = time.perf_counter() if step else 1.0
            y = scaled(np.ones(2), np.float64(factor))  # cause
        print("result", y.numpy())
        """,
    )
    answer = command.json("check", "script.py", status=1)
    assert (answer["cause"], answer["line"], answer["diff"]) == ("outside", line, None)
    first = answer["first_difference"]
    assert (first["what"], first["name"], first["number"]) == ("input", "factor", 2)


@slow
def test_a_seed_from_the_clock_is_blamed_and_not_the_generator(command):
    body = """
        rng = np.random.default_rng(time.time_ns())  # cause
        print("result", double(rng.normal(size=2)).numpy())
    """
    (line,) = write(command, body)
    answer = command.json("check", "script.py", status=1)
    assert (answer["cause"], answer["line"], answer["confirmed"]) == ("outside", line, True)


@slow
def test_a_generator_that_is_made_anew_for_each_step_gets_no_fixed_seed(command):
    body = """
        for _ in range(3):
            y = double(np.random.default_rng().normal(size=2))  # cause
        print("result", y.numpy())
    """
    (line,) = write(command, body)
    answer = command.json("check", "script.py", status=1)
    assert (answer["cause"], answer["line"], answer["diff"]) == ("unseeded", line, None)


@slow
def test_a_diff_that_leaves_a_difference_is_not_confirmed(command):
    write(
        command,
        """
        y = double(np.random.rand(2))
        print("result", double(y * time.perf_counter()).numpy())
        """,
    )
    answer = command.json("check", "script.py", status=1)
    assert [cause["cause"] for cause in answer["runs"]["causes"]] == ["unseeded", "outside"]
    assert answer["diff"] and answer["confirmed"] is False


@slow
@pytest.mark.parametrize("result", ["double(np.random.rand(2)).numpy()", "np.random.rand(2)"])
def test_a_line_that_always_differs_hides_no_cause(command, result):
    (line,) = write(command, f"print(os.urandom(8).hex())\nprint({result})  # cause")
    answer = command.json("check", "script.py", status=1)
    assert (answer["cause"], answer["line"], answer["first_difference"]["line"]) == (
        "unseeded",
        line,
        line,
    )
    assert answer["runs"]["remaining"]["line"] == line - 1


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "times" else slow) for name in STEADY]
)
def test_a_steady_script_is_not_accused(command, name):
    write(command, STEADY[name])
    answer = command.json("check", "script.py")
    assert answer["verdict"] == ("cannot_vary" if name == "times" else "not_seen")
    assert (answer["cause"], answer["diff"]) == (None, None)


@slow
@pytest.mark.parametrize(
    "body",
    [
        "t = time.time()\nprint(f'{os.urandom(8).hex()} in {(time.time() - t) / 9:.0f}')",
        "for n in range(1 + os.getpid() % 9973):\n    print('again')",
        "np.random.seed(time.time_ns() % 2**32)\nlabel = np.random.rand(3)",
        "import io, sys\nsys.stdout = io.StringIO()\nprint(os.urandom(8))",
    ],
    ids=["beside_a_time", "how_often", "unused_seed", "own_stdout"],
)
def test_what_may_differ_unseen_rules_out_a_proof(command, body):
    write(command, f"print(double(tf.ones(1)).numpy())\n{body}")
    assert command.json("check", "script.py")["verdict"] == "not_seen"


@slow
@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("np.savez('out', os.urandom(8))", "out.npz"),
        ("never_closed = open('out.txt', 'w')\nnever_closed.write(os.urandom(8).hex())", "out.txt"),
        ("os.system('head -c 8 /dev/urandom > child.bin')", "child.bin"),
    ],
)
def test_a_file_that_differs_rules_out_a_proof(command, body, name):
    write(command, f"print(double(tf.ones(1)).numpy())\n{body}")
    answer = command.json("check", "script.py")
    assert answer["verdict"] == "not_seen" and f"written to {name}" in answer["reason"]


@slow
def test_a_seed_that_reaches_only_a_file_is_a_cause(command):
    body = "print(double(tf.ones(1)).numpy())\nnp.save('out', np.random.rand(3))  # cause"
    (line,) = write(command, body)
    answer = command.json("check", "script.py", status=1)
    assert (answer["cause"], answer["line"], answer["confirmed"]) == ("unseeded", line, True)
    assert answer["first_difference"]["name"] == "out.npy"


@slow
def test_times_in_files_and_in_their_names_are_no_difference(command):
    body = """
        import datetime, gzip

        tf.keras.utils.set_random_seed(1)
        model = tf.keras.Sequential([tf.keras.Input([2]), tf.keras.layers.Dense(1)])
        model.save("model.keras")
        model.save_weights("model.weights.h5")
        state = tf.train.Checkpoint(w=tf.Variable(1.0))
        tf.train.CheckpointManager(state, "checkpoints", 1).save()
        tf.summary.create_file_writer("logs").close()
        np.savez(f"run-{time.time_ns()}", double(tf.ones(1)))
        with gzip.open("log.gz", "wt") as log:
            log.write(f"{datetime.datetime.now()} took {time.process_time()} s")
    """
    write(command, body)
    answer = command.json("check", "script.py")
    assert (answer["runs"]["runs"] > 1, answer["first_difference"]) == (True, None)


@slow
def test_a_loop_whose_length_comes_from_outside_is_named(command):
    body = """
        x = tf.ones(1)
        for _ in range(1 + os.getpid() % 997):
            x = double(x) / 2 + 1  # cause
        print("result", tf.function(tf.sin)(x).numpy())
    """
    (line,) = write(command, body)
    answer = command.json("check", "script.py", status=1)
    assert (answer["cause"], answer["line"]) == ("outside", line)


@slow
def test_a_dataset_that_reads_a_changing_variable_is_never_proved_or_called_outside(command):
    body = """
        level = tf.Variable(1.0)
        doses = tf.data.Dataset.range(30, output_type=tf.float32).map(lambda x: x * level)  # cause
        for dose in doses.prefetch(3):
            level.assign(tf.cos(double(dose)))
        print("result", float(level))
    """
    (line,) = write(command, body)
    answer = loopbench.check(command.folder / "script.py")
    if answer.verdict == "varies":
        assert (answer.cause, answer.line) == ("race", line)
    else:
        assert answer.verdict == "not_seen" and f"script.py:{line} that" in answer.reason


LATE_RACE = """
    tf.random.set_seed(1)

    @tf.function
    def noise(count):
        return tf.map_fn(lambda _: tf.random.normal([]), tf.zeros(count))  # cause

    @tf.function
    def slow(x):
        for _ in tf.range(50):
            x = tf.tanh(x @ x)
        return x[0, 0]

    print("result", [noise(tf.constant(n)).numpy() for n in (1, 2, 3)], slow(tf.eye(200)).numpy())
"""


@slow
def test_a_race_in_a_later_call_of_a_quicker_graph_has_a_witness_that_replays(command):
    (line,) = write(command, LATE_RACE)
    text = command("check", "script.py", status=1).stdout
    assert f"script.py:{line} " in text and "parallel_iterations=1)" in text
    replays = [shlex.split(row)[1:] for row in text.splitlines() if "loopbench replay" in row]
    assert len({str(command.json(*arguments)["result"]) for arguments in replays}) == 2


@slow
@pytest.mark.parametrize("is_taken", ["False", "step > 0"])
def test_a_diff_that_leaves_a_race_possible_is_not_confirmed(command, is_taken):
    """The recorded call does not take the branch, so no order can be forced in it."""
    body = f"""
        tf.random.set_seed(1)

        @tf.function
        def jittered(rows, is_noisy):
            if is_noisy:
                rows = tf.map_fn(lambda x: x + tf.random.normal([]), rows)  # cause
            return rows

        for step in range(2):
            print("result", jittered(np.random.rand(2).astype("f"), tf.constant({is_taken})))
    """
    (line,) = write(command, body)
    answer = command.json("check", "script.py", status=1)
    left = [race["line"] for race in answer["runs"]["open_races"]]
    is_serial = "parallel_iterations=1" in answer["diff"]
    assert (answer["confirmed"], left) == ((True, []) if is_serial else (False, [line]))


@slow
def test_a_setting_asks_only_about_the_order_of_ops_and_the_first_line_says_so(command):
    write(command, LATE_RACE.replace("tf.eye(200)", "tf.eye(200) * np.random.rand()"))
    answer = command.json("check", "script.py", "-p", 1)
    assert (answer["verdict"], answer["runs"]) == ("cannot_vary", None)
    assert answer["covered"] == "the order of ops in 2 calls at parallel_iterations=1"


@slow
def test_the_assertion_is_about_the_schedule_only(command):
    write(command, "print(tf.function(lambda x: tf.map_fn(double, x))(np.random.rand(3)))")
    assert loopbench.assert_schedule_independent(command.folder / "script.py").runs is None


@slow
def test_a_race_in_a_graph_without_a_loop_is_found(command):
    lines = write(
        command,
        """
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            w = tf.Variable(0.0)
            writes = [w.assign(1.0, read_value=False), w.assign(2.0, read_value=False)]  # cause
            session.run(w.initializer)
            session.run(writes)
            print("result", session.run(w))
        """,
    )
    answer = command.json("check", "script.py", status=1)
    assert (answer["cause"], answer["lines"], answer["confirmed"]) == ("race", lines, False)


@slow
@pytest.mark.parametrize("wrapper", ["tf.function", ""])
def test_a_sum_on_several_threads_is_never_proved(command, wrapper):
    (line,) = write(
        command,
        f"""
        rng = np.random.default_rng(0)
        table, ids = tf.Variable(tf.zeros((500, 16))), rng.integers(0, 500, 9000)
        add = {wrapper}(lambda rows, ids: table.scatter_add(tf.IndexedSlices(rows, ids)))  # cause
        for _ in range(20):
            add(rng.normal(size=(9000, 16)).astype("float32"), ids)
        print("result", table.numpy().sum())
        """,
    )
    done = subprocess.run(
        [sys.executable, "-m", "loopbench", "check", "script.py"],
        cwd=command.folder,
        capture_output=True,
        text=True,
    )
    assert f"script.py:{line}" in done.stdout and "cannot_vary" not in done.stdout
    assert ("Cause (op_order)" in done.stdout) == (done.returncode == 1)


@slow
@pytest.mark.parametrize("step", ["double(tf.ones(1))", "tf.add(1, 1)"])
def test_a_script_that_had_to_be_stopped_is_not_proved(command, step):
    write(command, f"while True:\n    {step}\n    time.sleep(0.01)")
    answer = command.json("check", "script.py")
    assert answer["verdict"] == "not_seen" and "stopped before its end" in answer["reason"]


@slow
def test_a_call_that_cannot_be_recorded_is_named_and_the_runs_still_answer(command):
    body = """
        queue = tf.queue.FIFOQueue(3, tf.float32, shapes=[])
        queue.enqueue(1.0)
        print("result", float(tf.function(lambda: queue.dequeue())()))
    """
    write(command, body)
    answer = command.json("check", "script.py")
    assert answer["verdict"] == "not_seen" and "was left out" in answer["reason"]
    assert answer["runs"]["runs"] == 2


def test_a_file_that_only_defines_functions_is_refused(command):
    write(command, "")
    assert "file.py:function" in command("check", "script.py", status=2).stderr
