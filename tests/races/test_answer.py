"""The answer of `check` as JSON, and as a run stores it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import pytest

from loopbench.answers import AsJson
from loopbench.graph.touches import Unvouched
from loopbench.protocol.evidence import ArrayName, NamedGap
from loopbench.protocol.files import CHECK_FILE
from loopbench.protocol.migrations import sentences
from loopbench.races.answer import (
    Check,
    Culprits,
    Ground,
    GroundKind,
    PipelineCheck,
    Unforced,
    as_stored,
    read_check,
)
from loopbench.races.script.answer import ScriptRuns
from loopbench.races.script.parting import FirstDifference
from loopbench.store.directory import Run

STORE = Path(__file__).parent.parent / "store"
UNREAD = PipelineCheck("pipeline", None, None, "Its files are gone.")
UNPLACED = Unvouched("unknown_op", "InplaceAdd", None, "while/add")


@pytest.fixture
def racing():
    return Run(STORE / "format2_explain_race").read(CHECK_FILE, read_check)


@pytest.mark.parametrize("name", ["format2_explain", "format2_explain_race", "format2_tune"])
def test_a_released_answer_is_given_again_whole(name):
    then = json.loads((STORE / name / CHECK_FILE).read_bytes())
    now = Run(STORE / name).read(CHECK_FILE, read_check).to_json()
    assert {key: now[key] for key in then} == then


@pytest.mark.parametrize(
    ("state", "culprits"),
    [
        ("Python state", Culprits(callback=True, wrongly_pure=True)),
        ("Python state", Culprits(callback=True)),
        ("Python state", Culprits()),
        (
            "random stream",
            Culprits(("tf.image.stateless_random_crop", "tf.random.stateless_gamma")),
        ),
    ],
)
def test_a_released_fix_and_gap_are_read_back_into_types(racing, state, culprits):
    race = replace(racing.races[0], state=state, culprits=culprits)
    answer = replace(racing, races=(race,), unvouched=(UNPLACED,))
    assert read_check(sentences.check(answer.to_json())) == answer


def test_a_run_stores_no_sentence(racing):
    answer = replace(racing, grounds=(Ground("random_stream"),), unvouched=(UNPLACED,))
    stored = json.dumps(as_stored(answer))
    for sentence in (answer.reason, answer.races[0].fix, UNPLACED.reason):
        assert sentence not in stored
    assert read_check(json.loads(stored)) == answer


@pytest.mark.parametrize("kind", get_args(GroundKind))
def test_every_ground_is_a_whole_sentence(kind):
    numbers = (9,) if kind == "shortened" else (3, 4)
    ground = Ground(kind, "shop.py:20", numbers, "It failed.")
    answer = Check(
        "not_seen",
        (ground,),
        unvouched=(UNPLACED,),
        iterations=4,
        pipelines=(UNREAD,),
        unforced=Unforced(UNPLACED, NamedGap(array=ArrayName(), largest=1, beside=2), True),
        runs=ScriptRuns(2, first_difference=FirstDifference("input", 0, None)),
    )
    assert answer.reason.endswith(".") and "None" not in answer.reason


def test_the_json_is_the_same_inside_another_answer(racing):
    @dataclass
    class Outer(AsJson):
        check: Check

    beside_pipeline = replace(racing, pipelines=(UNREAD,), of_loops="varies")
    for answer in (racing, beside_pipeline):
        assert Outer(answer).to_json()["check"] == answer.to_json()
    first_cause = {"cause", "line", "fix", "confirmed"}
    assert racing.to_json().keys() == beside_pipeline.to_json().keys() >= first_cause
    assert beside_pipeline.to_json()["pipelines"][0].keys() >= first_cause
