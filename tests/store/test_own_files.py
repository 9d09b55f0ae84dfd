"""In a run's folder, loopbench replaces and removes only what it wrote."""

import json

import pytest

from loopbench.store.own_files import LIST_FILE, OwnFiles

SHARES_THE_FOLDER = """
import pathlib, sys
import tensorflow as tf

for name in sys.argv[1:]:
    (file := pathlib.Path("out", name)).parent.mkdir(exist_ok=True)
    file.write_text("the script's own")
tf.function(lambda: tf.map_fn(tf.square, tf.range(2)))()
"""
THEIRS = (
    "summary.csv",
    "report.html",
    "recordings/take.wav",
    "jobs/queue",
    "tables",
    "plots/a.png",
)
START = ("explain", "train.py", "-p", 2, "--budget", 0, "--out", "out", "--to-end", "--")


@pytest.mark.slow
def test_a_scripts_files_in_the_out_folder_outlast_the_run_and_its_report(command):
    command.write("train.py", SHARES_THE_FOLDER)
    out = command.folder / "out"
    assert "Report: out/loopbench-report.html" in command(*START, *THEIRS).stdout
    files = set(out.rglob("*"))
    command("report", "out")
    assert set(out.rglob("*")) == files and out / "loopbench-report.html" in files
    assert {(out / name).read_text() for name in THEIRS} == {"the script's own"}
    assert [file.name for file in (out / "recordings").iterdir()] == ["take.wav"]


def test_a_run_that_cannot_go_on_takes_only_its_own_files_with_it(command):
    command.write("train.py", SHARES_THE_FOLDER)
    out, theirs = command.folder / "out", ("manifest.json", *THEIRS)
    assert "Give --out a folder that" in command(*START, *theirs, status=2).stderr
    left = {
        str(file.relative_to(out)): file.read_text() for file in out.rglob("*") if file.is_file()
    }
    assert left == dict.fromkeys(theirs, "the script's own")


def test_a_file_that_the_user_has_edited_is_theirs(tmp_path):
    (own := OwnFiles(tmp_path)).begin()
    own.write("summary.csv", b"first")
    assert own.write("summary.csv", b"second").name == "summary.csv"
    (tmp_path / "summary.csv").write_text("with my notes")
    assert OwnFiles(tmp_path).write("summary.csv", b"third").name == "loopbench-summary.csv"
    OwnFiles(tmp_path).remove()
    assert {file.name for file in tmp_path.iterdir()} == {"summary.csv", LIST_FILE}


@pytest.mark.parametrize("name", ["../mine", "{}/mine", "plots/../../mine", "link/file", "."])
def test_a_list_from_someone_else_removes_nothing_outside_the_run(tmp_path, name):
    for folder in ("run/plots", "mine"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "mine" / "file").touch()
    (tmp_path / "run" / "link").symlink_to(tmp_path / "mine")
    (tmp_path / "run" / LIST_FILE).write_text(json.dumps([name.format(tmp_path), "claimed"]))
    OwnFiles(tmp_path / "run").remove()
    assert (tmp_path / "mine" / "file").exists() and (tmp_path / "run" / "plots").exists()
