"""`compare` as a gate, on runs and recordings of a script and of its edits."""

import pytest

SCRIPT = """
    import time
    import tensorflow as tf

    @tf.function
    def relax(x, size):
        body = lambda i, x: (i + 1, x + size * ({activation}))
        return tf.while_loop(lambda i, x: i < 8, body, (0, x))[1]

    x = tf.linspace(-1.0, 1.0, 200)
    for step in range(12):
        x = relax(x, {size}(0.1 / (1 + step)))
        {more}
"""
AS_WRITTEN = {"activation": "tf.tanh(x)", "size": "tf.constant", "more": "pass"}
EDITS = {
    "written": {},
    "retraced": {"size": "float"},
    "rounded": {"activation": "2 * tf.sigmoid(2 * x) - 1"},
    "changed": {"activation": "tf.sigmoid(x)"},
    "broken": {"more": "assert step < 6"},
}


@pytest.fixture(scope="module")
def recorded(module_command):
    for name, edit in EDITS.items():
        module_command.write(f"{name}.py", SCRIPT.format(**AS_WRITTEN | edit))
        module_command("record", f"{name}.py", "--out", name)
    return module_command


def test_traces_are_counted_and_their_time_is_shown(recorded):
    (script,) = recorded.json("compare", "written", "retraced", "--fail-if-different")["scripts"]
    assert (script["before"]["traces"], script["after"]["traces"]) == (1, 12)
    assert "– tracing" in recorded("compare", "written", "retraced").stdout


def test_rounding_passes_the_gate_unless_it_is_forbidden(recorded):
    gate = ("compare", "written", "rounded", "--fail-if-different")
    assert "the same within the tolerance, in 12 graph calls" in recorded(*gate).stdout
    recorded(*gate, "--rtol", 0, "--atol", 0, status=1)
    assert "rtol is -1" in recorded(*gate, "--rtol", -1, status=2).stderr


def test_another_activation_fails_the_gate(recorded):
    recorded("compare", "written", "changed")
    said = recorded("compare", "written", "changed", "--fail-if-different", status=1).stdout
    assert "The result differs: in call 1 at changed.py:12" in said


@pytest.mark.parametrize("gate", ["--fail-if-slower", "--fail-if-different"])
def test_a_script_that_now_fails_passes_no_gate(recorded, gate):
    said = recorded("compare", "written", "broken", gate, status=1).stdout
    assert "broken.py now fails, with AssertionError" in said


@pytest.mark.slow
def test_runs_of_a_script_are_compared_as_a_whole(recorded):
    recorded.run("written.py", out="swept", parallel_iterations=[1, 2], budget=0)
    recorded.run("rounded.py", out="swept-rounded", parallel_iterations=[1, 2], budget=0)
    recorded.explain("retraced.py", out="explained")
    answer = recorded.json("compare", "swept", "swept-rounded", "--fail-if-different")
    assert [script["result"] for script in answer["scripts"]] == ["close"]
    assert {row["result"] for row in answer["comparisons"]} == {None}
    answer = recorded.json("compare", "swept", "explained", "--fail-if-different")
    assert (answer["scripts"][0]["after"]["traces"], answer["comparisons"]) == (12, [])


@pytest.mark.slow
def test_the_results_of_functions_are_compared_under_the_tolerance(command):
    for name, term in {"a": "x * 0.3", "b": "x / 7 * 2.1", "c": "x * 0.4"}.items():
        command.write(
            f"{name}.py",
            f"""
            import tensorflow as tf

            def main():
                start = tf.linspace(1.0, 2.0, 500)
                return tf.while_loop(lambda i, x: i < 4, lambda i, x: (i + 1, {term}), (0, start))
            """,
        )
        command.run(f"{name}.py:main", out=name, parallel_iterations=[1], budget=0)
    for other, result, status in (("a", "identical", 0), ("b", "close", 0), ("c", "different", 1)):
        answer = command.json("compare", "a", other, "--fail-if-different", status=status)
        assert {row["result"] for row in answer["comparisons"]} == {result}


def test_the_page_replaces_only_an_earlier_comparison(recorded):
    for _ in range(2):
        answer = recorded.json("compare", "written", "changed", "--out", "change")
    page = (recorded.folder / answer["report"]).read_text()
    assert page.count("data:image/png") == 2
    assert "tf.sigmoid" in page and "tf.tanh" in page
    recorded.write("mine.html", "mine")
    refused = recorded("compare", "written", "changed", "--out", "mine.html", status=2)
    assert "is no comparison" in refused.stderr
    assert (recorded.folder / "mine.html").read_text() == "mine"
