"""The causes that the account gives, on the slow scripts of the benchmark.

The quick tests read journals that were stored from those scripts. With RECORD_JOURNALS=1, the slow
tests store new ones; those of a released format must stay.
"""

import gzip
import os
import tomllib
from pathlib import Path

import pytest
import tensorflow as tf

from loopbench.protocol.journal import JOURNAL_FILE, Pipeline, read_journal
from loopbench.protocol.recording import ChosenCall
from loopbench.speed.causes.diagnosis import diagnose
from loopbench.speed.explanation import COPYING
from loopbench.speed.predict.prediction import model_of
from loopbench.speed.settings import PoolTimes
from loopbench.speed.whole_run import words
from loopbench.speed.whole_run.replayed_input import without_false_waits
from loopbench.speed.whole_run.verdict import WholeRun

SCRIPTS = Path(__file__).parents[2] / "benchmarks" / "programs" / "slow"
STORED = Path(__file__).parents[1] / "journal" / "format1"
CASES = tomllib.loads((SCRIPTS / "cases.toml").read_text())
# For each script that its journal alone explains: what the answer must say.
SAID = {
    "ragged_scores": "tf.TensorSpec([None], tf.int64) for `words`",
    "fresh_settings": "`settings` is a new Settings each time",
    "inner_function": "`unsharp` was traced 100 times in 100 calls, because it is made again",
    "compiled_lengths": "`energy` was compiled 40 times",
    "slow_pydataset": "Give the PyDataset workers",
    "parsed_batches": "Speed up `batches`",
    "iterator_in_graph": "The slowest stage is `map`",
    "two_players": "`def train_judge`",
    "debug_switch": "Turn off eager execution",
    "eager_scan": "Move `tf.scan(smooth, prices)` into a function",
    "replay_learner": "Call self.brain.train_on_batch()",
    "unrolled_pendulum": "Write `for _ in tf.range(200)`",
    "session_newton": "700 copies of its body",
    "session_accuracy": "adds 3 ops to the graph",
}


@pytest.fixture
def stored(tmp_path):
    def whole_run(name):
        packed = (STORED / f"{name}.json.gz").read_bytes()
        (tmp_path / JOURNAL_FILE).write_bytes(gzip.decompress(packed))
        return WholeRun.of(read_journal(tmp_path))

    return whole_run


def is_right(name, cause, source):
    return cause == CASES[name]["cause"] and any(at in source.text for at in CASES[name]["at"])


@pytest.mark.parametrize("name", SAID)
def test_a_stored_journal_gives_the_cause_the_line_and_the_fix(stored, name):
    whole = stored(name)
    drag = whole.cause(set())
    assert is_right(name, drag.cause, drag.source)
    fix = words.fix(whole, drag)
    assert SAID[name] in " ".join(
        [words.summary(whole, drag), words.reason(whole, drag), fix.advice]
    )
    assert str(drag.source) in words.summary(whole, drag) and fix.over_written > 1.4


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SAID, "session_reader"])
def test_a_script_gets_its_cause_and_its_line(command, name):
    if name == "iterator_in_graph" and not hasattr(tf.data.experimental, "get_model_proto"):
        pytest.skip("this TensorFlow does not give tf.data's own times")
    answer = command.explain(SCRIPTS / f"{name}.py", "run")
    assert is_right(name, answer.cause, answer.blamed)
    if os.environ.get("RECORD_JOURNALS") and name in SAID:
        journal = (command.folder / "run" / JOURNAL_FILE).read_bytes()
        (STORED / f"{name}.json.gz").write_bytes(gzip.compress(journal, mtime=0))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["cause"] in COPYING])
def test_whole_copies_in_a_graph_loop_are_named(command, name):
    answer = command.explain(SCRIPTS / f"{name}.py", budget=0)
    assert is_right(name, answer.cause, answer.blamed) and "TensorArray" in answer.summary


@pytest.mark.slow
def test_a_window_is_no_growth_and_a_gradient_s_memory_has_its_line(command):
    command.write(
        "window.py",
        """\
        import tensorflow as tf
        scale = tf.Variable(0.5)

        @tf.function
        def slope(window):
            with tf.GradientTape() as tape:
                for _ in tf.range(20):
                    shifted = tf.concat([window[1:], window[:1]], 0)
                    window = tf.tanh(shifted + scale)
                loss = tf.reduce_sum(window)
            return tape.gradient(loss, scale)

        slope(tf.ones([512, 512]))
        """,
    )
    answer = command.explain("window.py", budget=0)
    kept = answer.kept_for_gradient
    assert answer.cause not in COPYING
    assert (kept.source.line, kept.source_bytes) == (9, 20 << 20)


def test_a_step_without_a_loop_gets_its_time_by_line_and_is_drawn(command):
    command.write(
        "dense.py",
        """\
        import tensorflow as tf

        @tf.function
        def step(x):
            y = x[:4] + 1
            z = tf.linalg.svd(x, compute_uv=False)
            return y, z

        x = tf.random.stateless_normal([400, 400], [1, 2])
        for _ in range(5):
            step(x)
        """,
    )
    answer = command.json("explain", "dense.py", "--out", "run")
    assert (answer["cause"], answer["line"], answer["call"]) == ("no_loop", 6, "step")
    assert answer["lines"][0]["op"] == "Svd" and answer["account"]["step"]["count"] == 5
    parts = answer["account"]["parts"]
    assert sum(part["seconds"] for part in parts) == pytest.approx(answer["account"]["seconds"])
    plots = {file.name for file in (command.folder / "run" / "plots").iterdir()}
    assert plots == {"explain-run-account.png", "explain-run-steps.png"}
    assert answer["summary"].partition(":")[0] in command("report", "run").stdout


@pytest.mark.slow
def test_an_endless_eager_script_is_stopped_and_answered(command):
    text = "import tensorflow as tf\nx = tf.ones([8])\nwhile True:\n    x = tf.tanh(x) + 0.1\n"
    command.write("endless.py", text)
    answer = command.explain("endless.py")
    assert answer.account.stopped and (answer.cause, answer.line) == ("eager", 3)


@pytest.mark.slow
def test_the_call_that_is_measured_is_typical_of_the_run(command):
    command.write(
        "later.py",
        """\
        import time
        import tensorflow as tf
        trips = tf.Variable(2)

        @tf.function
        def wait():
            for _ in tf.range(trips):
                tf.numpy_function(lambda: time.sleep(0.02), [], [])

        wait()
        trips.assign(30)
        for _ in range(6):
            wait()
        """,
    )
    assert [loop.iterations for loop in command.explain("later.py", budget=0).loops] == [30]


@pytest.mark.parametrize(("share", "is_false"), [(0.01, True), (0.9, False)])
def test_a_replay_s_wait_counts_only_if_the_program_waited(stored, surveyed, share, is_false):
    survey, _, diagnosis = surveyed("blocked.py:slow_source")
    assert diagnosis.cause == "input_wait"
    journal = stored("iterator_in_graph").costs.journal
    fed = {"pipeline": Pipeline(source=None, is_users=True, waiting_share=share)}
    activities = [activity.model_copy(update=fed) for activity in journal.activities]
    whole = WholeRun.of(journal.model_copy(update={"activities": activities}))
    call = ChosenCall("take", None, "function", 50, 0.01, None, None, "CPU", None, (), 0)
    found = without_false_waits(survey, call, whole)
    assert bool(found) == is_false
    if found:
        again = diagnose(found, model_of(found, 2), [1, 16], PoolTimes(16))
        assert again.cause != "input_wait"
