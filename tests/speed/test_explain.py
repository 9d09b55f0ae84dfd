"""`explain` from end to end: the command, the Python API and the report."""

import json
import subprocess
import sys

import pytest

import loopbench
from loopbench.commands.report import read
from loopbench.execution import machine
from loopbench.findings.explained import explained
from loopbench.protocol.jobs import WRITTEN_ARM
from loopbench.report.documents.explain import explanation_document
from loopbench.report.terminal import terminal_lines
from loopbench.store.directory import Run

QUICK = ("-p", "16", "--threads", "16", "--budget", "0.1")


@pytest.fixture(scope="module")
def blocked(module_command, programs):
    target = programs / "blocked.py:sums_in_variable"
    return module_command.json("explain", target, "--mode", "function", "--out", "run", *QUICK)


def test_the_json_has_the_answer(blocked, programs):
    lines = (programs / "blocked.py").read_text().splitlines()
    assert blocked["cause"] == "side_effect"
    assert "assign_add" in lines[blocked["line"] - 1]
    assert set(blocked["predicted"]) == set(blocked["measured"]) == {"1", "16"}
    written, best = blocked["as_written"], blocked["recommended"]
    assert (written["parallel_iterations"], written["threads"]) == (10, machine.cores())
    assert written["basis"] == "timed"
    assert best["as_written"] or best["over_written"] > 1
    times = {(s["parallel_iterations"], s["threads"]): s["seconds"] for s in blocked["settings"]}
    assert times[1, 16] / times[16, 16] == pytest.approx(blocked["measured"]["16"])
    assert written["seconds"] / best["seconds"] == pytest.approx(best["over_written"])
    (loop,) = blocked["loops"]
    assert (loop["cause"], loop["line"]) == (blocked["cause"], blocked["line"])
    assert blocked["race"] is None
    assert blocked["check"]["replay_arguments"][0] == "blocked.py:sums_in_variable"


def test_the_timeline_is_a_trace_with_the_programs_own_settings(blocked, module_command):
    found = explained(read(module_command.folder / "run"))
    written, *_, fixed = found.call_source.calls(found.explanation)
    assert (written.parallel_iterations, written.threads) == (None, machine.cores())
    assert written.is_traced and not fixed.is_traced
    (path,) = written.critical
    assert f"blocked.py:{blocked['line']}" in set(written.timeline.ops["source"].iloc[path])


def test_report_gives_the_explanation_again(blocked, module_command):
    run = module_command.folder / "run"
    (run / "report.html").unlink()
    shown = " ".join(module_command("report", "run").stdout.split())
    assert shown.startswith(blocked["summary"])
    assert "a call at a setting of 1" in " ".join(
        module_command("report", "run", "--verbose").stdout.split()
    )
    assert f"a side effect, at blocked.py:{blocked['line']}" in shown
    assert blocked["fix"]["advice"] in (run / "report.html").read_text()
    plots = " ".join(file.name for file in (run / "plots").iterdir())
    assert "prediction" in plots
    assert "critical-path" in plots


@pytest.mark.slow
def test_the_api_recommends_a_measured_setting_with_its_memory(programs, tmp_path):
    target = programs / "overlapping.py:large_buffers"
    answer = loopbench.explain(target, out=tmp_path / "run", mode="function", budget=0.1)
    best = answer.recommended
    assert answer.cause in ("parallel", "unclear")
    # Filling the buffers needs cores, so a busy machine may leave no gain to confirm.
    assert best.as_written or (best.confirmed and best.over_written > 1)
    timed = {(one.parallel_iterations, one.threads) for one in answer.settings}
    assert (best.parallel_iterations, best.threads) in timed
    assert machine.cores() in {threads for _, threads in timed}
    assert min(best.peak_bytes, *answer.peak_bytes.values()) >= 2 << 20
    assert json.loads(json.dumps(answer.to_json(), allow_nan=False))["cause"] == answer.cause
    assert any(
        line.startswith("Recommended") for line in terminal_lines(explanation_document(answer))
    )


