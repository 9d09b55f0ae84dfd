import pytest

from loopbench.commands.replay import replay, replay_program
from loopbench.errors import InputError
from loopbench.report.documents.replay import replay_document
from loopbench.report.terminal import terminal_lines

COUNTER_FIRST = "i i i i i x x x x x"


def test_the_counter_can_finish_first_at_5_and_not_at_4(open_program):
    program = open_program("counter_tensor")
    done = replay_program(program, COUNTER_FIRST, 5)
    assert (done.status, done.observed, done.confirmed_by) == ("replayed", COUNTER_FIRST, "prints")
    assert [line[0] for line in done.printed.split("\n") if line] == COUNTER_FIRST.split()
    assert done.result == list(range(5, 15))
    refused = replay_program(program, COUNTER_FIRST, 4)
    assert (refused.status, refused.observed) == ("forbidden", None)
    assert "parallel_iterations=4" in refused.reason


@pytest.mark.parametrize(
    ("name", "overrides", "setting", "count"),
    [
        ("counter_tensor", {}, 3, 122),
        pytest.param("counter_tensor", {"threads": 8}, 1, 32, marks=pytest.mark.slow),
        pytest.param("counter_tensor", {"mode": "function"}, 10, 1, marks=pytest.mark.slow),
        ("counter_tensor", {"mode": "eager"}, 10, 1),
        pytest.param("conditional", {}, 2, 512, marks=pytest.mark.slow),
        pytest.param(
            "printing_loops.py:two_lanes",
            {"mode": "session", "params": {"v2": False}},
            None,
            13,
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "printing_loops.py:look_alikes", {"mode": "session"}, 3, 6, marks=pytest.mark.slow
        ),
    ],
)
def test_every_allowed_order_is_confirmed(open_program, name, overrides, setting, count):
    answer = replay_program(open_program(name, **overrides), None, setting)
    assert (answer.status, answer.allowed, answer.replayed) == ("replayed", count, count)
    assert len(answer.results) == 1
    assert f"{count} of {count}" in terminal_lines(replay_document(answer))[0]


@pytest.mark.slow
@pytest.mark.parametrize("v2", [False, True])
def test_nested_loops_and_branches(open_program, v2):
    program = open_program("printing_loops.py:nested_branches", mode="session", params={"v2": v2})
    answer = replay_program(program, None, 3)
    assert answer.replayed == answer.allowed > 1
    assert answer.results == [22]


def test_progress_is_told_as_for_every_command(open_program):
    told = []
    replay_program(open_program("counter_tensor"), None, 1, progress=lambda *now: told.append(now))
    assert told[-1] == ("forcing orders", 32, 32)


def test_records_that_look_alike_are_confirmed_by_the_trace(open_program):
    program = open_program("printing_loops.py:look_alikes", mode="session")
    answer = replay_program(program, "same@2 same@0 same@1", 3)
    assert (answer.observed, answer.confirmed_by) == ("same@2 same@0 same@1", "trace")


@pytest.mark.slow
def test_a_program_without_prints_replays_its_ops(open_program):
    answer = replay_program(open_program("printing_loops.py:silent", mode="function"), None, 2)
    assert answer.replayed == answer.allowed > 1
    assert answer.results == [4.0]


def test_accesses_are_refused_with_the_models_reason_too(open_program):
    program = open_program("racing_graphs.py:last_writer")
    line = line_of(program, "racing_graphs.py", "def last_writer(n=6):") + 2
    refused = replay_program(program, f"write:{line}@4 write:{line}@0", None)
    assert refused.status == "forbidden"
    assert "parallel_iterations=4" in refused.reason
    assert replay_program(program, f"write:{line}@4 write:{line}@0", 5).status == "replayed"
    assert replay_program(program, f"write:{line}@40", None).status == "unconfirmed"
    for text in (f"write:{line}", f"write:{line}@1 write:{line}@1", f"read:{line}@1"):
        with pytest.raises(InputError, match="The order has"):
            replay_program(program, text, None)


def line_of(program, file, text):
    return (program.target.root / file).read_text().splitlines().index(text) + 1


@pytest.mark.parametrize(
    ("name", "overrides", "order", "message"),
    [
        ("counter_tensor", {}, "i x", "a call has 5"),
        ("counter_tensor", {}, "i y", "not a label"),
        ("printing_loops.py:wide", {"mode": "session"}, None, "at most 50,000"),
        ("racing_functions.py:compiled", {}, None, "XLA"),
    ],
)
def test_what_cannot_be_forced_is_bad_input(open_program, name, overrides, order, message):
    with pytest.raises(InputError, match=message):
        replay_program(open_program(name, **overrides), order, 10)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"order": "i", "all_orders": True},
        {"order": " "},
        {"order": "i", "seed": -1},
        {"order": "i", "parallel_iterations": 0},
    ],
)
def test_bad_arguments_are_refused_before_a_worker_starts(arguments):
    with pytest.raises(InputError):
        replay("counter_tensor", **arguments)


@pytest.mark.slow
def test_a_call_too_long_to_trace_is_confirmed_by_the_gates_and_says_so(open_program):
    program = open_program("racing_functions.py:long_noise", params={"n": 8_500})
    draw = f"draw:{line_of(program, 'racing_functions.py', 'def long_noise(n=1500):') + 1}"
    answer = replay_program(program, f"{draw}@1 {draw}@0", None, iterations=8_500)
    assert (answer.status, answer.confirmed_by) == ("replayed", "gates")
    assert "too long to trace" in "".join(terminal_lines(replay_document(answer)))
