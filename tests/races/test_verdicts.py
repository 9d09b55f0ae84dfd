import ast
from pathlib import Path

import pytest

from loopbench.commands.check import assert_schedule_independent
from loopbench.commands.check_graph import check_program
from loopbench.commands.forcing import survey_first_call
from loopbench.commands.replay import replay_program
from loopbench.protocol.jobs import SurveyJob
from loopbench.report.documents.check import check_document
from loopbench.report.terminal import terminal_lines

PROGRAMS = Path(__file__).parent.parent / "programs"
GRAPHS, FUNCTIONS = "racing_graphs.py:", "racing_functions.py:"


def checked(program, setting=None):
    return check_program(program, *survey_first_call(program), setting)


def marked_lines(name):
    file, function = name.split(":")
    text = (PROGRAMS / file).read_text()
    (found,) = (n for n in ast.parse(text).body if getattr(n, "name", "") == function)
    lines = enumerate(text.splitlines()[found.lineno : found.end_lineno], found.lineno + 1)
    return [number for number, line in lines if line.endswith("# race")]


@pytest.mark.parametrize(
    ("name", "params", "state"),
    [
        pytest.param(GRAPHS + "lost_update", {"v2": False}, "variable", marks=pytest.mark.slow),
        (GRAPHS + "lost_update", {"v2": True}, "variable"),
        pytest.param(GRAPHS + "aliased_read", {}, "variable", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "two_races", {}, "variable", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "overdraft", {}, "variable", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "spin", {}, "variable", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "last_writer", {"n": 300}, "variable", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "nested_last_writer", {}, "variable", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "hidden_by_slow_work", {}, "variable", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "one_collision", {}, "variable", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "tiny_lost_update", {}, "variable", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "locked_update", {}, "lock", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "table_insert", {}, "table", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "generator_draws", {}, "random stream", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "queue_rows", {}, "queue", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "python_counter", {}, "Python state", marks=pytest.mark.slow),
        pytest.param(FUNCTIONS + "seeded_dropout", {}, "random stream", marks=pytest.mark.slow),
        pytest.param(FUNCTIONS + "lying_ledger", {}, "Python state", marks=pytest.mark.slow),
    ],
)
def test_a_race_is_found_at_its_lines_and_its_witness_replays(open_program, name, params, state):
    program = open_program(name, params=params)
    answer = checked(program)
    assert (answer.verdict, answer.lines) == ("varies", marked_lines(name))
    assert {(race.state, race.rounding_only) for race in answer.races} == {(state, False)}
    replays = [replay_program(program, order, None) for order in answer.witness]
    assert [replay.status for replay in replays] == ["replayed", "replayed"]
    assert [replay.result for replay in replays] == answer.results
    assert answer.results[0] != answer.results[1]


@pytest.mark.parametrize(
    ("name", "params", "verdict"),
    [
        (GRAPHS + "chained_update", {"ref": False}, "cannot_vary"),
        pytest.param(
            GRAPHS + "chained_update", {"ref": True}, "cannot_vary", marks=pytest.mark.slow
        ),
        (GRAPHS + "prints_only", {}, "cannot_vary"),
        pytest.param(GRAPHS + "integer_sum", {"ref": True}, "not_seen", marks=pytest.mark.slow),
        pytest.param(GRAPHS + "same_writes", {}, "not_seen", marks=pytest.mark.slow),
        (FUNCTIONS + "stateless_noise", {}, "cannot_vary"),
        pytest.param(FUNCTIONS + "chained_noise", {}, "cannot_vary", marks=pytest.mark.slow),
        pytest.param(FUNCTIONS + "nested_noise", {}, "cannot_vary", marks=pytest.mark.slow),
        pytest.param(FUNCTIONS + "generator_draws", {}, "cannot_vary", marks=pytest.mark.slow),
        pytest.param(FUNCTIONS + "iterator_rows", {}, "cannot_vary", marks=pytest.mark.slow),
        pytest.param(FUNCTIONS + "variable_counter", {}, "cannot_vary", marks=pytest.mark.slow),
        pytest.param(FUNCTIONS + "honest_append", {}, "cannot_vary", marks=pytest.mark.slow),
        (FUNCTIONS + "pure_callback", {}, "cannot_vary"),
        (FUNCTIONS + "noise_a_window_apart", {}, "cannot_vary"),
        pytest.param(FUNCTIONS + "chained_branches", {}, "cannot_vary", marks=pytest.mark.slow),
        pytest.param(FUNCTIONS + "eager_callback", {}, "cannot_vary", marks=pytest.mark.slow),
        (FUNCTIONS + "compiled", {}, "cannot_vary"),
        pytest.param(FUNCTIONS + "no_loop", {}, "cannot_vary", marks=pytest.mark.slow),
        (FUNCTIONS + "eager", {}, "cannot_vary"),
        (FUNCTIONS + "eager_wrapper", {}, "not_seen"),
        pytest.param(FUNCTIONS + "chance", {}, "not_seen", marks=pytest.mark.slow),
        pytest.param("conditional", {}, "cannot_vary", marks=pytest.mark.slow),
        pytest.param(
            "scoped_training", {"scopes": "net/head"}, "cannot_vary", marks=pytest.mark.slow
        ),
    ],
)
def test_the_innocent_are_not_accused(open_program, name, params, verdict):
    answer = checked(open_program(name, params=params))
    assert (answer.verdict, answer.lines, answer.witness) == (verdict, [], None)
    assert bool(answer.assumptions) == (verdict == "cannot_vary")


