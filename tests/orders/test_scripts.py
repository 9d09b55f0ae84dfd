"""`orders` and `replay` on scripts: calls without a loop, and the prints that are left out."""

import json

import pytest

SESSION = """\
    import sys
    import tensorflow.compat.v1 as tf
    tf.disable_eager_execution()
    weights = [tf.Variable(1, name=f"w{n}") for n in range(40)]
    bells = [tf.Print(tf.constant(n), [n], "bell:") for n in range(3)]
    done = bells[0]
    for bell in bells[1:]:
        with tf.control_dependencies([done]):
            done = tf.identity(bell)
    with tf.Session() as session:
        for weight in weights if "crowded" in sys.argv else weights[:2]:
            session.run(weight.initializer)
        assert "broken" not in sys.argv
        if "silent" not in sys.argv:
            session.run(done)
"""
DATASET = """\
    import sys
    import tensorflow as tf
    def load(x):
        tf.print("load:", x)
        return x
    def log(x):
        print("log", x)
        return x
    rows = tf.data.Dataset.range(4).map(load, num_parallel_calls=4)
    @tf.function
    def step(x):
        tf.print("in:", x)
        tf.print("out:", x)
    @tf.function
    def end():
        tf.print("end")
    @tf.function
    def read(iterator):
        for _ in tf.range(2):
            tf.print("got:", next(iterator))
    if "inside" in sys.argv:
        read(iter(rows))
    elif "only" in sys.argv:
        list(rows)
    else:
        for row in rows.map(lambda x: tf.numpy_function(log, [x], tf.int64)):
            step(row)
        end()
"""
FED_SESSION = """\
    import sys
    import tensorflow.compat.v1 as tf
    tf.disable_eager_execution()
    def load(x):
        return tf.Print(x, [x], "load:")
    rows = tf.data.Dataset.range(4).map(load, num_parallel_calls=4)
    with tf.Session() as session:
        if "queue" in sys.argv:
            row = tf.train.batch([load(tf.constant(1))], 2, num_threads=2)
        elif "one_shot" in sys.argv:
            row = tf.data.make_one_shot_iterator(rows).get_next()
        else:
            iterator = tf.data.make_initializable_iterator(rows)
            session.run(iterator.initializer)
            row = iterator.get_next()
        shown = tf.Print(row, [row], "row:")
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        session.run(shown)
        coordinator.request_stop()
        coordinator.join(threads)
"""
OWN_SESSION = """\
    import tensorflow as tf
    def main():
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            session.run([tf.print("left"), tf.print("right")])
"""


@pytest.fixture
def ask(command):
    """Gives the JSON of a command on a script."""

    def answer(text, *arguments, args=()):
        command.write("script.py", text)
        name, *flags = arguments
        return json.loads(command(name, "script.py", *flags, "--json", "--", *args).stdout)

    return answer


def left_out(answer):
    return {(left["kind"], left["source"]["line"], left["call"]) for left in answer["left_out"]}


@pytest.mark.parametrize("args", [[], pytest.param(["crowded"], marks=pytest.mark.slow)])
def test_a_call_with_prints_and_no_loop(ask, args):
    answer = ask(SESSION, "orders", "--list", args=args)
    assert (answer["allowed"], len(set(answer["orders"])), answer["left_out"]) == (6, 6, [])
    texts = {label: shown["first_text"] for label, shown in answer["prints"].items()}
    assert texts == {"bell": "[0]", "bell#2": "[1]", "bell#3": "[2]"}
    assert [
        (gap["kind"], gap["later"]["source"]["line"], gap["source"]["line"])
        for gap in answer["missing"]
    ] == [("misplaced", 5, 9)] * 2
    assert not any("Other calls" in note for note in answer["recording"]["notes"])


def test_its_orders_can_be_replayed(ask):
    assert ask(SESSION, "replay", "--all")["replayed"] == 6
    answer = ask(SESSION, "replay", "--order", "bell#3 bell bell#2")
    assert answer["printed"].split() == ["bell:[2]", "bell:[0]", "bell:[1]"]


@pytest.mark.parametrize(
    ("text", "name", "argument", "status", "message"),
    [
        (SESSION, "orders", "silent", 2, "none has a loop or a print"),
        (SESSION, "orders", "broken", 1, "AssertionError"),
        (SESSION, "run", "plain", 2, "give the script to `loopbench orders`"),
        (DATASET, "orders", "only", 2, "only in an input pipeline"),
    ],
    ids=["silent", "broken", "run", "only_a_dataset"],
)
def test_refusals(command, text, name, argument, status, message):
    command.write("script.py", text)
    assert message in command(name, "script.py", "--", argument, status=status).stderr


def test_a_function_that_runs_its_own_session(command):
    command.write("own.py", OWN_SESSION)
    assert command.json("orders", "own.py:main")["allowed"] == 2


def test_prints_beside_the_call_are_said_to_be_left_out(ask, command):
    answer = ask(DATASET, "orders")
    assert (answer["call"], answer["allowed"]) == ("step", 1)
    others = {("pipeline", 4, None), ("callback", 26, None)}
    assert left_out(answer) == {*others, ("other_call", 16, "end")}
    lines = command("orders", "script.py", "--call", "end").stdout.splitlines()
    assert "leaving out the prints in" in next(line for line in lines if "1 order" in line)


def test_so_are_those_of_a_dataset_that_the_call_reads(ask):
    answer = ask(DATASET, "orders", args=["inside"])
    assert (answer["events"], left_out(answer)) == ({"got": 2}, {("pipeline", 4, None)})


@pytest.mark.parametrize("feed", ["one_shot", "initialisable", "queue"])
def test_so_are_those_of_a_sessions_input(ask, feed):
    answer = ask(FED_SESSION, "orders", args=[feed])
    assert (answer["events"], left_out(answer)) == ({"row": 1}, {("pipeline", 5, None)})
