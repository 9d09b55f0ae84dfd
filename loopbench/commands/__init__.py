"""What does each command do, and in what order? Each has one function, in the file of its name.

Start at `run`. The jobs of `explain` and `tune` are in `explain_jobs` and `tune_jobs`.
"""
