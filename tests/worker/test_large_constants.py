"""A large constant is held once, and the program gives what it gives in plain TensorFlow."""

import pytest

import loopbench
from loopbench.commands.check_graph import check_program
from loopbench.commands.forcing import survey_first_call
from loopbench.protocol.files import EXECUTED_GRAPH_FILE
from loopbench.protocol.jobs import ObserveJob, SurveyJob

EXPECTED = [(1000 * row + 1) % 7 for row in range(3)]
SCRIPT = """
    import numpy as np
    import tensorflow as tf

    VALUES = np.arange(5_000_000, dtype=np.float32).reshape(5000, 1000) % 7
    def pick():
        return tf.map_fn(lambda k: tf.constant(VALUES)[k, 1], tf.range(3), tf.float32)
"""


@pytest.mark.parametrize(
    ("mode", "v1"),
    [
        ("function", False),
        pytest.param("session", False, marks=pytest.mark.slow),
        pytest.param("session", True, marks=pytest.mark.slow),
    ],
)
def test_no_copy_of_the_graph_holds_it(open_program, mode, v1):
    program = open_program("long_loops.py:table", mode=mode, params={"v1": v1})
    survey, folder = program.run(SurveyJob(keep_graph=True, control=True), threads=1)
    assert survey.result == EXPECTED
    assert (folder / EXECUTED_GRAPH_FILE).stat().st_size < 1e6
    assert "ImmutableConst" not in {node.op for node in survey.graph.nodes.values()}
    observed = program.run(ObserveJob(parallel_iterations=4, sessions=[1, 1]))[0]
    assert observed.results == [EXPECTED]
    forced = check_program(program, *survey_first_call(program), None)
    assert forced.orders_tried and not forced.unvouched


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending",
    [
        "tf.function(pick)()",
        "tf.function(pick, jit_compile=True)()",
        "tf.compat.v1.disable_v2_behavior(); tf.compat.v1.Session().run(pick())",
    ],
)
def test_a_recorded_one_gives_the_scripts_result(command, ending):
    command.write("script.py", f"{SCRIPT}    {ending}\n")
    found = command.json("run", "script.py", "-p", "1,4", "--budget", 0, "--calls", 1)
    assert [setting["results"] for setting in found["settings"]] == [[EXPECTED]] * 2
    assert found["recordings"][0]["reproduced"] == "identical"


def test_a_recording_of_a_graph_function_keeps_the_values_and_not_a_path(command):
    command.write("built.py", f"{SCRIPT}    tf.compat.v1.disable_v2_behavior()\n")
    command("record", "built.py:pick", "--out", "kept")
    (command.folder / "built.py").unlink()
    run = loopbench.run(
        command.folder / "kept", out=command.folder / "run", parallel_iterations=[2], budget=0
    )
    assert run.to_json()["settings"][0]["results"] == [EXPECTED]
