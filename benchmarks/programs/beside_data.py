"""A script with a large data folder: `beside_data.py early|late|looks`.

It writes a log `early`, before it imports TensorFlow, or `late`. With `looks` it then also looks up
the size of every data file.
"""

import os
import sys
from pathlib import Path

if sys.argv[1] == "early":
    Path("log.txt").write_text("started")

import tensorflow as tf

Path("log.txt").write_text("imported")
names = sorted(os.listdir("data"))
if sys.argv[1] == "looks":
    print(sum(os.path.getsize(f"data/{name}") for name in names))


@tf.function
def sizes(paths):
    return tf.map_fn(lambda path: tf.strings.length(tf.io.read_file(path)), paths, tf.int32)


Path("answer.txt").write_text(str(sizes(tf.constant([f"data/{name}" for name in names[:64]]))))
