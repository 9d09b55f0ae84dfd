"""`schema` and `--help` are the reference for keys and flags, so they leave none out.

Every answer that a test gets from `command.json` is held against its schema too.
"""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import jsonschema
import pytest

import loopbench
from loopbench.cli import COMMANDS, main
from loopbench.cli.schema import NAMES
from loopbench.commands.schema import schema
from loopbench.findings import tables
from loopbench.findings.explained import explained
from loopbench.findings.reading import derive
from loopbench.findings.tuned import tuned
from loopbench.store.directory import Run

TESTS = Path(__file__).parent.parent
STORED = TESTS / "store"
LOG = STORED / "format1" / "jobs" / "two_lanes-0-p3-0" / "stderr.log"


@pytest.mark.parametrize("name", NAMES)
def test_every_key_has_a_description(command, name):
    printed = json.loads(command("schema", name).stdout)
    jsonschema.Draft202012Validator.check_schema(printed)
    parts = {name: printed, **printed.get("$defs", {})}
    keys = {
        f"{title}.{key}": about.get("description")
        for title, part in parts.items()
        for key, about in part.get("properties", {}).items()
    }
    assert keys
    assert [key for key, description in keys.items() if not description] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_has_help(name):
    flags = [one for one in main.get_command(None, name).params if isinstance(one, click.Option)]
    assert [flag.name for flag in flags if flag.hidden or not flag.help] == []


def test_the_names_are_listed_and_no_other_is_taken(command):
    assert command("schema").stdout.split() == list(NAMES)
    assert "experiment" in command("schema", "experiments", status=2).stderr


def test_help_does_not_load_the_schemas():
    code = (
        "import sys; from loopbench.cli import main; main(['--help'], standalone_mode=False); "
        "assert 'loopbench.commands.schema' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_causes_verdicts_and_statuses_are_enumerated():
    assert "retracing" in schema("explain")["properties"]["cause"]["enum"]
    assert "cannot_vary" in schema("check")["properties"]["verdict"]["enum"]
    assert "timed_out" in json.dumps(schema("run")["$defs"]["SettingJson"]["properties"]["status"])


@pytest.mark.parametrize(
    "change", [{"undeclared": 1}, {"status": "fine"}, {"median_s": "1"}, {"pipeline": None}]
)
def test_an_answer_that_strays_does_not_fit(stored_run, fit_schema, change):
    answer = loopbench.load(stored_run).to_json()
    fit_schema("run", answer)
    answer["settings"][0] |= change
    with pytest.raises(jsonschema.ValidationError):
        fit_schema("run", answer)


def test_answers_from_stored_evidence_fit(command, stored_run, fit_schema):
    command.json("compare", stored_run)
    command.json("compare", stored_run, stored_run)
    command.json("parse", LOG, "--show-skipped")
    command.json("run", "counter", "--dry-run")
    for name in ("format1_explain", "format2_explain", "format2_explain_race"):
        fit_schema("explain", explained(derive(Run(STORED / name))).explanation.to_json())
    fit_schema("tune", tuned(Run(STORED / "format2_tune"), None).to_json())


@pytest.mark.slow
def test_the_suite_and_its_tables_fit(tmp_path, fit_schema):
    run = loopbench.load(shutil.copytree(TESTS.parent / "results" / "reference", tmp_path / "run"))
    fit_schema("run", run.to_json())
    rows = {name: [] for name in schema("tables")["properties"]}
    for name in tables.NAMES:
        rows[name] = json.loads(run[name].head(50).to_json(orient="records"))
        assert rows[name]
    fit_schema("tables", rows)


def test_experiment_files_fit(fit_schema):
    files = [*(TESTS.parent / "experiments").glob("*.toml"), *TESTS.glob("report/programs/*.toml")]
    assert files
    for file in files:
        fit_schema("experiment", tomllib.loads(file.read_text(encoding="utf-8")))
    with pytest.raises(jsonschema.ValidationError):
        fit_schema("experiment", {"program": "loop.py", "thread": 4})
