"""The shipped suite, run once as the README runs it."""

import pandas as pd
import pytest

import loopbench
from loopbench.targets.resolving import shipped

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def suite(module_command):
    return module_command.json("run")


def of(suite, experiment, **keys):
    found = [
        s for s in suite["settings"] if s["experiment"] == experiment and keys.items() <= s.items()
    ]
    assert found
    return found


def test_every_experiment_meets_its_expectations(suite):
    assert suite["problems"] == []
    assert {s["status"] for s in suite["settings"]} == {"ok"}
    assert list(suite["findings"]) == list(shipped())
    assert all(
        sentences[-1].endswith("expectations held.") for sentences in suite["findings"].values()
    )


def test_the_grid_covers_settings_threads_and_modes(suite):
    settings = of(suite, "counter_tensor")
    assert {s["parallel_iterations"] for s in settings} == {1, 2, 4, 10, 32}
    assert {s["threads"] for s in settings} == {1, 4}
    assert {s["mode"] for s in settings} == {"session", "function", "eager"}


def test_no_order_leaves_the_setting_or_the_model(suite):
    for setting in (s for s in suite["settings"] if s["parallel_iterations"]):
        assert sum(setting["orders"].values()) == setting["calls"]
        assert 1 <= setting["in_flight"] <= setting["parallel_iterations"]
        assert setting["forbidden_seen"] == 0
        assert len(setting["orders"]) <= setting["allowed"]
        assert setting["same_result"] is True


def test_what_each_variant_prints(suite):
    assert all(list(s["orders"]) == ["i i i i i"] for s in of(suite, "counter_tensor_pruned"))
    assert all(
        list(s["orders"]) == ["i x " * 4 + "i x"]
        for s in of(suite, "counter_tensor", mode="function")
    )
    conditional = of(suite, "conditional", mode="session", threads=4)
    assert [s["allowed"] for s in conditional] == [1, 512, 9842, 16796, 16796]


@pytest.mark.parametrize("variant", ["counter", "counter_tensor", "conditional"])
def test_a_core_variant_is_timed_in_both_modes_with_one_thread_and_several(suite, variant):
    timed = {(s["mode"], s["threads"]) for s in of(suite, variant) if s["verdict"]}
    assert timed >= {(mode, threads) for mode in ("session", "function") for threads in (1, 4)}


def test_the_summary_fits_a_screen_and_verbose_has_the_rest(suite, module_command):
    lines = module_command("report", suite["run"]).stdout.partition("Warning:")[0].splitlines()
    assert lines[0].startswith("Does the setting change") and len(lines) <= 24
    assert "scoped_training: With prefix matching, net/block1_1 is updated twice a step." in lines
    whole = module_command("report", suite["run"], "--verbose").stdout
    assert all(text in whole for texts in suite["findings"].values() for text in texts)


def test_the_tables_agree_with_the_json_and_the_stored_ones(suite, module_command):
    path = module_command.folder / suite["run"]
    run = loopbench.load(path)
    assert run.to_json()["settings"] == suite["settings"]
    assert len(run.calls) == sum(s["calls"] for s in suite["settings"])
    assert set(run.calls["session"]) == {0, 1, 2}
    first = run.records.query("setting == 0 and call == 0")
    assert list(zip(first["iteration"], first["value"], strict=True)) == [
        (k, 2 * k) for k in range(5)
    ]
    assert sorted(run.ops.query("setting == 0 and type == 'Print'")["iteration"]) == list(range(5))
    assert (run.timings["seconds"] > 0).all() and run.timings["control"].any()
    assert len(run.arrivals) == 3 * sum(s["delivered"] for s in of(suite, "batch_order"))
    assert len(pd.read_parquet(path / "tables" / "records.parquet")) == len(run.records)


def test_the_manifest_holds_no_absolute_path(suite, module_command):
    assert '"/' not in (module_command.folder / suite["run"] / "manifest.json").read_text()


def test_compare_gives_every_setting_an_interval(suite, module_command):
    compared = module_command.json("compare", suite["run"])
    timed = [row for row in compared["comparisons"] if row["experiment"] != "scoped_training"]
    assert len(timed) > 20
    assert all(row["low"] <= row["speedup"] <= row["high"] and row["same_result"] for row in timed)


def test_an_earlier_run_is_never_overwritten(suite, module_command):
    assert (
        "already holds a run"
        in module_command("run", "counter", "--out", suite["run"], status=2).stderr
    )
    assert "is not empty" in module_command("run", "counter", "--out", "results", status=2).stderr
