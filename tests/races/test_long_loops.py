"""`check` and `replay` on loops that are too long to trace, and on shortened copies."""

import pytest

from loopbench.commands.check_graph import check_program
from loopbench.commands.forcing import survey_first_call
from loopbench.commands.replay import replay_program
from loopbench.errors import InputError
from loopbench.graph.lengths import cut_for

FORMS = [
    ("function", False),
    pytest.param("session", False, marks=pytest.mark.slow),
    pytest.param("session", True, marks=pytest.mark.slow),
]


def checked(program, iterations=None):
    surveyed = survey_first_call(program, iterations or cut_for(program.extent))
    return check_program(program, *surveyed, None, may_lengthen=not iterations)


@pytest.mark.parametrize(("mode", "v1"), FORMS)
def test_a_pure_loop_cannot_vary_at_any_length(open_program, mode, v1):
    answer = checked(open_program("long_loops.py:pure", mode=mode, params={"v1": v1}))
    assert (answer.verdict, answer.iterations) == ("cannot_vary", None)


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "v1"), FORMS)
def test_a_seeded_race_is_shown_on_the_first_iterations_and_replays(open_program, mode, v1):
    program = open_program("long_loops.py:noise", mode=mode, params={"v1": v1})
    answer = checked(program)
    assert answer.verdict == "varies"
    assert answer.races[0].places[0].text.endswith("# draws")
    assert "of up to 60,000" in answer.reason
    flag = answer.replay_arguments.index("--iterations")
    assert answer.replay_arguments[flag + 1] == str(answer.iterations)
    for order, result, given in zip(
        answer.witness, answer.results, (answer.iterations, None), strict=True
    ):
        again = replay_program(program, order, None, iterations=given)
        assert (again.status, again.iterations) == ("replayed", answer.iterations)
        assert again.result == result


@pytest.mark.slow
def test_updates_that_wait_for_one_another_cannot_vary(open_program):
    program = open_program("long_loops.py:ordered_updates", mode="function")
    assert checked(program).verdict == "cannot_vary"


@pytest.mark.slow
def test_a_branch_that_only_late_iterations_take_is_no_proof(open_program):
    answer = checked(open_program("long_loops.py:late_noise", mode="function"))
    assert answer.verdict == "not_seen"
    assert "Later iterations can take other branches" in answer.reason


@pytest.mark.slow
def test_a_late_race_is_found_where_the_whole_call_can_be_traced(open_program):
    params = {"n": 1000, "after": 995}
    program = open_program("long_loops.py:late_noise", mode="function", params=params)
    assert cut_for(program.extent)
    answer = checked(program)
    assert (answer.verdict, answer.iterations) == ("varies", None)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["function", "session"])
def test_a_program_that_needs_all_its_iterations_is_not_blamed(open_program, mode):
    pure = checked(open_program("long_loops.py:pure_but_must_finish", mode=mode))
    assert pure.verdict == "cannot_vary"
    drawing = checked(open_program("long_loops.py:must_finish", mode=mode))
    assert drawing.verdict == "not_seen"
    assert "fails if its loops end early" in drawing.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["pure", "noise", "ordered_updates", "with_gradient", "nested", "partly_carried"]
)
def test_the_first_iterations_give_the_verdict_of_the_whole_call(open_program, name):
    params = {"n": 12} | ({"inner": 4} if name == "nested" else {})
    program = open_program(f"long_loops.py:{name}", mode="function", params=params)
    whole = check_program(program, *survey_first_call(program), None)
    assert checked(program, iterations=3).verdict == whole.verdict


@pytest.mark.slow
def test_more_iterations_than_can_be_traced_are_refused(open_program):
    with pytest.raises(InputError, match="lower --iterations"):
        checked(open_program("long_loops.py:pure", mode="function"), iterations=50_000)


@pytest.mark.parametrize("given", ["1", "2.5", "many"])
def test_a_bad_number_of_iterations_is_refused(command, given):
    said = command("check", "counter", "--iterations", given, status=2).stderr
    assert "whole number from 2" in said


def test_prints_are_forced_on_the_copy_that_is_asked_for(command):
    flags = ("--param", "n=100000", "--mode", "session", "--iterations", 2)
    answer = command.json("replay", "counter", *flags, "--order", "i i")
    assert (answer["status"], answer["iterations"]) == ("replayed", 2)
