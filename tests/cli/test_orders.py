"""`loopbench orders`, as a user runs it."""

import json

import pytest
from click.testing import CliRunner

from loopbench import InputError, allowed_orders
from loopbench.cli import main

RANDOM_LENGTH = """
import tensorflow as tf

@tf.function
def main():
    i = 0
    while tf.random.uniform([]) < 0.5:
        tf.print("i:", i)
        i += 1
    return i
"""


def orders(*arguments):
    return CliRunner().invoke(main, ["orders", *map(str, arguments)])


def test_json_has_the_count_the_listing_and_the_sample():
    result = orders("counter_tensor", "-p", 3, "--list", "--sample", 7, "--json")
    document = json.loads(result.stdout)
    assert (result.exit_code, document["allowed"], document["unknown"]) == (0, 122, None)
    assert len(set(document["orders"])) == 122
    assert len(document["sample"]) == 7 and set(document["sample"]) <= set(document["orders"])
    assert document["events"] == {"i": 5, "x": 5}
    assert [claim["holds"] for claim in document["claims"]] == [True, False, True]


def test_text_leads_with_the_count_at_the_programs_own_setting():
    lines = orders("conditional").stdout.splitlines()
    assert lines[0] == "conditional: 16,796 orders can happen at parallel_iterations=10."
    text = " ".join(line.strip() for line in lines)
    assert "x@k needs i@k" in text and "tf.control_dependencies" in text


def test_unknown_is_null_with_the_reason(tmp_path):
    (program := tmp_path / "coin.py").write_text(RANDOM_LENGTH)
    result = orders(f"{program}:main", "-p", 2, "--list", "--json")
    document = json.loads(result.stdout)
    assert (result.exit_code, document["allowed"], document["orders"]) == (0, None, [])
    assert "RandomUniform at coin.py:7" in document["unknown"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["counter", "-p", "0"], "parallel_iterations"),
        (["counter", "-p", "1,2"], "parallel_iterations"),
        (["counter", "--sample", "0"], "--sample"),
        (["countr"], "Did you mean counter"),
    ],
)
def test_bad_input(arguments, message):
    result = orders(*arguments)
    assert result.exit_code == 2 and message in result.stderr and not result.stdout


def test_the_python_api_refuses_a_bad_number():
    with pytest.raises(InputError, match="listing=10"):
        allowed_orders("counter", listing=-1)
