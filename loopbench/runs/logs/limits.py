"""The most that the parser takes. docs/logs.md states the same figures."""

MAX_LOG_BYTES = 2**30
MAX_RECORD_CHARS = 2**24  # also of a line; a million float32 values take about 12 million
MAX_DEPTH = 64  # NumPy's highest rank
MAX_LABEL_CHARS = 200  # longer text before a bracket is prose
