"""The instruments that watch a call: the profiler, clocks and marks on stderr.

Start at `tracing`, which gives every op's iteration and time.
"""
