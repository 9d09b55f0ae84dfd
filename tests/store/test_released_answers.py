"""Runs of `explain` and `tune` that d0ad6ac wrote. Each holds the answer that it gave then."""

import json
import shutil
from pathlib import Path

import pytest

import loopbench
from loopbench.findings.explained import explained
from loopbench.findings.reading import derive
from loopbench.findings.tuned import tuned
from loopbench.store.directory import Run

HERE = Path(__file__).parent


def then(name):
    return json.loads((HERE / name / "answer.json").read_bytes())


def pick(data, *keys):
    return {key: data[key] for key in keys}


@pytest.mark.parametrize("name", ["format2_explain", "format2_explain_race"])
def test_an_explanation_opens_whole(name):
    now, before = explained(derive(Run(HERE / name))).explanation.to_json(), then(name)
    same = ("cause", "line", "reason", "threads", "peak_bytes", "race", "call", "problems")
    assert pick(now, *same) == pick(before, *same)
    for key in ("predicted", "measured"):
        assert now[key] == pytest.approx(before[key])
    assert [e["high"] for e in now["estimates"].values()] == pytest.approx(
        [e["high"] for e in before["estimates"].values()]
    )
    choice = ("parallel_iterations", "threads", "as_written", "peak_bytes")
    assert pick(now["recommended"], *choice) == pick(before["recommended"], *choice)
    assert now["recommended"]["confirmed"]
    # d0ad6ac gave the recommended setting two times. The one that it has now lies near both.
    for key in ("seconds", "over_written"):
        assert now["recommended"][key] == pytest.approx(before["recommended"][key], rel=0.1)
    assert now["as_written"] == before["as_written"] | {"seconds": now["as_written"]["seconds"]}
    assert now["as_written"]["seconds"] == pytest.approx(before["as_written"]["seconds"], rel=0.05)
    timed = ("parallel_iterations", "threads")
    assert [pick(s, *timed) for s in now["settings"]] == [
        pick(s, *timed) for s in before["settings"]
    ]
    found = ("verdict", "lines", "witness", "results", "reason")
    assert pick(now["check"], *found) == pick(before["check"], *found)
    fixes = ([race["fix"] for race in answer["check"]["races"]] for answer in (now, before))
    assert next(fixes) == next(fixes)
    assert (now["recording"] or {}).get("notes") == (before["recording"] or {}).get("notes")


def test_a_tuning_opens_whole():
    now, before = tuned(Run(HERE / "format2_tune")).to_json(), then("format2_tune")
    assert now["best"]["diff"] == (HERE / "format2_tune" / "best.diff").read_text()
    assert pick(now, "cause", "suggestion", "warnings") == pick(
        before, "cause", "suggestion", "warnings"
    )
    assert pick(now["as_written"], *before["as_written"]) == pytest.approx(before["as_written"])
    same = ("name", "levers", "status", "reason", "result", "confirmed", "processes", "change")
    for option, was in zip(now["options"], before["options"], strict=True):
        assert pick(option, *same) == pick(was, *same)
        assert pick(option, "speedup", "seconds") == pytest.approx(pick(was, "speedup", "seconds"))


@pytest.mark.parametrize("name", ["format2_explain", "format2_explain_race", "format2_tune"])
def test_its_report_is_drawn_again(name, tmp_path):
    run = shutil.copytree(HERE / name, tmp_path / "run")
    assert run / "report.html" in loopbench.write_report(run)
