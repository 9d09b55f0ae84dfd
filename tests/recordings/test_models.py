"""SavedModels, Keras files, and inputs for functions and placeholders."""

import keras
import numpy as np
import pytest
import tensorflow as tf

UNTIMED = {"budget": 0, "parallel_iterations": [4]}
ONCE = {"budget": 0, "parallel_iterations": 2, "calls": 1}


class Decoder(tf.Module):
    def __init__(self):
        self.mix = tf.Variable(tf.random.stateless_normal([512, 512], [0, 0]) / 30)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32, "ids")])
    def decode(self, ids):
        state = tf.gather(self.mix, tf.tile(ids, [8]))
        for _ in tf.range(10):
            state = tf.tanh(state @ self.mix)
        return {"state": state}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")])
    def lengths(self, words):
        return {"lengths": tf.map_fn(tf.strings.length, words, fn_output_signature=tf.int32)}


@pytest.fixture(scope="module")
def command(module_command):
    folder, model = module_command.folder, Decoder()
    signatures = {"serving_default": model.decode, "lengths": model.lengths}
    tf.saved_model.save(model, str(folder / "model"), signatures)
    arrays = {"ids": [1, 2], "floats": [0.5], "grid": [[1]], "words": ["a", "bcd"], "far": [999]}
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    np.save(folder / "objects.npy", np.array([{}], object))
    np.savez_compressed(folder / "both.npz", x=np.float32([1, 2]), y=np.float32(10))
    module_command.write("text.npy", "1,2,3")
    module_command.write(
        "steps.py",
        """
        import tensorflow as tf

        @tf.function
        def step(x, y, offset=0.0):
            return tf.map_fn(lambda v: v * y + offset, x)

        def graph(y):
            x = tf.compat.v1.placeholder(tf.float32, [None], name="x")
            return tf.map_fn(lambda v: v * y, x)
        """,
    )
    return module_command


@pytest.mark.slow
def test_a_saved_model_is_explained_on_made_up_inputs_by_its_ops_paths_and_shapes(command):
    answer = command.explain("model", **UNTIMED).to_json()
    assert (answer["cause"], answer["line"]) == ("carried_dependency", None)
    assert answer["blamed"]["file"] == "while/matmul"
    assert "float32[512,512]" in answer["blamed"]["text"]
    assert any("made up the input ids" in note for note in answer["recording"]["notes"])


def test_a_signature_is_picked_and_given_its_input(command):
    answer = command.run("model", signature="lengths", inputs="words.npy", **ONCE).to_json()
    assert answer["settings"][0]["results"] == [{"lengths": [1, 3]}]
    assert not any("made up" in note for note in answer["recordings"][0]["notes"])


@pytest.mark.slow
def test_a_keras_file_is_called_as_a_graph(command):
    inputs = {
        "series": keras.Input((None, 256), name="series"),
        "extra": keras.Input((1,), name="extra"),
    }
    state = keras.layers.LSTM(256)(inputs["series"]) + inputs["extra"]
    keras.Model(inputs, state).save(command.folder / "lstm.keras")
    answer = command.explain("lstm.keras", **UNTIMED).to_json()
    assert answer["cause"] == "carried_dependency"
    assert answer["loops"][0]["source"]["library"].startswith("keras/")
    assert answer["fix"] is None
    refused = command("explain", "lstm.keras", "--signature", "serve", status=2)
    assert "Drop --signature" in refused.stderr


@pytest.mark.parametrize(
    ("function", "keys", "result"),
    [
        ("step", {"inputs": "both.npz", "params": {"offset": 1.0}}, [11, 21]),
        ("step", {"inputs": {"x": "both.npz"}, "params": {"y": 2.0}}, [2, 4]),
        ("graph", {"mode": "session", "inputs": {"x": "floats.npy"}, "params": {"y": 4}}, [2]),
        ("graph", {"mode": "session", "inputs": "both.npz"}, [10, 20]),
    ],
)
def test_inputs_serve_tensor_arguments_and_placeholders(command, function, keys, result):
    run = command.run(f"steps.py:{function}", **keys, **ONCE)
    assert run.to_json()["settings"][0]["results"] == [result]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["model", "--input", "id=ids.npy"], "no input id. Did you mean ids?"),
        (["model", "--input", "ids=grid.npy"], "is int64 [1, 1], and must be int32 [None]"),
        (["model", "--input", "ids=floats.npy"], 'astype("int32")'),
        (["model", "--input", "ids=far.npy"], "failed on the input ids (int32 [1])"),
        (["model", "--input", "ids=idz.npy"], "Did you mean ids.npy?"),
        (["model", "--input", "ids=text.npy"], "not a plain array"),
        (["model", "--input", "ids=objects.npy"], "not a plain array"),
        (["model", "--input", "ids=both.npz"], "none is named ids"),
        (["model", "--signature", "length"], "Did you mean lengths?"),
        (["model", "--signature", "lengths"], "--input words=FILE.npy"),
        (["steps.py:step"], "--input NAME=FILE.npy"),
        (["steps.py:step", "--input", "ids.npy"], "Say which input"),
        (["steps.py:step", "--input", "x=ids.npy"], "needs the input y"),
    ],
)
def test_a_wrong_input_gets_its_cause_and_its_fix(command, words, said):
    assert said in command("check", *words, status=2).stderr


def test_a_function_in_a_package_imports_as_part_of_it(command):
    (command.folder / "kit" / "loops").mkdir(parents=True)
    command.write("kit/__init__.py", "SIZE = 3")
    command.write("kit/loops/__init__.py", "")
    command.write(
        "kit/loops/squares.py",
        """
        import tensorflow as tf
        from .. import SIZE

        @tf.function
        def main():
            return tf.map_fn(tf.square, tf.range(SIZE))
        """,
    )
    answer = command.run("kit/loops/squares.py:main", **ONCE).to_json()
    assert answer["settings"][0]["results"] == [[0, 1, 4]]
