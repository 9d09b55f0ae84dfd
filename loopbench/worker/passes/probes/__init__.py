"""The instruments that watch a call: the profiler, clocks and marks on stderr."""
