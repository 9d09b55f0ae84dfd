"""A loop of gradient steps that trains only the variables in a list of scopes."""

import tensorflow as tf

from loopbench.scopes import select

v1 = tf.compat.v1
_LAYERS = ("net/block1", "net/block1_1", "net/block2", "net/head")
_RATE = 0.125


def _by_prefix(scopes: str) -> list[tf.Variable]:
    """The usual recipe, in which net/block1 takes net/block1_1 too."""
    key = v1.GraphKeys.TRAINABLE_VARIABLES
    return [v for scope in scopes.split(",") for v in v1.get_collection(key, scope.strip())]


def scoped_training(
    n: int = 10, scopes: str = "net/block1, net/block1_1, net/head", matching: str = "loopbench"
) -> dict[str, dict[str, tf.Tensor]]:
    """Each weight, which started at 1, and how many updates a step its change amounts to."""
    if tf.executing_eagerly() or tf.inside_function():
        raise ValueError("collections exist only in a TF1-style graph; use --mode session.")
    if matching not in ("loopbench", "prefix"):
        raise ValueError(f"matching is {matching!r}; use loopbench or prefix.")
    weights = [tf.Variable(1.0, name=f"{layer}/weight") for layer in _LAYERS]
    trained = select(weights, scopes) if matching == "loopbench" else _by_prefix(scopes)

    def step(i: tf.Tensor) -> list[tf.Tensor]:
        # The reads wait for the counter, and the counter for the updates, so steps cannot race.
        with tf.control_dependencies([i]), tf.GradientTape() as tape:
            # The target is out of reach, so the gradient is 1 and a weight's travel counts updates.
            loss = tf.abs(tf.add_n([weight.read_value() for weight in weights]) + 1e9)
        gradients = tape.gradient(loss, trained)
        optimiser = v1.train.GradientDescentOptimizer(_RATE, use_locking=True)
        with tf.control_dependencies(
            [optimiser.apply_gradients(zip(gradients, trained, strict=True))]
        ):
            return [v1.Print(i + 1, [i], "i:")]

    with tf.control_dependencies(tf.while_loop(lambda i: i < n, step, [tf.constant(0)])):
        final = {layer: w.read_value() for layer, w in zip(_LAYERS, weights, strict=True)}
    return {
        "weights": final,
        "updates_a_step": {layer: (1 - value) / (_RATE * n) for layer, value in final.items()},
    }
