"""What `check` reads in a script's text, and the edits that it makes there."""

import subprocess
import textwrap

import pytest

from loopbench.protocol import cures
from loopbench.protocol.loop_graph import Source
from loopbench.source.changes import Editor
from loopbench.source.clocks import pattern_of_print
from loopbench.source.cures import cured
from loopbench.source.files import NoEdit, SourceFile, UserFiles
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
        ("left = set(words)\nwhile left: use(left.pop())", True),
        ("low, high = set(labels)", True),
        ("vocabulary += set(words)", True),
        ("def each(): yield from set(words)", True),
        ("groups = [set(a), set(b)]\nlist(groups[0])", True),
        ("groups = [set(r) for r in rows]\nfor n, g in enumerate(groups): use(*g)", True),
        ("by = {'tags': {'a', 'b'}}\nfor tag in by['tags']: pass", True),
        ("by = defaultdict(set)\nfor k, tags in sorted(by.items()): ' '.join(tags)", True),
        ("by = {}\nby[k] = set(a)\nfor tag in by.get(k): pass", True),
        ("by = {}\nby.setdefault(k, set()).add(w)\n[list(s) for s in by.values()]", True),
        ("def both(): return 1, set(a)\nn, tags = both()\nlist(tags)", True),
        ("tags: set[str] = set(a) if a else None\nlist(tags)", True),
        ("def f(tags={'a', 'b'}): return list(tags)", True),
        ("by = {'a': [set(a)]}\nprint(by)", True),
        ("list(map(set, rows))", True),
        ("by = {'tags': set(a), 'rate': 0.1}\nuse(by['rate'], w in by['tags'])", False),
        ("by = defaultdict(set)\nby[k].add(w)\nfor k in by: print(k, sorted(by[k]))", False),
        ("by = {}\nby.setdefault(k, set()).add(w)\nprint(len(by))", False),
        ("nest = set(a)\nnest = [nest]", False),
        ("(only,) = set(labels)", False),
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


@pytest.mark.parametrize("text", ["left = set(words)\nleft.pop()", "by = [set(words)]\nby % 1"])
def test_a_set_that_is_popped_from_or_inside_a_list_is_not_sorted(text):
    files = files_of(text)
    with pytest.raises(NoEdit):
        cured(Editor(files), [cures.SortedSet(last_line(files), 0)])


@pytest.mark.parametrize(
    ("line", "printed", "values"),
    [
        ("print(time.time() - t)", "0.25", ()),
        ("spent = round(time.time() - t, 2)\nprint(f'{spent:6.1f}')", "0.2", ()),
        ("print('done', datetime.now())", "done 2027-01-02 10:00:01.5", ()),
        (
            "print('step', n, 'rate', n / (time.time() - t), y)",
            "step 1 rate 5.1 [1 2]",
            ("1", "[1 2]"),
        ),
        ("print(f'loss {y:.2f} in {time.time() - t:.1f}s')", "loss 0.31 in 0.0s", ("0.31",)),
        ("print('%d: %f' % (n, time.time() - t))", "3: 0.5", ("3",)),
        ("print('{} took {:.1f}'.format(n, time.time() - t))", "3 took 0.5", ("3",)),
        ("log.info('%s after %.1f', y, time.time() - t)", "0.7 after 0.5", ("0.7",)),
        ("print(total * time.time())", "5.0", None),
        ("rng = default_rng(int(time.time()))\nprint(rng.normal())", "0.1", None),
        ("print('waiting time', y)", "waiting time 3", None),
    ],
)
def test_the_values_of_a_line_are_told_from_its_times(line, printed, values):
    files = files_of(f"t = time.time()\n{line}")
    pattern = pattern_of_print(files, last_line(files))
    assert (pattern and tuple(map(str.strip, pattern.fullmatch(printed).groups()))) == values


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ("loss 0.5, 12.1 ms/step", "loss 0.5, 9 ms/step", True),
        ("waiting time 0.31", "waiting time 0.4", False),
        ("1e-3s, 900 examples/s", "2e-3s, 1,100 examples/s", True),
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


@pytest.mark.parametrize(
    ("line", "cure", "edited"),
    [
        (
            "default_rng(args.seed)",
            cures.OwnSeed,
            "default_rng(1 if args.seed is None else args.seed)",
        ),
        (
            "for x in d.map(f, 4, deterministic=False): act(x, deterministic=False)",
            cures.KeptOrder,
            "for x in d.map(f, 4, deterministic=True): act(x, deterministic=False)",
        ),
    ],
)
def test_a_cure_changes_nothing_else_that_the_line_means(line, cure, edited):
    files = files_of(line.replace(": act", ":\n  act"))
    patch = cured(Editor(files), [cure(Source("script.py", 1, line.partition(":")[0]))])
    assert patch.texts["script.py"].replace(":\n  act", ": act") == edited
