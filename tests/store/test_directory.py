"""Stored runs. `format*` were written by earlier releases; never write them anew."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import loopbench
from loopbench.errors import InputError
from loopbench.execution import machine
from loopbench.targets.resolving import resolve

PRINTING = "jobs/two_lanes-0-p3-0"
WATCHED = """
import sys
from loopbench.cli import main

unpickled = set()
sys.addaudithook(lambda event, details: event == "pickle.find_class" and unpickled.add(details[1]))
try:
    main(sys.argv[1:])
except SystemExit as end:
    assert not end.code
assert not [name for name in sys.modules if name.startswith(("tensorflow", "loopbench.variants"))]
assert unpickled <= {"_ResultItem", "Picture"}  # what the processes that draw the plots send back
"""


def edit(file, change):
    data = json.loads(file.read_bytes())
    change(data)
    file.write_text(json.dumps(data))


def test_a_run_of_format_1_opens_whole(stored_run):
    run = loopbench.load(stored_run)
    narrow, wide, queue, refused = run.to_json()["settings"]
    assert run.manifest["format"] == 1 and not run.partial
    assert (narrow["allowed"], wide["allowed"], wide["forbidden_seen"]) == (32, 122, 0)
    assert wide["results"] == [list(range(5, 15))] and wide["same_result"]
    assert sum(wide["orders"].values()) == wide["calls"] == 6
    assert wide["low"] < wide["speedup"] < wide["high"] and wide["processes"] == 3
    assert (queue["delivered"], queue["lost"], queue["max_displacement"]) == (40, 4, 0)
    assert refused["status"] == "failed" and "size" in refused["error"]
    assert (len(run.calls), len(run.records), len(run.arrivals)) == (12, 120, 120)
    assert (run.ops["type"] == "Print").sum() == 20
    assert set(run.timings["process"]) == {0, 1, 2}


def test_an_explanation_of_format_1_opens_whole(command, tmp_path):
    run = shutil.copytree(Path(__file__).parent / "format1_explain", tmp_path / "run")
    shown = " ".join(command("report", run).stdout.split())
    assert "a side effect, at shipping.py:21" in shown
    # It holds no timing of the program as written, so nothing in it is a ground for a change.
    assert shown.startswith("Now a predicted ")
    assert "leave it as it is, at parallel_iterations=16 with 2 inter-op threads" in shown
    assert "With 1 inter-op thread, a call takes " in command("report", run, "--verbose").stdout
    assert "Predicted with this fix" in (run / "report.html").read_text()


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["report", "{}"], ["compare", "{}"], ["parse", f"{{}}/{PRINTING}/stderr.log"]],
)
def test_reading_commands_import_no_tensorflow_and_run_nothing(stored_run, arguments):
    words = [word.format(stored_run) for word in arguments]
    done = subprocess.run([sys.executable, "-c", WATCHED, *words], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout, done.stderr


def test_a_newer_format_asks_for_an_upgrade(stored_run):
    edit(stored_run / "manifest.json", lambda data: data.update(format=99, experiments=None))
    with pytest.raises(InputError, match="format 99.*Upgrade loopbench"):
        loopbench.load(stored_run)


DAMAGE = {
    "a cut manifest": lambda run: (run / "manifest.json").write_text('{"format": 1, "cre'),
    "no manifest": lambda run: (run / "manifest.json").unlink(),
    "a missing key": lambda run: edit(run / "manifest.json", lambda data: data.pop("seed")),
    "a name that leaves the run": lambda run: edit(
        run / "manifest.json", lambda data: data["experiments"][0].update(name="../up")
    ),
    "a missing result": lambda run: (run / PRINTING / "result.json").unlink(),
    "an empty result": lambda run: (run / PRINTING / "result.json").write_bytes(b""),
    "a binary result": lambda run: (run / PRINTING / "result.json").write_bytes(b"\x80\x04\xff"),
    "a wrong type": lambda run: edit(
        run / PRINTING / "result.json", lambda data: data.update(sessions="many")
    ),
    "a missing log": lambda run: (run / PRINTING / "stderr.log").unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("opening", [loopbench.load, loopbench.write_report, loopbench.compare])
def test_damage_is_named(stored_run, damage, opening):
    damage(stored_run)
    with pytest.raises(InputError, match="damaged"):
        opening(stored_run)


def test_a_cut_log_fails_its_setting_alone(stored_run):
    log = stored_run / PRINTING / "stderr.log"
    log.write_bytes(log.read_bytes()[:700])
    narrow, wide, *_ = loopbench.load(stored_run).to_json()["settings"]
    assert (narrow["status"], wide["status"]) == ("ok", "failed")
    assert "of the 6 calls made" in wide["error"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("locked", "arguments", "words"),
    [
        ("stored", ["report", "stored"], "stored is read-only.*copy of the run"),
        ("stored/plots", ["report", "stored"], "stored/plots is read-only"),
        ("stored", ["run", "counter", "--out", "stored", "--resume"], "stored is read-only"),
        (".", ["run", "counter"], "The current folder is read-only.*--out"),
        (".", ["record", "counter", "--out", "new/kept"], "The current folder is read-only"),
    ],
)
def test_a_read_only_folder_is_named(command, stored_run, locked, arguments, words):
    # Root writes anywhere, unless it gives up that right.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else ["env"]
    if not shutil.which(as_a_user[0]) or subprocess.run([*as_a_user, "true"]).returncode:
        pytest.skip("root cannot give up its rights here")
    (folder := command.folder / locked).mkdir(exist_ok=True)
    folder.chmod(0o555)
    try:
        assert re.match(words, command(*arguments, status=2, before=as_a_user).stderr)
    finally:
        folder.chmod(0o755)


def test_what_is_no_run(stored_run, tmp_path):
    for path, words in [
        (tmp_path / "absent", "no such folder"),
        (stored_run / "manifest.json", "is a file"),
        (tmp_path, f"Did you mean {stored_run}"),
    ]:
        with pytest.raises(InputError, match=words):
            loopbench.load(path)


@pytest.mark.slow
def test_a_run_of_format_1_is_resumed_with_jobs_of_todays_format(stored_run, command):
    manifest = json.loads((stored_run / "manifest.json").read_bytes())
    del manifest["experiments"][1:]
    keys = {"parallel_iterations": [1, 3], "threads": [4], "mode": ["session"], "calls": 6}
    keys |= {"budget": 0.1, "time_prints": False}
    command.write(
        "two_lanes.toml",
        'program = "loopbench.variants.counter_tensor:counter_tensor"\n'
        f"[[expect]]\nresult = {list(range(5, 15))}",
    )
    (target,) = resolve([command.folder / "two_lanes.toml"], **keys)
    manifest["versions"], manifest["hardware"] = machine.environment()
    manifest["experiments"][0]["digest"] = target.digest()
    (stored_run / "manifest.json").write_text(json.dumps(manifest))
    shutil.rmtree(stored_run / PRINTING)
    kept = (stored_run / "jobs/two_lanes-0-survey/result.json").read_bytes()
    run = loopbench.run(command.folder / "two_lanes.toml", out=stored_run, resume=True, **keys)
    assert (run.manifest["format"], run.problems) == (3, [])
    assert list(run.settings["allowed"]) == [32, 122] and len(run.calls) == 12
    assert (stored_run / "jobs/two_lanes-0-survey/result.json").read_bytes() == kept


def test_a_run_of_format_2_opens_whole_and_resumes_with_its_arguments(command):
    shutil.copytree(Path(__file__).parent / "format2", command.folder, dirs_exist_ok=True)
    run = command.folder / "run"
    settings = loopbench.load(run).to_json()["settings"]
    assert [(one["results"], one["calls"]) for one in settings] == [([[0, 1, 4]], 2)] * 2
    assert run / "summary.csv" in loopbench.write_report(run)
    versions, hardware = machine.environment()
    edit(run / "manifest.json", lambda data: data.update(versions=versions, hardware=hardware))
    again = ("run", "squares.py", "-p", "1,2", "--calls", 2, "--budget", 0, "--out", "run")
    assert "arguments" in command(*again, "--resume", "--", 3, status=2).stderr
    for _ in range(2):
        command(*again, "--resume", "--", 3, "swordfish")
        assert "swordfish" not in (run / "manifest.json").read_text()
