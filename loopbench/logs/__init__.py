"""Reads the records that `tf.compat.v1.Print` and `tf.print` left in a log.

Start at `parser.py`. `capture/` undoes how the log was saved, `reader.py` finds the records on its
lines, with `bulk.py` for speed, and `iterations.py` says what their order shows. `prints.py` reads
a job's own output.
"""
