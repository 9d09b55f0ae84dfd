"""`loopbench parse`, as a user runs it."""

import csv
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from loopbench.cli import main
from loopbench.runs.logs.record import MAX_LOG_BYTES

LOG = "starting\nstep:[0]\nstep:[1]值:[nan -inf...]\n\n值:[0.5 2...]\n"


def parse(*arguments, stdin=None):
    return CliRunner().invoke(main, ["parse", *map(str, arguments)], input=stdin)


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "print.log"
    path.write_text(LOG, encoding="utf-8-sig", newline="\r\n")
    return path


def test_json(log):
    document = json.loads(parse(log, "--json", "--show-skipped").stdout)
    record = {"label": "值", "values": ["nan", "-inf"], "truncated": True, "line": 3}
    assert document["records"][2] == record
    assert [document[key] for key in ("torn_lines", "skipped_lines", "in_flight")] == [1, 1, 2]
    assert document["skipped"] == [{"line": 1, "text": "starting"}]


def test_a_long_log_on_standard_input_is_one_document():
    result = parse("-", "--json", stdin="".join(f"k:[{k}]\n" for k in range(20_001)))
    assert [r["values"][0] for r in json.loads(result.stdout)["records"]] == list(range(20_001))


def test_the_summary_leads_with_the_answer(log):
    text = parse(log).stdout
    assert text.startswith("4 records, with at least 2 iterations in flight. 1 line torn, 1 skip")
    assert "starting" not in text
    assert "1  starting" in parse(log, "--show-skipped").stdout


def test_labels_stay_text(tmp_path):
    table, plot = tmp_path / "r.csv", tmp_path / "r.png"
    text = "=1+1:[-2]\n$\\bad{$ <b>:[1]\n\x1bcwipe:[=cmd]\n\x1b#8 skipped\n"
    result = parse("-", "--csv", table, "--plot", plot, "--show-skipped", stdin=text)
    assert "$\\bad{$ <b>" in result.stdout
    assert "\x1b" not in result.stdout
    assert plot.read_bytes().startswith(b"\x89PNG")
    rows = csv.DictReader(table.read_text(encoding="utf-8").splitlines())
    assert [(row["label"], row["value"], row["values"]) for row in rows] == [
        ("'=1+1", "-2", "[-2]"),
        ("$\\bad{$ <b>", "1", "[1]"),
        ("\\x1bcwipe", "'=cmd", '["=cmd"]'),
    ]


def test_an_output_encoding_without_the_label_spells_it_out(log):
    assert r"\u503c (2)" in CliRunner(charset="cp1252").invoke(main, ["parse", str(log)]).stdout


def test_a_stray_byte_costs_no_record():
    document = json.loads(parse("-", "--json", stdin=b"caf\xe9\nk:[1]\n").stdout)
    assert len(document["records"]) == 1
    assert "not UTF-8" in document["warnings"][0]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (b"", [], "it is empty"),
        (b"hello\n", [], "2> print.log"),
        (b"rate 0.5\n", [], "--label"),
        (LOG.encode("utf-16"), [], "UTF-16"),
        ("größe:[1]\n".encode("cp1252"), [], "line 1 is not UTF-8"),
        (LOG.encode(), ["--label", "值", "--label", "stpe"], "Did you mean step?"),
        (LOG.encode(), ["--label", ""], "--label is empty"),
        (LOG.encode(), ["--plot", "order.txt"], "Use .png"),
        (LOG.encode(), ["--csv", "absent/r.csv"], "absent does not exist"),
        (LOG.encode(), ["--csv", "print.log"], "the log itself"),
        (b"v:" + b"[" * 99, [], "print.log: line 1 nests"),
    ],
)
def test_bad_input_names_its_cause(log, monkeypatch, content, options, words):
    monkeypatch.chdir(log.parent)
    log.write_bytes(content)
    result = parse(log, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_paths_that_are_no_log(log):
    assert "Did you mean print.log?" in parse(log.with_name("prints.log")).stderr
    assert "folder" in parse(log.parent).stderr
    with log.open("wb") as file:
        file.truncate(MAX_LOG_BYTES + 1)  # sparse, so it takes no disk
    assert "the most that loopbench reads" in parse(log).stderr


def test_parse_imports_nothing_heavy(log):
    command = [sys.executable, "-X", "importtime", "-m", "loopbench", "parse", log, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "loopbench.runs.logs" in imported
    assert not imported & {"tensorflow", "pandas", "numpy", "matplotlib"}
