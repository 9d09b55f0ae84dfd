"""What `explain` says first, and what it shows by default, on stored and made-up evidence."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from loopbench.commands.report import read
from loopbench.findings.explained import explained
from loopbench.protocol.pools import Pools, own_pools
from loopbench.report.documents.explain import explanation_document
from loopbench.report.terminal import terminal_lines
from loopbench.speed.explanation import AsWritten, Diagnosis, Recommendation
from loopbench.speed.next_steps import Advice
from loopbench.speed.words import disagreement
from loopbench.stats.speedup import Estimate

LEFT = Recommendation(10, 2, 0.1, confirmed=True, over_written=1.0, as_written=True)
WIDER = Recommendation(10, 8, 0.025, confirmed=True, over_written=4.0)
AT_1 = Recommendation(1, 2, 0.2, confirmed=True, over_written=0.5)
DEFAULT_POOLS = Pools(2, 2, False)


@pytest.fixture
def advised(stored):
    def advice(name, best, race=None, pools=DEFAULT_POOLS, intra=2):
        survey, _, diagnosis = stored(name)
        return Advice(survey, diagnosis, pools, AsWritten(0.1, 10, 2, intra), best, race, False)

    return advice


@pytest.fixture(scope="module")
def answer():
    found = explained(read(Path(__file__).parents[1] / "store" / "format1_explain")).explanation
    return replace(found, run=Path("run"))


@pytest.mark.parametrize(
    ("name", "best", "race", "words"),
    [
        ("eigenvalues", WIDER, None, "Use 8 inter-op threads: 25 ms, 4.00x faster."),
        ("large_products", LEFT, None, "try `loopbench tune`."),
        ("python_arithmetic", LEFT, None, "the GIL holds back computing.py:"),
        ("hashes_without_the_lock", LEFT, None, "no other setting was clearly faster."),
        ("eigenvalues", AT_1, "cured_by_one", "set parallel_iterations=1 (2.00x slower)."),
        ("eigenvalues", LEFT, "also_at_one", "no setting cures it."),
    ],
)
def test_the_first_line_has_the_time_and_what_to_do(advised, name, best, race, words):
    summary = advised(name, best, race).summary
    assert summary.startswith("Now 100 ms a call") and words in summary
    assert len(summary) <= 100


@pytest.mark.parametrize(
    ("name", "best"),
    [
        ("eigenvalues", WIDER),
        ("large_products", LEFT),
        ("python_arithmetic", LEFT),
        ("blocked.walks_pages", LEFT),
    ],
)
def test_a_first_line_that_is_not_confirmed_says_so(advised, name, best):
    assert "not confirmed" in advised(name, replace(best, confirmed=False)).summary
    assert "not confirmed" not in advised(name, best).summary


def test_a_time_with_other_intra_op_threads_is_not_passed_off_as_the_programs(advised):
    assert "a call with 1 intra-op thread" in advised("eigenvalues", LEFT, intra=1).summary


@pytest.mark.parametrize(
    ("name", "race", "offered"),
    [
        ("large_products", None, True),
        ("large_products", "also_at_one", False),
        ("python_arithmetic", None, False),
    ],
)
def test_tune_is_offered_for_time_in_tensorflows_ops(advised, name, race, offered):
    assert ("loopbench tune" in " ".join(advised(name, LEFT, race).next_steps())) == offered


def test_a_program_that_sets_its_pool_is_told_to_change_that_call(advised):
    default, own = (
        " ".join(advised("eigenvalues", WIDER, pools=Pools(2, 2, chosen)).next_steps())
        for chosen in (False, True)
    )
    assert "threads(8) after your imports" in default
    assert "Replace the program's own setting of 2" in own and "after your imports" not in own


def test_the_pools_as_written_are_the_programs_or_else_one_thread_a_core(stored):
    silent = stored("eigenvalues").survey
    asking = silent.model_copy(update={"own_threads": 3, "own_intra_threads": 0})
    assert own_pools(None, silent, 8) == (8, 8, False)
    assert own_pools(None, asking, 8) == (3, 8, True)
    assert own_pools(SimpleNamespace(threads=None, intra_threads=1), silent, 8) == (8, 1, False)


def test_a_crowded_answer_fits_one_screen_and_verbose_has_the_rest(answer):
    (loop,) = answer.loops
    loops = [replace(loop, name=f"while_{n}", share=1 / 40) for n in range(40)]
    warnings = tuple(f"Doubt {n}. {'More words. ' * 30}" for n in range(9))
    crowded = replace(answer, loops=tuple(loops), warnings=warnings, problems=("x" * 300,))
    lines = terminal_lines(explanation_document(crowded))
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    assert lines[0] == answer.summary
    shown, whole = (
        " ".join(lines),
        " ".join(terminal_lines(explanation_document(crowded), verbose=True)),
    )
    assert "40 loops at shipping.py" in shown and "--verbose" in shown
    assert "Fix: " in shown and "Cause: " in shown
    assert "while_39" in whole and "Doubt 8." in whole


@pytest.mark.parametrize("count", range(14))
def test_whatever_is_left_out_is_announced(answer, count):
    lines = terminal_lines(explanation_document(replace(answer, warnings=("A doubt.",) * count)))
    assert len(lines) <= 24
    assert lines.count("Warning: A doubt.") == count or any("--verbose" in line for line in lines)


@pytest.mark.parametrize(
    ("low", "high", "busy", "words"),
    [(3.8, 4.2, False, "Trust"), (2.0, 8.0, False, "too noisy"), (3.8, 4.2, True, "busy")],
)
def test_a_disagreement_says_what_to_believe(low, high, busy, words):
    measured, found = {"16": Estimate(4.0, low, high, 6, 0)}, Diagnosis("parallel", "")
    (text,) = disagreement({"16": 8.0}, measured, found, busy)
    assert words in text
    assert not list(disagreement({"16": 4.4}, measured, found, busy))
    vague = {"16": Estimate(4.0, 1.5, 11, 6, 0)}
    assert not list(disagreement({"16": 8.0}, vague, found, busy))
