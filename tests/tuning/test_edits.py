"""Every edit that `tune` prints is applied, and run in TensorFlow alone."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
pytestmark = pytest.mark.slow


def applied(folder, name, options):
    """What the program did as written, and then with each option's diff."""
    places = [folder / f"edited{n}" for n in range(len(options) + 1)]
    for place, option in zip(places, [None, *options], strict=True):
        shutil.copytree(HERE / "programs", place)
        if option:
            assert option["diff"] and not option["paste"], option
            apply = ["git", "apply", "-p0", "-"]
            subprocess.run(apply, input=option["diff"], text=True, cwd=place, check=True)
    subprocess.run([sys.executable, HERE / "plain.py", name, *places], check=True)
    return [json.loads((place / "seen.json").read_text()) for place in places]


@pytest.mark.parametrize(
    ("name", "fragments"),
    [
        (
            "gradients.py",
            [
                "tf.vectorized_map(lambda row: tf.reduce_sum(row * row), rows)",
                "experimental_use_pfor=True",
                "@tf.function(jit_compile=True)",
                "tf.config.threading.set_intra_op_parallelism_threads(1)",
                "tf.config.threading.set_inter_op_parallelism_threads(1)",
                "tf.autograph.experimental.set_loop_options(parallel_iterations=1)",
            ],
        ),
        (
            "norms_v1.py",
            [
                "tf.vectorized_map(",
                "tf.function(lambda: tf.map_fn(",
                "inter_op_parallelism_threads=3, intra_op_parallelism_threads=1",
                "rows, parallel_iterations=1)",
            ],
        ),
        ("fit_rnn.py", ["with loopbench.parallel_iterations(1):", "jit_compile=True)"]),
        ("logged_powers.py", ["x, total = compiled_loop(x, total)"]),
        ("functions.py:waits", ["tf.range(12.0), parallel_iterations=12)"]),
        ("functions.py:eager", ["+@tf.function\n", "+@tf.function(jit_compile=True)\n"]),
        ("functions.py:compiled", ["@tf.function(jit_compile=False)"]),
    ],
)
def test_an_edit_takes_effect_and_keeps_the_result(command, tune, name, fragments):
    answer = tune(name)
    file = name.partition(":")[0]
    assert (command.folder / file).read_bytes() == (HERE / "programs" / file).read_bytes()
    options = [one for one in answer["options"] if one["status"] == "ok"]
    assert all(one["same_result"] for one in options), options
    if answer["call"] == "one_step_on_iterator":  # an older Keras, whose step XLA cannot take whole
        fragments = fragments[:1]
    for fragment in fragments:
        assert any(fragment in one["change"] for one in options), (fragment, answer["options"])

    written, *edited = applied(command.folder, name, options)
    for option, seen in zip(options, edited, strict=True):
        levers = option["levers"]
        np.testing.assert_allclose(seen["result"], written["result"], rtol=1e-4, atol=1e-6)
        assert option["result"] != "identical" or seen["result"] == written["result"]
        for key in ("threads", "intra_threads", "xla"):
            assert seen[key] == levers.get(key, written[key]), option
        if "vectorize" in levers and written["windows"]:
            assert len(seen["windows"]) < len(written["windows"])
        if isinstance(window := levers.get("parallel_iterations"), int):
            assert window in seen["windows"] and seen["windows"] != written["windows"]


def test_the_lines_for_a_saved_model_compile_its_signature(command, tune):
    command.write(
        "export.py",
        """
        import numpy as np, tensorflow as tf
        model = tf.Module()
        model.rate = tf.Variable(0.5)
        model.decay = tf.function(
            lambda x: {"y": tf.scan(lambda a, b: a * model.rate + b, x)},
            input_signature=[tf.TensorSpec([None], tf.float32, name="x")],
        )
        tf.saved_model.save(model, "model", signatures=model.decay)
        np.save("x.npy", np.arange(5, dtype="float32"))
        """,
    )
    subprocess.run([sys.executable, "export.py"], cwd=command.folder, check=True)
    (option,) = tune("model", "--input", "x=x.npy", "--levers", "xla")["options"]
    assert option["same_result"] and not option["diff"]
    lines = [
        "import tensorflow as tf",
        "model = tf.saved_model.load('model')",
        option["paste"][0]["lines"],
        "result = [one(x=tf.range(5.0))['y'].numpy() for one in (signature, compiled)]",
    ]
    command.write("serve.py", "\n".join(lines))
    subprocess.run([sys.executable, HERE / "plain.py", "serve.py", command.folder], check=True)
    seen = json.loads((command.folder / "seen.json").read_text())
    assert seen["xla"] and seen["result"] == [[0, 1, 2.5, 4.25, 6.125]] * 2
