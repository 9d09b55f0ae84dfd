"""A few of the benchmark's random functions and scripts, each held against plain TensorFlow."""

import pytest
from differential import ScriptTrial, as_row, script_summary, script_trials, summary, trials
from random_scripts import CAUSES, generate

SEEDS = (1, 2, 3, 5, 14, 23)  # 14 nests three loops; 23 has a variable beside a random stream
SCRIPT_SEEDS = (1, 3, 12, 15, 25)  # two are steady, two lack a seed, and one takes an outside value


@pytest.mark.slow
def test_no_false_proof_and_no_crash():
    found = list(trials(SEEDS))
    assert len(found) == len(SEEDS)
    assert [trial for trial in found if trial.verdict == "crashed"] == []
    assert [t for t in found if (t.plain, t.verdict) == ("varies", "cannot_vary")] == []
    assert {"cannot_vary", "varies"} <= {trial.verdict for trial in found}


@pytest.mark.slow
def test_scripts_get_no_false_verdict_and_their_cause():
    found = script_summary(list(script_trials(SCRIPT_SEEDS)))
    assert found["programs"] == len(SCRIPT_SEEDS)
    assert 0 < found["varying"] < found["programs"]
    for fault in ("not_steady_as_built", "crashed", "unsound", "false_varies", "diffs_that_failed"):
        assert found[fault] == [], fault
    assert found["with_planted_cause"] == 1


def test_a_script_has_causes_just_when_it_has_hazards():
    scripts = [generate(seed) for seed in range(200)]
    for script in scripts:
        compile(script.source, "script.py", "exec")
        assert "#!" not in script.source
        assert bool(script.planted) == bool(script.hazards)
    assert {cause for script in scripts for cause in script.planted} == set(CAUSES)
    assert scripts[7] == generate(7)


def test_rows_are_summed_up():
    found = [
        ScriptTrial(1, "varies", "cannot_vary", "race", detail="two\nlines\tand a tab"),
        ScriptTrial(2, "varies", "varies", "race", "race", "9", "right line", "steady"),
        ScriptTrial(3, "steady", "varies", "nothing", "outside", "9", "other cause", "rejected"),
        ScriptTrial(4, "steady", "varies", "unknown", "race", "9", "right cause", "unconfirmed"),
    ]
    scripts = summary(as_row("scripts", trial) for trial in found)["scripts"]
    assert (scripts["unsound"], scripts["false_varies"]) == ([1], [3])
    assert scripts["varies_unseen_in_plain"] == [4]
    assert scripts["with_cause"] == scripts["with_right_line"] == 0.5
    assert (scripts["confirmed_diffs"], scripts["diffs_that_failed"]) == (2, [3])
