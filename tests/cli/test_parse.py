"""`loopbench parse`, as a user runs it."""

import bz2
import csv
import gzip
import json
import lzma
import shlex
import subprocess
import sys
import tracemalloc

import pytest
from click.testing import CliRunner
from xopen import xopen

from loopbench.cli import main
from loopbench.logs.capture import files, size
from loopbench.logs.record import MAX_LOG_BYTES, MAX_RECORD_CHARS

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
    assert text.splitlines()[0] == json.loads(parse(log, "--json").stdout)["summary"]
    assert text.startswith("The print 'step' ran 2 times in a row")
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
        (b"now at the point 1\nnow at the point 2\n", [], "--label 'now at the point'"),
        (b"[1]\n[2]\n", [], "--label ''"),
        (LOG.encode("utf-16-le"), [], "UTF-16 with a byte-order mark"),
        ("größe:[1]\n".encode("cp1252"), [], "line 1 is not UTF-8"),
        (LOG.encode(), ["--label", "值", "--label", "stpe"], "Did you mean step?"),
        (LOG.encode(), ["--label", ""], "every record has one"),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("suffix", ["txt", "gz", "bz2", "xz", "zst"])
def test_compression_and_encoding_change_nothing(log, suffix, encoding):
    saved = log.with_suffix(f".{suffix}")
    with xopen(saved, "wb", threads=0) as file:
        file.write(f"\ufeff{LOG}".encode(encoding))
    expected = parse(log, "--json").stdout
    assert parse(saved, "--json").stdout == expected
    assert parse("-", "--json", stdin=saved.read_bytes()).stdout == expected
    assert parse(saved.rename(log), "--json").stdout == expected


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_damaged_archive_is_refused(module):
    whole = module.compress("".join(f"k:[{k}]\n" for k in range(2000)).encode())
    for damaged in (whole[:12], whole[:-9], whole[:60] + bytes(40) + whole[100:]):
        result = parse("-", stdin=damaged)
        assert (result.exit_code, result.stdout) == (2, "")
        assert "cut off or damaged" in result.stderr


def test_the_size_limit_holds_after_decompression(monkeypatch):
    monkeypatch.setattr(files, "MAX_LOG_BYTES", 1000)
    # The archive's end is missing, so reading all of it would give another error.
    archive = gzip.compress(b"k:[1]\n" * 2_000_000)[:-9]
    assert "the most that loopbench reads" in parse("-", stdin=archive).stderr


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
@pytest.mark.parametrize(
    ("unit", "words"),
    [
        (b"k" * 1023 + b"\n", "the most that loopbench reads"),
        (b"k", f"line 1 starts a record of over {MAX_RECORD_CHARS:,}"),
        (b"k:[0]\n\n\n", "not enough memory"),
    ],
    ids=["bytes", "line", "records"],
)
def test_a_small_archive_of_a_huge_log_is_refused_unread(
    tmp_path, monkeypatch, suffix, unit, words
):
    monkeypatch.setattr(files, "MAX_LOG_BYTES", 2**25)
    monkeypatch.setattr(size, "free_memory", lambda: 2**29)
    archive = tmp_path / f"huge.{suffix}"
    with xopen(archive, "wb", threads=0, compresslevel=1) as file:
        file.write(unit * (2**20 // len(unit)))
    archive.write_bytes(archive.read_bytes() * 64)  # Each format allows archives to be joined.
    tracemalloc.start()
    try:
        assert words in parse(archive).stderr
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_real_pipe(log, pack):
    command = [sys.executable, "-m", "loopbench", "parse", "-", "--json"]
    done = subprocess.run(command, input=pack(log.read_bytes()), capture_output=True, check=True)
    assert done.stdout.decode() == parse(log, "--json").stdout


def test_the_suggested_options_read_a_print_with_no_message(tmp_path):
    text = "[0]\n[1]my v:[5]\n[2]\nmy v:[6][3]\nmy v:[7]\nmy v:[8]\n"
    advice = parse("-", stdin=text).stdout.splitlines()[0]
    options = shlex.split(advice.partition(" add ")[2].removesuffix("."))
    result = parse("-", *options, "--plot", tmp_path / "order.svg", stdin=text)
    assert result.stdout.startswith("The print with no message ran up to 1 iteration ahead")
    assert "(no message) (4), my v (4)" in result.stdout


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
    assert "loopbench.logs" in imported
    assert not imported & {"tensorflow", "pandas", "numpy", "matplotlib"}
