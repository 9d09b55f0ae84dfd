"""Scripts in the shapes that people keep them, each on the first command that they would try."""

import json
from importlib.metadata import version

import pytest

UNTIMED = {"budget": 0, "parallel_iterations": [4]}
SLOW = pytest.mark.slow
NEEDS_2_18 = pytest.mark.skipif(
    version("tensorflow").startswith(("2.16.", "2.17.")), reason="TensorFlow Probability needs 2.18"
)


@pytest.mark.parametrize(
    ("name", "cause", "blamed"),
    [
        pytest.param(
            "mcmc_chain.py", "carried_dependency", "features @ weights", marks=[NEEDS_2_18, SLOW]
        ),
        pytest.param("queue_fed_session.py", "carried_dependency", "state @ mix", marks=SLOW),
        pytest.param("predict_main.py", "carried_dependency", "SimpleRNN", marks=SLOW),
        pytest.param("keras_2_fit.py", "carried_dependency", "LSTM(", marks=SLOW),
        ("function_in_session.py", "carried_dependency", "state @ mix"),
        pytest.param("taped_function.py", "carried_dependency", None, marks=SLOW),
        pytest.param("vocabulary_lookup.py", "parallel", None, marks=SLOW),
        pytest.param("steps_over_iterator.py", "input_wait", "next(iterator), []", marks=SLOW),
        ("compiled_solver.py", "xla", "jit_compile"),
    ],
)
def test_a_script_gets_its_cause_and_its_line(command, script, name, cause, blamed):
    line = script(name, blamed or "")
    # These two wait for input for nearly long enough that the account would answer.
    calls = {
        "queue_fed_session.py": "Mean+GradientDescent",
        "steps_over_iterator.py": "several_steps",
    }
    asked = {"call": calls[name]} if name in calls else {}
    answer = command.explain(name, **UNTIMED, **asked).to_json()
    assert (answer["cause"], answer["problems"]) == (cause, [])
    assert answer["line"] == line or not blamed
    assert answer["fix"] is None or cause != "carried_dependency"
    assert answer["recording"]["reproduced"] in ("identical", "rounding")


@pytest.mark.slow
def test_an_endless_trainer_is_stopped_and_its_loop_is_one_finding_with_its_gradient(
    command, script
):
    line = script("custom_training.py", "layers.GRU")
    done = command("record", "custom_training.py", "--out", "kept")
    assert "saving a checkpoint" in done.stderr
    assert "loopbench stopped" in done.stdout and "--to-end" in done.stdout

    answer = command.explain("kept", **UNTIMED).to_json()
    (loop,) = answer["loops"]
    assert loop["line"] == line
    assert (answer["call"], answer["cause"]) == ("train_step", "carried_dependency")
    assert answer["line"] == loop["source"]["line"] == line
    assert loop["source"]["library"].startswith("keras/") and len(loop["gradients"]) == 1
    assert not (command.folder / "logs").exists()


@pytest.mark.slow
def test_the_call_with_most_time_in_loops_is_taken_and_not_its_warm_up(command, script):
    line = script("warm_up_then_work.py", "assign_add")
    command("record", "warm_up_then_work.py", "--out", "kept")
    answer = command.explain("kept", **UNTIMED).to_json()
    assert (answer["call"], answer["recording"]["others"]) == ("accumulate", ["prepare"])
    assert (answer["cause"], answer["line"]) == ("side_effect", line)
    assert answer["loops"][0]["iterations"] == 12
    assert command.json("inspect", "kept", "--call", "prepare")["call"] == "prepare"
    assert "Did you mean prepare?" in command("check", "kept", "--call", "prep", status=2).stderr


@pytest.mark.slow
def test_a_race_in_a_fed_session_is_replayed_by_the_arguments_that_check_gives(command, script):
    line = script("fed_histogram.py", "tf.assign")
    done = command("check", "fed_histogram.py", "--json", "--", "--count", 3, status=1)
    answer = json.loads(done.stdout)
    assert (answer["verdict"], answer["lines"]) == ("varies", [line])
    assert set(answer["results"]) <= {10, 20, 30}
    replayed = command.json("replay", *answer["replay_arguments"], "--order", answer["witness"][1])
    assert (replayed["status"], replayed["result"]) == ("replayed", answer["results"][1])


def test_an_eager_loop_is_recognised_from_one_run_and_nothing_is_timed(command, script):
    script("eager_rows.py")
    answer = command.explain("eager_rows.py", to_end=True).to_json()
    assert (answer["cause"], answer["measured"], answer["settings"]) == ("eager", {}, [])
    assert "eager_rows.py:7" in answer["reason"] and "@tf.function" in answer["fix"]["advice"]
    assert (command.folder / "runs.txt").read_text() == "ran\n"


@pytest.mark.slow
def test_a_plain_function_that_calls_graph_code_is_recorded_for_each_param(command, script):
    script("predict_main.py")
    keys = {"parallel_iterations": [1, 4], "calls": 1, "budget": 0, "params": {"rows": [1, 2]}}
    settings = command.run("predict_main.py:main", **keys).to_json()["settings"]
    assert [len(setting["results"][0]) for setting in settings] == [1, 1, 2, 2]
    for setting in settings:
        assert setting["call"] and setting["mode"] == "function" and setting["same_result"]


@pytest.mark.slow
def test_a_sessions_own_thread_counts_are_those_of_its_run(command, script):
    script("queue_fed_session.py")
    answer = command.run("queue_fed_session.py", parallel_iterations=2, calls=1, budget=0).to_json()
    assert [setting["threads"] for setting in answer["settings"]] == [3]
    assert answer["recordings"][0]["intra_threads"] == 1