@pytest.mark.parametrize(
    ("name", "doubt"),
    [
        ("noise_after_warm_up", "other branches"),
        pytest.param("noise_of_growing_length", "more iterations", marks=pytest.mark.slow),
        pytest.param("noise_behind_a_flag", "other branches", marks=pytest.mark.slow),
        pytest.param("threaded_dataset", "threads", marks=pytest.mark.slow),
    ],
)
def test_what_the_traced_call_does_not_show_is_not_proved(open_program, name, doubt):
    answer = checked(open_program(FUNCTIONS + name))
    assert answer.verdict == "not_seen"
    assert doubt in answer.reason


def test_every_two_unordered_steps_are_swapped(open_program):
    reason = checked(open_program(GRAPHS + "integer_sum")).reason
    assert "In 12 pairs" in reason and "swapped 12 of them" in reason


@pytest.mark.slow
def test_a_race_inside_a_callback_needs_steps_that_overlap(open_program):
    name = FUNCTIONS + "overlapping_deposits"
    program = open_program(name, threads=4)
    answer = checked(program)
    assert (answer.lines, answer.witness) == (marked_lines(name), ["serial", "free"])
    serial, free = (replay_program(program, order, None) for order in answer.witness)
    assert (serial.status, serial.confirmed_by, serial.result) == ("replayed", "trace", 6)
    assert (free.status, free.confirmed_by) == ("replayed", None) and free.result < 6
    assert "at the same time" in " ".join(map(str.strip, terminal_lines(check_document(answer))))


def test_the_setting_decides(open_program):
    assert checked(open_program(GRAPHS + "lost_update"), 1).verdict == "cannot_vary"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["within_an_iteration", "outside_loops"])
def test_a_race_that_no_setting_cures(open_program, name):
    answer = checked(open_program(GRAPHS + name), 1)
    assert answer.lines == marked_lines(GRAPHS + name)
    assert answer.races[0].also_at_one


@pytest.mark.slow
def test_rounding_is_called_rounding(open_program):
    answer = checked(open_program(GRAPHS + "float_sum"))
    assert answer.verdict == "varies"
    assert answer.races[0].rounding_only


@pytest.mark.slow
def test_a_variable_that_ends_differently_counts(open_program):
    (race,) = checked(open_program(GRAPHS + "unread_variable")).races
    assert race.results[0] == race.results[1]
    assert race.variables[0] != race.variables[1]


@pytest.mark.slow
def test_an_order_that_makes_the_program_raise_counts(open_program):
    program = open_program(GRAPHS + "failed_assertion")
    answer = checked(program)
    assert answer.lines == marked_lines(GRAPHS + "failed_assertion")
    assert [replay_program(program, o, None).status for o in answer.witness] == [
        "replayed",
        "failed",
    ]
    assert "fails:" in "\n".join(terminal_lines(check_document(answer)))


@pytest.mark.slow
def test_a_clock_in_one_result_hides_no_race_in_another(open_program):
    name = FUNCTIONS + "stamped_noise"
    assert checked(open_program(name)).lines == marked_lines(name)


@pytest.mark.slow
def test_an_ordinary_survey_serves(open_program):
    program = open_program(FUNCTIONS + "long_noise", params={"n": 600})
    answer = check_program(program, *program.run(SurveyJob(keep_graph=True), threads=1), None)
    assert answer.lines == marked_lines(FUNCTIONS + "long_noise")
    assert [len(order.split()) for order in answer.witness] == [2, 2]


@pytest.mark.slow
def test_the_assertion_raises_with_the_finding():
    with pytest.raises(AssertionError, match=r"(?s)latest\.assign.*loopbench replay.*Fix:"):
        assert_schedule_independent(f"{PROGRAMS / GRAPHS}last_writer")


@pytest.mark.slow
def test_the_assertion_passes_only_what_was_proved_or_tried():
    assert assert_schedule_independent(f"{PROGRAMS / GRAPHS}same_writes").verdict == "not_seen"
    with pytest.raises(AssertionError, match="even if you set a seed"):
        assert_schedule_independent(f"{PROGRAMS / FUNCTIONS}unseeded_noise")
