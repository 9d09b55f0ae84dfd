"""Watches a program's graph calls, and saves one real call of each that has a loop.

Start at `watching`. `script`, `invoking` and `in_process` are the three ways to run a program
under it. `rerun` takes its place when a script is run again, to verify an edit.
"""
