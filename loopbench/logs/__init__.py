"""Reads the records that `tf.compat.v1.Print` and `tf.print` left in a log.

Start at `parser.py`. `capture/` undoes how the log was saved, `reader.py` finds the records on its
lines, and `iterations.py` says what their order shows.
"""

from loopbench.logs.parser import parse_text
from loopbench.logs.record import ParsedLog, Record, SkippedLine, clean_label
from loopbench.logs.values import parse_values

__all__ = ["ParsedLog", "Record", "SkippedLine", "clean_label", "parse_text", "parse_values"]
