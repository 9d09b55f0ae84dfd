"""The edits for costs outside a graph, as text, and the Python that rules them out."""

import subprocess
import textwrap

import pytest

from loopbench.protocol.levers import Levers, Rewrite
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.script_edits import (
    GraphRange,
    OnBatch,
    PipelineEdit,
    Signature,
    TensorArguments,
    Wrapped,
)
from loopbench.source import by_hand, hazards, names
from loopbench.source.changes import Editor
from loopbench.source.files import NoEdit, SourceFile, UserFiles
from loopbench.speed.options import script_hazards

IMPORTS = "import random, time\nimport numpy as np\nimport tensorflow as tf\n"


def whole(text):
    return IMPORTS + textwrap.dedent(text).lstrip("\n")


def at(text, marker):
    number, line = next((n, s) for n, s in enumerate(text.split("\n"), 1) if marker in s)
    return Source("program.py", number, line.strip())


def editor_of(text, **known):
    return Editor(UserFiles.of([SourceFile("program.py", text)]), **known)


def patched(text, *edits, **levers):
    return editor_of(text).patch(Levers(edits=edits, **levers)).texts["program.py"]


TRAINING = whole(
    """
    w = tf.Variable(1.0)
    # Descend.
    for epoch in range(3):
        for x in data:
            rate = rates[epoch]
            with tf.GradientTape() as tape:
                loss = (w * x - total) ** 2

            w.assign_sub(rate * tape.gradient(loss, w))
            total += loss
            print(float(loss))
    """
)


def test_a_loops_body_takes_what_changes_and_gives_what_is_read_later():
    edit = Wrapped(source=at(TRAINING, "for x"), what="loop", line=at(TRAINING, "loss =").line)
    assert patched(TRAINING, edit).endswith(
        textwrap.dedent(
            """
            @tf.function
            def train_step(x, total, rate):
                with tf.GradientTape() as tape:
                    loss = (w * x - total) ** 2

                w.assign_sub(rate * tape.gradient(loss, w))
                total += loss
                return loss, total


            # Descend.
            for epoch in range(3):
                for x in data:
                    rate = rates[epoch]
                    loss, total = train_step(x, total, rate)
                    print(float(loss))
            """
        )
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("    ", "\t"),
    ],
    ids=["crlf", "bom", "no last newline", "tabs"],
)
def test_the_text_that_is_run_is_what_the_diff_gives(tmp_path, monkeypatch, saved):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "program.py").write_bytes(saved(TRAINING).encode())
    edit = Wrapped(source=at(TRAINING, "for x"), what="loop", line=at(TRAINING, "loss =").line)
    patch = Editor(UserFiles([str(path)])).patch(Levers(edits=(edit,)))
    subprocess.run(["git", "apply", "-p0", "-"], input=patch.change.diff.encode(), check=True)
    assert path.read_bytes().decode("utf-8-sig") == patch.texts[str(path)]
    assert path.read_bytes() == saved(patched(TRAINING, edit)).encode()


def test_a_wrapped_call_is_passed_its_data_and_takes_other_edits_along():
    text = whole(
        """
        def main(scale):
            for day in range(9):
                out = tf.map_fn(
                    lambda row: f(row, day) * scale,
                    rows[day],
                    parallel_iterations=4,
                )
        """
    )
    source = at(text, "map_fn")
    rewrite = Rewrite(vectorized=(source,), jit_compile=True)
    assert patched(
        text, Wrapped(source=source, what="call", name="map_fn"), rewrite=rewrite
    ).endswith(
        textwrap.dedent(
            """
            @tf.function(jit_compile=True)
            def map_graph(elems, day, scale):
                return tf.vectorized_map(
                    lambda row: f(row, day) * scale,
                    elems,
                )


            def main(scale):
                for day in range(9):
                    out = map_graph(rows[day], tf.constant(day), scale)
            """
        )
    )


def stage(lever, name, **more):
    return lambda source: PipelineEdit(lever=lever, source=source, name=name, **more)


