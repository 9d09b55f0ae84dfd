"""Every note has words, and those that earlier releases stored as sentences still read the same."""

from typing import get_args

import pytest

from loopbench.pipelines import words
from loopbench.pipelines.causes import diagnose
from loopbench.pipelines.result import Remark, RemarkKind
from loopbench.protocol.evidence import Drained
from loopbench.protocol.migrations import sentences
from loopbench.protocol.pipeline import DrainNoteKind, Hazard, UnreferencedKind

READING = {"columns": [list(range(12))], "batches": [12], "ended": True}


def notes_of(races=(), unknown=None, notes=()):
    stored = {
        "traits": {"races": races},
        "drains": [READING, READING],
        "references": [] if unknown else [{"readings": [READING], "complete": True}],
        "unknown": unknown,
        "notes": notes,
    }
    return diagnose(Drained.model_validate(sentences.drain(stored))).to_json()["notes"]


@pytest.mark.parametrize(
    "kind", [*get_args(RemarkKind), *get_args(DrainNoteKind), *get_args(UnreferencedKind)]
)
def test_every_remark_is_a_whole_sentence(kind):
    said = words.remark(Remark(kind, (3, 4), "ValueError", Hazard("threads", threads=2)))
    assert said.endswith(".") and "None" not in said


def test_stored_notes():
    notes = [
        "No batch of samples was found, so each element counts as one.",
        "The first batch has 12 rows where the batch size is 4; each row counts as a sample.",
        "Left out 1 of 3 tensors: no row a sample.",
        "The rate includes the time taken to digest large batches.",
        "The program makes different data each time it is called, before the pipeline sees it.",
        "There was no time to try every stage. Raise --timeout, or lower --max-batches.",
    ]
    assert notes_of(notes=notes) == notes


@pytest.mark.parametrize(
    "why",
    [
        "two sequential copies gave different samples",
        "there was no time to read a sequential copy; raise --timeout",
        "several queues take turns at one producer, so each gets only some of its samples",
        "its sequential copy failed with InvalidArgumentError",
    ],
)
def test_a_stored_reason_for_unknown_positions(why):
    assert notes_of(unknown=why) == [f"Source positions are unknown: {why}."]


@pytest.mark.parametrize(
    "race",
    [
        "4 threads fill one queue",
        "the threads of several queues read one producer",
        "a parallel interleave is not deterministic",
        "a parallel tf.data step is not deterministic",
        "the calls of a parallel map share a random generator or a variable",
        "its graph could not be read",
    ],
)
def test_a_stored_race(race):
    assert notes_of(races=[race]) == [f"All 2 readings agreed, but another may not: {race}."]
