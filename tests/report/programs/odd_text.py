"""Ordinary loops whose labels, results and errors look like markup, formulas and escapes."""

import sys

import tensorflow as tf

MARKUP = '</td></pre><script>document.title="run"</script><img id=injected src=x>'
LABELS = ("=SUM(1)<b id=injected>", "$\\frac{a$ \x1b[31m\x00 {{7*7}} 計")


def labelled(note: str = "") -> tuple[tf.Tensor, ...]:
    def body(i: tf.Tensor, x: tf.Tensor) -> list[tf.Tensor]:
        i = tf.compat.v1.Print(i + 1, [i], f"{LABELS[0]}:")  # </li><i id=injected> $\bad{$
        return [i, tf.compat.v1.Print(x + 2, [x], f"{LABELS[1]}:")]

    if note == "raise":
        text = f"{MARKUP} \x1b[2J \x00 \udc80 $\\bad{{$"
        print(text, file=sys.stderr)
        raise ValueError(text)
    return *tf.while_loop(lambda i, x: i < 3, body, [0, 0]), tf.constant(MARKUP.encode() + b"\xff")