@pytest.mark.parametrize(
    ("before", "edits", "after"),
    [
        (
            "y = f(x, a * 2, n=k)",
            [lambda s: TensorArguments(source=s, name="f", arguments=(("b", 1), ("n", -1)))],
            "y = f(x, tf.constant(a * 2), n=tf.constant(k))",
        ),
        (
            "for t in range(2, n): pass",
            [lambda s: GraphRange(source=s)],
            "for t in tf.range(2, n): pass",
        ),
        (
            "y = m.predict(x, verbose=0, batch_size=8)[0]",
            [lambda s: OnBatch(source=s, name="predict")],
            "y = m.predict_on_batch(x)[0]",
        ),
        (
            "m.fit(x, y, epochs=1)",
            [lambda s: OnBatch(source=s, name="fit")],
            "m.train_on_batch(x, y)",
        ),
        (
            "@tf.function\ndef f(x): pass",
            [lambda s: Signature(source=s, name="f", specs=(("int32", (None, 3)),))],
            "@tf.function(input_signature=[tf.TensorSpec([None, 3], tf.int32)])\ndef f(x): pass",
        ),
        (
            "d = d.map(f).batch(4)",
            [
                stage("prefetch", "batch"),
                stage("cache", "map"),
                stage("num_parallel_calls", "map", calls=8),
            ],
            "d = d.map(f, num_parallel_calls=8).batch(4).cache().prefetch(tf.data.AUTOTUNE)",
        ),
        (
            "d = d.map(f).shuffle(9).batch(4)",
            [stage("cache", "map")],
            "d = d.map(f).cache().shuffle(9).batch(4)",
        ),
    ],
)
def test_an_edit_changes_its_own_words_alone(before, edits, after):
    text = whole(before)
    source = at(text, before.split("\n")[0])
    assert patched(text, *(edit(source) for edit in edits)) == whole(after)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("m.predict(x, callbacks=c)", "predict"),
        ("h = m.fit(x, y)", "fit"),
        ("m.fit(x, y, epochs=2)", "fit"),
    ],
)
def test_a_call_that_needs_more_than_one_batch_is_left(line, name):
    with pytest.raises(NoEdit):
        patched(text := whole(line), OnBatch(source=at(text, line), name=name))


def hazards_of_step(text):
    text = whole(text)
    edit = Wrapped(source=at(text, "def step"), what="function", name="step")
    found, _ = script_hazards.of_edits(Levers(edits=(edit,)), editor_of(text), None)
    marked = [at(text, "# here").line] if "# here" in text else []
    assert [hazard.source.line for hazard in found] == marked
    return [hazard.kind for hazard in found]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("python_random", "def step(x):\n  return x + np.random.normal()  # here"),
        (
            "python_random",
            "def step(x):\n  return f(x)\ndef f(x):\n  return random.random()  # here",
        ),
        (
            "python_random",
            "g = np.random.default_rng(0)\ndef step(x):\n  return g.normal()  # here",
        ),
        ("python_effect", "def step(x):\n  if late:\n    seen.append(x)  # here"),
        ("python_effect", "class A:\n  def step(self):\n    self.count += 1  # here"),
        ("python_effect", "def step(x):\n  print(x)  # here"),
        ("python_effect", "def step():\n  return next(batches)  # here"),
        ("python_effect", "def step():\n  return time.time()  # here"),
        ("needs_value", "def step(x, late):\n  if late:\n    return x.numpy()  # here"),
        (
            "changing_name",
            "def step():\n  return r\nfor e in es:\n  step()\n  r /= 2  # here",
        ),
        ("changing_name", "r = 1\ndef step():\n  return r\nstep()\nr = 2  # here\nstep()"),
        ("changing_name", "def step():\n  return c['r']\ndef decay():\n  c['r'] = 0  # here"),
        (
            "changing_name",
            "class A:\n  def step(s):\n    return s.r\n  def decay(s):\n    s.r = 0  # here",
        ),
        (
            "python_random",
            "class Noise:\n  def call(self, x):\n    return np.random.rand()  # here\n"
            "model = Sequential([Noise()])\ndef step(x):\n  return model(x)",
        ),
    ],
)
def test_python_that_a_graph_would_freeze_rules_it_out(kind, text):
    assert hazards_of_step(text) == [kind]


