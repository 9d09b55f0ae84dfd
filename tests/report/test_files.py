"""The files of a report: what they hold, and how they are replaced."""

import csv
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread, imsave

from loopbench.commands.report import read, write_report
from loopbench.errors import InputError
from loopbench.findings.results import Findings
from loopbench.findings.tables import NAMES
from loopbench.protocol.files import write_whole
from loopbench.report.export import perfetto


def test_each_experiment_has_the_plots_that_apply(run: Path) -> None:
    plots = {file.stem for file in (run / "plots").iterdir()}
    assert plots >= {
        *(f"two_lanes-{kind}" for kind in ("order", "lattice", "timeline", "speed")),
        *(f"long-{kind}" for kind in ("order", "lattice", "timeline")),
        *(f"{name}-{kind}" for name in ("nested", "scoped") for kind in ("order", "timeline")),
        *("pipeline-arrivals", "pipeline-capacity", "printing_outside-order"),
    }
    assert not plots & {"long-speed", "printing_outside-lattice", "pipeline-order"}
    for file in (run / "plots").iterdir():
        assert imread(file).std() > 0.05, f"{file.name} is blank"


def test_the_csv_has_a_row_a_setting_and_no_formula(run: Path, findings: Findings) -> None:
    with (run / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == [setting.status for setting in findings.settings]
    assert rows[0]["experiment"].startswith("'=1+1")
    cells = [cell for row in rows for cell in row.values()]
    assert not any(cell.startswith(("=", "@", "+")) or "\x1b" in cell for cell in cells)
    allowed = [row["allowed"] for row in rows if row["experiment"] == "long"]
    assert allowed[0] == str(2**1000)


def test_the_tables_open_and_join(run: Path) -> None:
    tables = {name: pd.read_parquet(run / "tables" / f"{name}.parquet") for name in NAMES}
    for table in tables.values():
        assert len(table) and table["setting"].isin(tables["settings"]["setting"]).all()


def test_the_trace_has_every_op_on_a_named_thread(run: Path, findings: Findings) -> None:
    events = json.loads((run / "trace.json").read_text())["traceEvents"]
    ops = [event for event in events if event["ph"] == "X"]
    timelines = [setting.timeline for setting in findings.settings if setting.timeline]
    assert len(ops) == sum(len(timeline.ops) for timeline in timelines)
    assert sum(event["name"] == "process_name" for event in events) == len(timelines)
    threads = {(e["pid"], e["tid"]) for e in events if e["name"] == "thread_name"}
    assert threads == {(op["pid"], op["tid"]) for op in ops}
    assert len({tid for _, tid in threads}) == len(threads)
    assert any(op["args"].get("iteration") == 999 and op["args"]["source"] for op in ops)
    assert not any("\x1b" in event["args"].get("name", "") for event in events)
    open_ends: dict[int, list[float]] = {}
    for op in ops:  # Perfetto drops a slice that overlaps another without nesting in it
        ends = [end for end in open_ends.get(op["tid"], []) if end > op["ts"]]
        end = round(op["ts"] + op["dur"], 3)
        assert all(end <= outer for outer in ends)
        open_ends[op["tid"]] = [*ends, end]


def test_a_trace_past_its_caps_says_so(findings: Findings, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(perfetto, "MOST_BYTES", 20_000)
    monkeypatch.setattr(perfetto, "MOST_SETTINGS", 5)
    written = perfetto.trace_json(findings)
    assert len(written) < 30_000 and b"(the first " in written
    note = json.loads(written)["otherData"]["note"]
    assert "Holds 5 of" in note and "cut short" in note


def test_links_are_not_followed(small_copy: Path, tmp_path: Path) -> None:
    outside = tmp_path / "outside"
    (small_copy / "plots").rename(outside)
    (outside / "precious").write_text("kept")
    before = {file: file.read_bytes() for file in outside.iterdir()}
    (small_copy / "plots").symlink_to(outside)
    for name in ("report.html", "summary.csv", "trace.json", "tables/ops.parquet"):
        (small_copy / name).unlink()
        (small_copy / name).symlink_to(outside / "precious")
    written = write_report(small_copy)
    assert {file: file.read_bytes() for file in outside.iterdir()} == before
    assert all(file.resolve().is_relative_to(small_copy.resolve()) for file in written)


def test_the_command_drops_stale_plots_and_needs_no_tensorflow(copy_with) -> None:
    small_copy = copy_with("nested")
    command = [sys.executable, "-X", "importtime", "-m", "loopbench", "report", str(small_copy)]
    done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True)
    assert " tensorflow\n" not in done.stderr
    plots = {Path(file) for file in json.loads(done.stdout)["files"] if file.endswith(".png")}
    assert plots == set((small_copy / "plots").iterdir())
    assert all(file.name.startswith("nested-") for file in plots)


def test_a_report_removes_no_picture_but_its_own(small_copy: Path) -> None:
    plots = small_copy / "plots"
    imsave(plots / "two_lanes-mine.png", [[0, 1]])
    shutil.copy(plots / "long-order.png", plots / "for-my-talk.png")
    (plots / "notes.png").write_text("no picture")
    (plots / "empty.png").touch()
    (plots / "folder.png").mkdir()
    written = write_report(small_copy)
    left = {file.stem for file in plots.iterdir() if file not in written}
    assert left == {"two_lanes-mine", "for-my-talk", "notes", "empty", "folder"}


def test_a_run_with_its_jobs_zipped_reads_the_same(small_copy: Path) -> None:
    before = read(small_copy).to_json()
    zipfile.main(["-c", str(small_copy / "jobs.zip"), str(small_copy / "jobs")])
    shutil.rmtree(small_copy / "jobs")
    assert read(small_copy).to_json() == before
    (small_copy / "jobs.zip").write_bytes((small_copy / "jobs.zip").read_bytes()[:-100])
    with pytest.raises(InputError, match="jobs.zip cannot be read"):
        read(small_copy)


def test_a_failed_write_leaves_the_old_file(tmp_path: Path) -> None:
    (tmp_path / "file").write_text("old")
    with pytest.raises(TypeError):
        write_whole(tmp_path / "file", None)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
