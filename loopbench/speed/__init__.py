"""Why is a program as fast as it is, and what should be changed?

Start at `whole_run.verdict`, and for a graph loop at `causes.diagnosis`.
"""
