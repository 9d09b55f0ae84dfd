"""`compare`, on copies of a stored run whose times are set."""

import json
import re
import shutil

import pytest


def edit(file, change):
    data = json.loads(file.read_bytes())
    change(data)
    file.write_text(json.dumps(data))


def set_times(run, microseconds):
    """Each process is 0.1% slower than the last, and more so at 3, so that intervals have width."""
    for number, file in enumerate(sorted(run.glob("jobs/*-timing-*/result.json"))):
        times = {
            arm: [[round(1000 * time * (1 + number / 1000 * (1 + (arm == "3"))))]] * 4
            for arm, time in microseconds.items()
        }
        edit(file, lambda data, times=times: data.update(nanoseconds=times))


@pytest.fixture
def other(stored_run):
    return shutil.copytree(stored_run, stored_run.with_name("other"))


@pytest.mark.parametrize(
    ("time", "verdict", "status"), [(50, "faster", 0), (100, "same", 0), (200, "slower", 1)]
)
def test_a_setting_against_the_baseline(command, stored_run, time, verdict, status):
    set_times(stored_run, {"1": 100, "3": time, "control": 100})
    answer = command.json("compare", stored_run, "--fail-if-slower", status=status)
    (row,) = answer["comparisons"]
    assert row["speedup"] == pytest.approx(100 / time, rel=0.01)
    assert (row["parallel_iterations"], row["verdict"], row["same_result"]) == (3, verdict, True)
    assert answer["controls"][0]["verdict"] == "same"


def test_another_baseline(command, stored_run):
    set_times(stored_run, {"1": 100, "3": 50, "control": 100})
    (row,) = command.json("compare", stored_run, "--baseline", 3)["comparisons"]
    assert (row["parallel_iterations"], row["verdict"]) == (1, "slower")
    assert (
        "has parallel_iterations of 1 and 3"
        in command("compare", stored_run, "--baseline", 2, status=2).stderr
    )


def test_a_result_that_differs_from_the_baselines(command, stored_run):
    edit(stored_run / "jobs/two_lanes-0-p3-0/result.json", lambda data: data.update(results=[7]))
    assert command.json("compare", stored_run)["comparisons"][0]["same_result"] is False


def test_two_runs_are_matched_and_their_differences_named(command, stored_run, other):
    set_times(stored_run, {"1": 100, "3": 100, "control": 100})
    set_times(other, {"1": 100, "3": 300, "control": 100})
    edit(other / "manifest.json", lambda data: data["versions"].update(tensorflow="9.0"))
    edit(other / "manifest.json", lambda data: data["hardware"].update(cores=96))
    answer = command.json("compare", stored_run, other, "--fail-if-slower", status=1)
    assert [row["verdict"] for row in answer["comparisons"][:2]] == ["same", "slower"]
    assert set(answer["differences"]) == {"tensorflow", "cores"}
    table = command("compare", stored_run, other).stdout
    assert "9.0" in table and "slower" in table


def test_two_runs_show_a_pipelines_figures(command, stored_run, other):
    def lose_a_batch(result):
        for drain in result["evidence"]["drains"]:
            drain["columns"] = [column[:-5] for column in drain["columns"]]
            drain["batches"].pop()

    edit(next(other.glob("jobs/*-drain/result.json")), lose_a_batch)
    table = command("compare", stored_run, other).stdout
    assert re.search(r"delivered +furthest move.*\n.* ok +40 -> 35 +0 +0 +0 +0 +4 -> 9 ", table)
    rows = command.json("compare", stored_run, other)["comparisons"]
    (row,) = (row for row in rows if row["parallel_iterations"] is None)
    assert (row["baseline"]["lost"], row["lost"]) == (4, 9)


def test_runs_with_nothing_in_common(command, stored_run, other):
    def rename(manifest):
        for planned in manifest["experiments"]:
            planned["experiment"]["name"] += "2"

    edit(other / "manifest.json", rename)
    assert "no setting in common" in command("compare", stored_run, other, status=2).stderr


def test_a_run_beside_itself_warns_once(command, stored_run):
    (stored_run / "complete.json").unlink()
    warnings = command.json("compare", stored_run, stored_run)["warnings"]
    assert sum("is partial" in text for text in warnings) == 1


def test_two_runs_may_drift_apart_without_failing_the_gate(command, stored_run, other):
    set_times(stored_run, {"1": 100, "3": 100, "control": 100})
    set_times(other, {"1": 125, "3": 125, "control": 125})
    answer = command.json("compare", stored_run, other, "--fail-if-slower")
    assert [row["verdict"] for row in answer["comparisons"][:2]] == ["unclear"] * 2


def test_a_gate_does_not_pass_for_want_of_results(command, stored_run, other):
    command("compare", stored_run, other, "--fail-if-different")
    for file in stored_run.glob("jobs/*-p*-0/result.json"):
        edit(file, lambda data: data.update(results=[1, 2]))
    refused = command("compare", stored_run, other, "--fail-if-different", status=2)
    assert "No result could be compared" in refused.stderr