@pytest.mark.parametrize(
    "text",
    [
        "x = load()\nx = x / 2\ndef step():\n  return x\nfor _ in range(9):\n  step()",
        "ws = []\nfor n in sizes:\n  ws.append(n)\ndef step():\n  return ws\nstep()",
        "def step(x):\n  r = []\n  r.append(x)\n  return r\nfor x in xs:\n  r = step(x)",
        "g = tf.random.Generator.from_seed(1)\ndef step():\n  return g.normal([])",
        "def f():\n  np.random.rand()\ndef step():\n  tf.numpy_function(f, [], [])",
        "def step():\n  v.assign_add(1)\nfor _ in range(9):\n  v.assign(0)\n  step()",
        "class A:\n  def __init__(self):\n    self.r = 1\n  def step(self):\n    return self.r",
        "for fold in folds:\n  m = build()\n  def step():\n    return m(x)\n  step()",
        "def other():\n  for w in ws:\n    pass\nw = 1\ndef step():\n  return w",
    ],
)
def test_ordinary_python_does_not(text):
    assert hazards_of_step(text) == []


def test_a_helper_in_another_module_is_read(tmp_path):
    (tmp_path / "noise.py").write_text("import random\ndef draw():\n    return random.random()\n")
    (path := tmp_path / "program.py").write_text("import noise\ndef step():\n    noise.draw()\n")
    files = UserFiles([str(path)])
    (found,) = hazards.in_python(files, names.defined_as(files, "step"), is_traced=True)
    assert (found.kind, str(found.source)) == ("python_random", "noise.py:3")


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("tf.print(x)", "uncompilable"),
        ("report(x)", "uncompilable"),
        ("tf.debugging.assert_positive(x)", "guard"),
        ("a = tf.TensorArray(tf.int32, 0, dynamic_size=True)", "growing_array"),
        ("a = tf.TensorArray(tf.int32, 0, dynamic_size=False)", None),
    ],
)
def test_a_branch_that_is_not_traced_yet_can_rule_out_xla(line, kind):
    text = whole(
        f"def report(x):\n  tf.summary.scalar('x', x)\ndef f(x, late):\n  if late:\n    {line}"
    )
    editor = editor_of(text, mode="function", defined_at=at(text, "def f"))
    found = script_hazards.of_source(Levers(rewrite=Rewrite(jit_compile=True)), editor)
    assert [hazard.kind for hazard in found] == [kind] * bool(kind)


@pytest.mark.parametrize(
    ("handled", "counts"),
    [("tf.errors.InvalidArgumentError", 1), ("Exception", 1), ("tf.errors.OutOfRangeError", 0)],
)
def test_a_handler_counts_if_it_would_catch_a_bad_index(handled, counts):
    text = whole(f"try:\n  f(x)\nexcept {handled}:\n  pass")
    assert len(hazards.catching(editor_of(text).files, [at(text, "f(x)")])) == counts


@pytest.mark.parametrize(
    ("rewrite", "first", "line", "last"),
    [
        (by_hand.with_tensor_array, "rows[:1]", "out = tf.concat([out, rows[t][None]], 0)", "out"),
        (
            by_hand.with_tensor_array,
            "rows[:, :0]",
            "out = tf.concat([out, rows[:, t, None]], axis=1)",
            "out",
        ),
        (by_hand.with_unstacking, "0.0", "out += tf.reduce_sum(rows[t] * rows[t])", "out"),
        (by_hand.with_unstacking, "0.0", "out = out * 2 + tf.gather(rows, t, axis=1)", "out"),
    ],
)
def test_a_rewrite_by_hand_keeps_the_result(rewrite, first, line, last):
    def result(before="", inside=line, after=""):
        made = {}
        start = f"rows = tf.reshape(tf.range(12.0), [3, 4])\nout = {first}\n{before}"
        exec(whole(f"{start}\nfor t in tf.range(3):\n    {inside}\n{after}"), made)
        return made[last].numpy().tolist()

    pastes = rewrite(SourceFile("program.py", text := whole(line)), at(text, line))
    assert result(*(paste.lines for paste in pastes)) == result()


def test_an_op_that_is_built_in_each_step_gets_a_placeholder():
    text = whole("for n in range(9):\n    s.run(tf.assign(w, n * 2), {x: batch})")
    before, instead = by_hand.with_placeholders(SourceFile("program.py", text), at(text, "s.run"))
    assert before.lines.split("\n") == [
        "n_in = tf.compat.v1.placeholder(w.dtype.base_dtype, w.shape)",
        "assign_op = tf.assign(w, n_in * 2)",
    ]
    assert instead.lines == "s.run(assign_op, {x: batch, n_in: n})"
