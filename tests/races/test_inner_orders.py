"""No proof may pass over the order inside an op, nor be lost to an op that has none."""

from pathlib import Path

import pytest

import loopbench
from loopbench.races.verdicts import may_hide_a_race

FILE = Path(__file__).parent.parent / "programs" / "inner_orders.py"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "mode", "gap", "op", "is_grave"),
    [
        ("shared_terms", "function", "op_order", "AddN", False),
        slow("shared_terms_by_plus", "function", "op_order", "AddN", False),
        slow("argument_sorted_first", "function", "op_order", "AddN", False),
        slow("shared_terms_in_a_dataset", "function", "op_order", "AddN", False),
        ("scatters_in_a_loop", "function", "op_order", "ResourceScatterAdd", False),
        slow("scatters_a_given_number", "function", "op_order", "ResourceScatterAdd", False),
        slow("scatters", "eager", "op_order", "ResourceScatterAdd", False),
        slow("weighs_bins", "function", "op_order", "Bincount", False),
        slow("weighs_bins", "eager", "op_order", "Bincount", False),
        slow("stitches", "function", "op_order", "ParallelDynamicStitch", True),
        slow("stitches", "eager", "op_order", "ParallelDynamicStitch", True),
        ("takes_the_first", "function", "first_ready", "Merge", True),
        slow("takes_the_first_behind_a_constant", "function", "first_ready", "Merge", True),
        ("compiled_noise", None, "xla_random", "RandomUniform", False),
        slow("calls_compiled_noise", "function", "xla_random", "RandomUniform", False),
        slow("calls_compiled_noise", "eager", "xla_random", "RandomUniform", False),
    ],
)
def test_the_op_is_named_with_its_line(name, mode, gap, op, is_grave):
    answer = loopbench.check(f"{FILE}:{name}", mode=mode)
    (found,) = answer.unvouched
    assert (found.gap, found.op.removeprefix("Dense")) == (gap, op)
    assert FILE.read_text().splitlines()[found.source.line - 1].endswith("# gap")
    assert answer.verdict != "cannot_vary"
    assert answer.verdict == "varies" or may_hide_a_race(answer) == is_grave


@pytest.mark.parametrize(
    ("name", "mode", "params"),
    [
        ("second_term_of_its_own", "function", {}),
        slow("terms_of_one_another", "function", {}),
        slow("shared_whole_terms", "function", {}),
        slow("shared_terms", "eager", {}),
        ("scatters_in_a_loop", "function", {"count": 1023}),
        slow("scatters", "eager", {"count": 1023}),
        slow("scatters_distinct_rows", "function", {}),
        slow("scatters_whole_numbers", "function", {}),
        slow("counts_bins", "function", {}),
        slow("counts_bins", "eager", {}),
        ("branches", "function", {}),
        slow("settled_branches", "function", {}),
        slow("compiled_and_steady", None, {}),
    ],
)
def test_what_has_one_order_is_still_proved(name, mode, params):
    answer = loopbench.check(f"{FILE}:{name}", mode=mode, params=params)
    assert answer.verdict == "cannot_vary", answer.reason


@pytest.mark.slow
def test_the_merges_of_old_control_flow_have_one_live_input():
    assert not loopbench.check(f"{FILE}:old_branches_with_gradients", mode="session").unvouched


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "left"),
    [
        ("experimental.enable_op_determinism()", {"AddN", "Bincount"}),
        ("threading.set_intra_op_parallelism_threads(1)", {"AddN"}),
    ],
)
def test_a_setting_counts_only_for_the_ops_that_it_cures(tmp_path, setting, left):
    text = FILE.read_text().replace("as tf\n", f"as tf\ntf.config.{setting}\n")
    text += "def main():\n    return scatters(), weighs_bins(), shared_terms()\n"
    (tmp_path / "set_up.py").write_text(text)
    answer = loopbench.check(f"{tmp_path}/set_up.py:main", mode="function")
    assert {gap.op.removeprefix("Dense") for gap in answer.unvouched} == left
