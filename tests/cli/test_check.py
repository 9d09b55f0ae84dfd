"""`loopbench check`, as a user runs it."""

import shlex

import pytest

LAST_WRITER = """\
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()

    def main(n=2):
        latest = tf.Variable(-1)

        def body(i, done):
            with tf.control_dependencies([latest.assign(i, read_value=False)]):
                done += 1
            return i + 1, done

        with tf.control_dependencies(tf.while_loop(lambda i, _: i < n, body, [0, 0])):
            return latest.read_value()
"""


@pytest.fixture(autouse=True)
def program(command):
    command.write("last writer.py", LAST_WRITER)


def test_a_race_exits_with_1_and_its_printed_commands_reproduce_it(command):
    text = command("check", "last writer.py:main", "-p", 3, "--param", "n=3", status=1).stdout
    assert text.startswith("varies") and "last writer.py:9 " in text and "Fix:" in text
    replays = [shlex.split(line)[1:] for line in text.splitlines() if "loopbench replay" in line]
    results = [command.json(*arguments)["result"] for arguments in replays]
    assert len(set(results)) == 2
    assert all(f"result = {result}" in text for result in results)


@pytest.mark.parametrize(
    ("setting", "status", "verdict", "lines"), [(1, 0, "cannot_vary", []), (2, 1, "varies", [9])]
)
def test_json(command, setting, status, verdict, lines):
    answer = command.json("check", "last writer.py:main", "-p", setting, status=status)
    assert (answer["verdict"], answer["lines"]) == (verdict, lines)
    assert len(answer["witness"] or ()) == 2 * len(lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py:main"], "absent.py"),
        (["last writer.py:main", "-p", "1,2"], "one whole number"),
        (["last writer.py:main", "--param", "n=1,5"], "params.n has 2 values"),
        (["last writer.py:main", "--mode", "eager,session"], "mode has 2 values"),
    ],
)
def test_bad_input(command, arguments, message):
    done = command("check", *arguments, "--json", status=2)
    assert message in done.stderr and not done.stdout
