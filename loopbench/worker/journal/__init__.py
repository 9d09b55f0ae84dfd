"""Keeps the journal of a program while it runs. Start at `keeping`.

Tracing, graph calls and waits for input are timed. A thread samples the stack for all the rest.
A script must be the first to import TensorFlow, so only `hooks` and what it imports do so.
"""
