"""Any callable, from pytest and from a notebook's kernel."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from jupyter_client.manager import start_new_kernel

import loopbench


def scaled(x, by=1):
    return tf.map_fn(lambda v: v * by, x)


class Scaler:
    def __init__(self, by):
        self.by, self.calls = by, 0

    @tf.function
    def traced(self, x):
        return scaled(x, self.by)

    def plain(self, x):
        self.calls += 1
        return self.traced(x)


X = np.int32([1, 2])

THRICE = Scaler(3)  # TensorFlow holds a method's object only weakly


@pytest.mark.parametrize(
    ("function", "keys"),
    [
        (tf.function(scaled), {"args": (X,), "kwargs": {"by": 3}}),
        pytest.param(THRICE.traced, {"args": (X,)}, marks=pytest.mark.slow),
        (THRICE.plain, {"kwargs": {"x": X}}),
        pytest.param(functools.partial(THRICE.plain, X), {}, marks=pytest.mark.slow),
        (lambda: scaled(X, 3), {"mode": "function"}),
        (lambda by: scaled(X, by), {"mode": "session", "params": {"by": 3}}),
        (THRICE.traced, {"inputs": {"x": X}}),
    ],
)
def test_any_callable_is_a_target(command, function, keys):
    run = command.run(function, parallel_iterations=2, calls=1, budget=0, **keys)
    assert run.to_json()["settings"][0]["results"] == [[3, 6]]


def test_a_concrete_function_is_a_target():
    concrete = THRICE.traced.get_concrete_function(X)
    assert loopbench.check(concrete, args=[tf.constant(X)]).verdict == "cannot_vary"


def test_a_callable_is_called_once_and_tensorflow_is_left_as_it_was():
    scaler, before = Scaler(2), (tf.compat.v1.while_loop, keras.layers.Layer.__call__)
    orders = loopbench.allowed_orders(scaler.plain, 1, args=(tf.constant(X),))
    assert (scaler.calls, orders.call) == (1, "traced")
    assert (tf.compat.v1.while_loop, keras.layers.Layer.__call__) == before


def test_a_keras_model_is_a_target():
    model = keras.Sequential([keras.Input((6, 2)), keras.layers.GRU(3)])
    (loop,) = loopbench.inspect(model, args=(np.ones((2, 6, 2), "float32"),)).loops
    assert loop["file"] == "test_python.py" and loop["library"].startswith("keras/")


def augment(images):
    return tf.map_fn(lambda image: tf.image.random_brightness(image, 0.5), images)


def augment_as_advised(images):
    def brighten(pair):
        image, i = pair
        return tf.image.stateless_random_brightness(image, 0.5, seed=[7, i])

    return tf.map_fn(brighten, (images, tf.range(len(images))), fn_output_signature=tf.float32)


@pytest.mark.slow
def test_an_unseeded_augmentation_varies_and_the_op_that_is_named_cures_it():
    images = (tf.ones([3, 2, 2, 1]),)
    answer = loopbench.check(tf.function(augment), args=images)
    assert answer.verdict == "varies" and "even if you set a seed" in answer.reason
    assert "tf.image.stateless_random_brightness" in answer.races[0].fix
    assert (
        answer.recording.reproduced == "different" and "RandomUniform" in answer.recording.notes[0]
    )
    assert loopbench.check(tf.function(augment_as_advised), args=images).verdict == "cannot_vary"


@pytest.mark.slow
def test_a_block_is_recorded_to_its_exception_and_each_call_is_a_target_and_is_asserted():
    steady, noisy = THRICE.traced, tf.function(augment)
    with pytest.raises(ZeroDivisionError), loopbench.record() as calls:
        for _ in range(20):
            steady(tf.range(500))
        noisy(tf.ones([2, 1, 1, 1]))
        raise ZeroDivisionError
    assert [(call.name, call.count) for call in calls] == [("traced", 20), ("augment", 1)]
    assert loopbench.assert_schedule_independent(calls[0]).call == "traced"
    with pytest.raises(AssertionError, match="even if you set a seed"):
        loopbench.assert_schedule_independent(calls)


def test_wrong_arguments_and_a_failing_callable_are_told_apart():
    with pytest.raises(loopbench.InputError, match=r"args=\(x,\)"):
        loopbench.check(scaled, args=tf.constant(X))
    with pytest.raises(loopbench.InputError, match="unexpected keyword"):
        loopbench.check(scaled, kwargs={"factor": 2})
    with pytest.raises(loopbench.ProgramError, match=r"test_python.py:\d+: ZeroDivisionError"):
        loopbench.check(lambda: 1 / 0)


CELLS = [
    "import time, tensorflow as tf, loopbench",
    """
def fetch(n):
    time.sleep(0.01)
    return n

@tf.function
def pages(n):
    for _ in tf.range(6):
        n = tf.reshape(tf.numpy_function(fetch, [n], tf.int32, False), [])  # <b>
    return n
""",
    "loopbench.explain(pages, args=(tf.constant(1),), budget=0, parallel_iterations=[4])",
    "with loopbench.record() as calls:\n    pages(tf.constant(2))\ncalls",
    "loopbench.check(calls)",
    "loopbench.run(calls, parallel_iterations=1, calls=1, budget=0)",
]


@pytest.mark.slow
def test_a_notebooks_function_is_explained_and_the_answers_display(tmp_path):
    manager, client = start_new_kernel(startup_timeout=300, cwd=str(tmp_path))
    messages = []
    try:
        for cell in CELLS:
            reply = client.execute_interactive(cell, timeout=600, output_hook=messages.append)
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    explained, calls, checked, run = (
        message["content"]["data"]
        for message in messages
        if message["msg_type"] == "execute_result"
    )
    assert "Cause: a carried dependency, at In[2]:8" in explained["text/plain"]
    assert "&lt;b&gt;" in explained["text/html"] and "<img" in explained["text/html"]
    assert "pages" in calls["text/html"] and "Report:" in run["text/html"]
    assert checked["text/plain"].startswith("cannot_vary")
