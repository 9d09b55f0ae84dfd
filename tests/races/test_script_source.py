"""What `check` reads in a script's text, and the edits that it makes there."""

import subprocess
import textwrap

import pytest

from loopbench.protocol import cures
from loopbench.protocol.loop_graph import Source
from loopbench.source.changes import Editor
from loopbench.source.clocks import times_printed
from loopbench.source.cures import cured
from loopbench.source.files import SourceFile, UserFiles
from loopbench.source.sets import sets_taken_in_order
from loopbench.worker.recorder.rerun.printed import without_times


def files_of(text):
    return UserFiles.of([SourceFile("script.py", textwrap.dedent(text).lstrip("\n"))])


def last_line(files):
    return Source("script.py", len(lines := files.all[0].lines), lines[-1].strip())


@pytest.mark.parametrize(
    ("text", "shows"),
    [
        ("list(set(words))", True),
        ("seen = {w for w in words}\nfor w in seen: pass", True),
        ("def both(a, b): return set(a) & set(b)\n' '.join(both(x, y))", True),
        ("[*(a.keys() - b.keys())]", True),
        ("Lookup(vocabulary=set(words).union(more))", True),
        ("sorted(set(words))", False),
        ("sorted(list(set(words)))", False),
        ("seen = set()\nseen.add(w)\nprint(w in seen, len(seen))", False),
        ("sorted(w.lower() for w in set(words))", False),
        ("for n in {1, 2}: pass", False),
        ("a = b\nb = a\nlist(a)", False),
    ],
)
def test_a_set_counts_only_where_its_order_shows(text, shows):
    assert bool(list(sets_taken_in_order(files_of(text)))) == shows


@pytest.mark.parametrize(
    ("text", "is_a_time"),
    [
        ("t = time.time()\nprint(time.time() - t)", True),
        (
            "t = perf_counter()\nspent = round(perf_counter() - t, 2)\nprint(f'{spent:.1f}')",
            True,
        ),
        ("print('done', datetime.now())", True),
        ("print(total * time.time())", False),
        ("rng = default_rng(int(time.time()))\nprint(rng.normal())", False),
        ("total = 0\nprint(total + time.time())", False),
        ("print('done')", False),
        ("t = time.time()\nprint('step', n, 'rate', n / (time.time() - t), loss)", True),
        ("t = time.time()\nprint('%d: %f' % (n, time.time() - t))", True),
    ],
)
def test_a_value_is_a_time_only_if_it_is_made_of_nothing_else(text, is_a_time):
    files = files_of(text)
    assert times_printed(files, last_line(files)) == is_a_time


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ("loss 0.5, 12.1 ms/step", "loss 0.5, 9 ms/step", True),
        ("seconds 0.31", "seconds 0.4", True),
        ("step_time=1e-3 900 examples/s", "step_time=2e-3 1,100 examples/s", True),
        ("2027-01-02 10:00:01,5 ok", "2027-01-03 10:00:02,6 ok", True),
        ("<Model object at 0x7f01>", "<Model object at 0x7f02>", True),
        ("loss 0.5, 12 ms", "loss 0.6, 12 ms", False),
        ("3 samples", "4 samples", False),
        ("beta 0.1 items 3", "beta 0.2 items 3", False),
    ],
)
def test_printed_times_are_no_difference(first, second, agree):
    assert (without_times(first) == without_times(second)) == agree


SCRIPT = '''"""A title."""
import os
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
from tensorflow import keras

first, words = np.random.default_rng(seed=None), list(set("ab"))
second = random.Random()'''


@pytest.mark.parametrize("tool", [["patch", "-p0", "--binary"], ["git", "apply", "-p0"]])
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_diff_of_many_cures_applies_and_gives_the_text_that_was_run(
    tmp_path, monkeypatch, tool, mark, newline
):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "script.py").write_bytes((mark + SCRIPT.replace("\n", newline)).encode())
    files, lines = UserFiles([str(file)]), SCRIPT.splitlines()
    first, second = (Source("script.py", n, lines[n - 1]) for n in (6, 7))
    wanted = [
        *map(cures.GlobalSeed, ("python", "numpy", "tensorflow", "keras")),
        *map(cures.OwnSeed, (first, second)),
        cures.SortedSet(first, lines[5].index("set(")),
        cures.Switch("op_determinism"),
    ]
    patch = cured(Editor(files, program_file=str(file)), wanted)
    subprocess.run(tool, input=patch.change.diff.encode(), check=True)
    text = patch.texts[str(file)]
    assert file.read_bytes().decode() == mark + text
    edited = text.splitlines()
    assert edited[-2:] == [
        'first, words = np.random.default_rng(seed=1), sorted(set("ab"))',
        "second = random.Random(2)",
    ]
    assert edited.index("import tensorflow as tf") < edited.index("tf.random.set_seed(0)")
    assert edited.index(lines[2]) < edited.index("import tensorflow as tf")
    assert files.as_written(Source("script.py", len(edited)), patch.texts) == second
