"""Edits as text, on files as people write and save them."""

import ast
import subprocess
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.levers import Change, Levers, Rewrite, edit_size
from loopbench.protocol.loop_graph import Source
from loopbench.source import loops, settings
from loopbench.source.changes import Editor
from loopbench.source.files import NoEdit, SourceFile, UserFiles

PROGRAM = '''"""Sums, in £."""
import os
os.environ["A"] = "1"
import tensorflow as tf


@tf.function
def sums(x):
    title = "é"; size = 1
    return tf.map_fn(
        lambda row: tf.reduce_sum(row, name="Σ"),  # a row, (each)
        x,
        parallel_iterations=4,
    )
'''


def at(text, marker, **more):
    number, line = next((n, s) for n, s in enumerate(text.split("\n"), 1) if marker in s)
    return Source("program.py", number, line.strip(), **more)


def edited(text, marker, edit, *arguments):
    file = SourceFile("program.py", text := textwrap.dedent(text))
    return file.edited(edit(file, at(text, marker), *arguments))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("    ", "\t"),
        lambda text: text.replace("\n\n\n", "\n\f\n\n"),
    ],
    ids=["plain", "crlf", "bom", "no last newline", "tabs", "form feed"],
)
def test_a_diff_applies_however_the_file_was_saved(tmp_path, monkeypatch, saved):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "program.py").write_bytes(saved(PROGRAM).encode())
    rewrite = Rewrite(vectorized=(at(PROGRAM, "tf.map_fn"),), jit_compile=True)
    editor = Editor(UserFiles([str(path)]), "function", (), at(PROGRAM, "@tf.function"), str(path))
    change = editor.change(Levers(rewrite=rewrite, intra_threads=1))
    assert not change.paste
    subprocess.run(["git", "apply", "-p0", "-"], input=change.diff.encode(), check=True)
    threads = "tf.config.threading.set_intra_op_parallelism_threads(1)\n"
    wanted = (
        PROGRAM.replace("as tf\n", "as tf\n" + threads)
        .replace("@tf.function", "@tf.function(jit_compile=True)")
        .replace("map_fn", "vectorized_map")
        .replace("x,\n        parallel_iterations=4,", "x,")
    )
    assert path.read_bytes() == saved(wanted).encode()


GAPS = st.sampled_from(["", " ", "\n  ", "  # a, (b\n  "])
VALUES = st.sampled_from(["f", "(x)", "'a,)'", "g(1, 2)", "lambda a, b: (a, b)", "[\n1,\n]"])


@given(
    st.lists(st.tuples(GAPS, VALUES, GAPS), min_size=2, max_size=5),
    st.booleans(),
    st.booleans(),
    GAPS,
)
def test_setting_an_argument_changes_that_one_alone(arguments, by_name, last_comma, gap):
    spelt = ["".join(one) for one in arguments]
    spelt += ["parallel_iterations=3"] * (by_name and len(spelt) < 4)
    text = f"y = tf.map_fn({','.join(spelt)}{',' * last_comma}{gap})\n"
    wanted = ast.parse(text).body[0].value
    if len(wanted.args) > 3:
        wanted.args[3] = ast.Constant(7)
    else:
        wanted.keywords = [ast.keyword("parallel_iterations", ast.Constant(7))]
    found = ast.parse(edited(text, "map_fn", loops.with_setting, 7)).body[0].value
    assert ast.unparse(found) == ast.unparse(wanted)


def test_a_file_with_no_tensorflow_gets_the_import_before_its_own_modules(tmp_path):
    (tmp_path / "network.py").touch()
    file = SourceFile(str(tmp_path / "train.py"), "import keras\nimport network\nnetwork.fit()\n")
    assert file.edited(settings.threads_added(file, "intra", 1)).split("\n")[:4] == [
        "import keras",
        "import tensorflow as tf",
        "tf.config.threading.set_intra_op_parallelism_threads(1)",
        "import network",
    ]


def test_a_pool_that_the_program_sets_is_changed_where_it_is_set():
    text = "import tensorflow as tf\ntf.config.threading.set_intra_op_parallelism_threads(n)\n"
    file = SourceFile("program.py", text)
    assert file.edited(settings.threads_replaced(file, "intra", 1, False)) == text.replace(
        "(n)", "(1)"
    )


def test_a_string_keeps_its_lines_when_its_statement_is_indented():
    text = 'import keras\nmodel.fit(x, note="""a\nb""")\n'
    after = edited(text, "fit", settings.under_setting, [(1, "")])
    assert after.endswith('(1):\n    model.fit(x, note="""a\nb""")\n')


@pytest.mark.parametrize(
    ("edit", "text"),
    [
        (loops.vectorized, "y = tf.scan(f, x)  # here"),
        (loops.vectorized, "y = tf.map_fn(f, x, back_prop=False)  # here"),
        (loops.vectorized, "y = tf.map_fn(f, x, None, 10, flag)  # here"),
        (loops.vectorized, "y = tf.map_fn(*parts)  # here"),
        (loops.compiled, "def f(x):\n  for i in tf.range(3):  # here\n    return x"),
        (loops.compiled, "def f(x, a):\n  for i in r:  # here\n    a = a.write(i, x)"),
        (
            loops.compiled,
            "def g(i, a):\n  return a.write(i, 1)\ny = tf.while_loop(c, g, v)  # here",
        ),
    ],
)
def test_an_edit_that_would_not_be_sound_is_refused(edit, text):
    with pytest.raises(NoEdit):
        edited(text, "here", edit)


