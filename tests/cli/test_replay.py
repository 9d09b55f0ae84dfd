"""`loopbench replay`, as a user runs it."""

import pytest

COUNTER_FIRST = "i i i i i x x x x x"


def test_an_allowed_order_is_replayed(command):
    answer = command.json("replay", "counter_tensor", "-p", 5, "--order", COUNTER_FIRST)
    assert (answer["status"], answer["observed"]) == ("replayed", COUNTER_FIRST)
    assert (answer["result"], answer["reason"]) == (list(range(5, 15)), None)


def test_a_forbidden_order_exits_with_1(command):
    answer = command.json("replay", "counter_tensor", "-p", 4, "--order", COUNTER_FIRST, status=1)
    assert (answer["status"], answer["observed"]) == ("forbidden", None)
    assert "parallel_iterations=4" in answer["reason"]


def test_all(command):
    answer = command.json("replay", "counter_tensor", "-p", 3, "--all")
    assert (answer["allowed"], answer["replayed"]) == (122, 122)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--all"),
        (["--order", "i x", "--all"], "--all"),
        (["--order", "i@one"], "cannot be read"),
        (["--all", "-p", "0"], "parallel_iterations"),
    ],
)
def test_bad_input(command, arguments, message):
    done = command("replay", "counter_tensor", *arguments, "--json", status=2)
    assert message in done.stderr and not done.stdout
