"""Traces a program's Python otherwise than it is written: with an edit in place, for `tune`, or
with another parallel_iterations, for `loopbench.parallel_iterations`."""