@pytest.mark.slow
def test_waits_that_can_overlap_are_advised_to(command, programs):
    """Twelve sleeps in a row take many times as long as twelve at once, on any machine."""
    target = programs / "overlapping.py:one_wait_at_a_time"
    answer = command.json("explain", target, "--mode", "function", "--out", "run", *QUICK)
    best, found = answer["recommended"], explained(read(command.folder / "run"))
    calls = found.call_source.calls(found.explanation)
    assert [(call.role, call.is_traced) for call in calls] == [
        ("written", True),
        ("recommended", True),
    ]
    assert (best["parallel_iterations"], best["confirmed"], best["as_written"]) == (16, True, False)
    assert best["over_written"] > 1


@pytest.mark.slow
def test_a_race_comes_first_and_keeps_the_setting_at_1(command, programs):
    done = command("explain", programs / "sessions.py:loses_updates", *QUICK, status=1)
    first, second, *_ = lines = done.stdout.splitlines()
    assert "with a race" in first and second.startswith("RACE: ")
    assert "Recommended until it is fixed: parallel_iterations=1 " in done.stdout
    assert "  Fix: " in done.stdout and len(lines) <= 24


@pytest.mark.slow
def test_a_busy_machine_is_not_taken_for_a_dependency(command, programs):
    spin = [sys.executable, "-c", "import os\np = os.getppid()\nwhile os.getppid() == p: pass"]
    spinners = [subprocess.Popen(spin) for _ in range(machine.cores())]
    try:
        target = programs / "computing.py:eigenvalues"
        answer = command.json("explain", target, "--mode", "function", *QUICK)
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert answer["cause"] in ("parallel", "unclear")


def test_an_eager_loop_has_its_fix_priced_without_timing(command, programs):
    target = programs / "inert.py:eager"
    answer = command.explain(target, parallel_iterations=[16], budget=0).to_json()
    assert (answer["cause"], answer["measured"]) == ("eager", {})
    assert answer["fix"]["over_written"] > 1


@pytest.mark.slow
def test_an_imported_program_is_timed_with_its_own_settings_and_pools(command):
    command.write(
        "own.py",
        """
        import tensorflow as tf

        tf.config.threading.set_inter_op_parallelism_threads(3)
        tf.config.threading.set_intra_op_parallelism_threads(5)

        @tf.function
        def main():
            first = tf.map_fn(tf.sin, tf.range(8.0), parallel_iterations=2)
            return tf.map_fn(tf.cos, first, parallel_iterations=7)
        """,
    )
    answer = command.explain(
        "own.py:main", "run", parallel_iterations=[16], threads=[16], budget=0.1
    )
    written = answer.to_json()["as_written"]
    assert (written["parallel_iterations"], written["basis"]) == (None, "timed")
    assert (written["threads"], written["intra_threads"]) == (3, 5)
    asked = Run(command.folder / "run").request("threads3-timing-0")
    assert (asked.setup.threads, asked.job.arms[WRITTEN_ARM]) == (3, {})


@pytest.mark.slow
def test_a_compiled_loop_is_not_given_the_time_of_compiling_it(command, programs):
    answer = command.json("explain", programs / "inert.py:compiled", "--budget", "0")
    assert (answer["as_written"]["seconds"], answer["as_written"]["basis"]) == (None, "nothing")
    answer = command.json("explain", programs / "inert.py:compiled", "--budget", "30")
    assert (answer["as_written"]["basis"], answer["measured"]) == ("timed", {})
    assert "loopbench tune" in answer["summary"]


def test_a_pipeline_has_no_loop(command, programs):
    shown = command("explain", programs / "inert.py:pipeline").stdout
    assert "Cause: no loop to overlap" in shown and "def pipeline():" in shown


def test_a_program_that_raises_leaves_no_run(command, programs):
    done = command("explain", programs / "inert.py:raises", "--out", "run", status=1)
    assert "bad item" in done.stderr
    assert not (command.folder / "run" / "manifest.json").exists()


@pytest.mark.parametrize(
    ("flags", "words"), [(("-p", "0"), "1 or more"), (("--budget", "-1"), "budget")]
)
def test_bad_input_is_refused(command, programs, flags, words):
    assert words in command("explain", programs / "inert.py:eager", *flags, status=2).stderr