def test_a_file_that_has_changed_gets_lines_to_paste(tmp_path):
    (path := tmp_path / "program.py").write_text("\n" + PROGRAM, "utf-8")
    loop = BuiltLoop("map/while", None, 4, at(PROGRAM, "tf.map_fn"))
    change = Editor(UserFiles([str(path)]), "function", [loop]).change(
        Levers(parallel_iterations={loop.name: 8})
    )
    assert not change.diff
    assert [one.lines for one in change.paste] == ["with loopbench.parallel_iterations(8):"]


def test_one_of_a_librarys_loops_is_named_by_its_scope():
    names = ["StatefulPartitionedCall/net/lstm/while", "net/gru/while", "net/gru/while/body/inner"]
    built = [BuiltLoop(name, None, 32) for name in names]
    (paste,) = (
        Editor(UserFiles(()), "function", built)
        .change(Levers(parallel_iterations={names[0]: 1}))
        .paste
    )
    assert paste.lines == "with loopbench.parallel_iterations(1, scope='net/lstm/while'):"


def changed(folder, text, levers, loops=(), **known):
    """The lines that the diff adds."""
    (path := folder / "program.py").write_text(text)
    change = Editor(UserFiles([str(path)]), "function", loops, None, str(path), **known).change(
        levers
    )
    assert change.folder == folder.name and change.diff.startswith("--- program.py")
    return [line[1:].strip() for line in change.diff.split("\n")[2:] if line.startswith("+")]


def test_a_loop_is_set_apart_from_another_in_its_statement(tmp_path):
    text = "import tensorflow as tf\ny = (tf.map_fn(f, a, name='left'),\n     tf.map_fn(f, b))\n"
    built = [
        BuiltLoop("left/while", None, 10, at(text, "a, name")),
        BuiltLoop("map/while", None, 10, at(text, "f, b")),
    ]
    added = changed(tmp_path, text, Levers(parallel_iterations={"left/while": 32}), built)
    assert "with loopbench.parallel_iterations(32, scope='left/while'):" in added
    added = changed(
        tmp_path, text, Levers(parallel_iterations={"left/while": 32, "map/while": 32}), built
    )
    assert len(added) == 2 and all("parallel_iterations=32" in line for line in added)


@pytest.mark.parametrize(("own_pools", "lines"), [((), 2), (("inter",), 1)])
def test_a_setter_that_was_not_seen_to_run_is_not_relied_on(tmp_path, own_pools, lines):
    text = f"import tensorflow as tf\nif n:\n    {settings.threads_line('inter', 'n')}\n"
    added = changed(tmp_path, text, Levers(threads=4), own_pools=own_pools)
    assert added == [settings.threads_line("inter", 4)] * lines


def test_keras_is_told_before_the_models_first_step():
    text = "other.predict(a)\nmodel.predict(b)\nmodel.predict(c)\n"
    after = edited(text, "(c)", settings.keras_compiled, True, [at(text, "(a)"), at(text, "(b)")])
    assert after.split("\n")[1:3] == ["model.jit_compile = True", "model.predict(b)"]


def test_the_old_name_of_jit_compile_is_kept():
    text = "@tf.function(experimental_compile=True)\ndef f(): pass\n"
    file = SourceFile("program.py", text)
    splices = settings.with_options(
        file, settings.maker_of(file, at(text, "@")), {"jit_compile": False}
    )
    assert file.edited(splices) == text.replace("True", "False")


def test_a_compiled_loop_hands_back_what_is_read_after_it():
    text = "def f(x):\n  for i in r:\n    t = x\n    y = t\n    x = y\n  t = 0\n  return y + t\n"
    assert "  y, x = compiled_loop(x)\n" in edited(text, "for i", loops.compiled)


@pytest.mark.parametrize(
    ("text", "library", "added"),
    [
        (
            "go = tf.function(lm.generate)\ngo(x)  # here",
            None,
            ["go = tf.function(lm.generate, jit_compile=True)"],
        ),
        (
            "self.go = tf.function(lm)\nself.go(x)  # here",
            None,
            ["self.go = tf.function(lm, jit_compile=True)"],
        ),
        (
            "lm.compile(sampler=s)\nlm.generate(x)  # here",
            "keras_hub/lm.py:1",
            ["lm.compile(sampler=s, jit_compile=True)"],
        ),
        (
            "for x in xs:\n    lm.generate(x)  # here",
            "keras_hub/lm.py:1",
            ["lm.compile(jit_compile=True)"],
        ),
    ],
)
def test_xla_for_a_librarys_function_is_asked_for_in_the_users_line(tmp_path, text, library, added):
    text = f"import tensorflow as tf\n{text}\n"
    known = {"called_at": at(text, "here", library=library), "call_name": "generate"}
    assert changed(tmp_path, text, Levers(rewrite=Rewrite(jit_compile=True)), **known) == added


def test_an_edit_that_needs_loopbench_counts_as_a_large_one():
    wider = Levers(parallel_iterations={"lstm/while": 64})
    change = Editor(UserFiles(()), "function", [BuiltLoop("lstm/while", None, 32)]).change(wider)
    assert edit_size(wider, change) > edit_size(Levers(intra_threads=1, threads=1), Change())
