"""All that crosses the process boundary, as types.

Start at `jobs`, which has a type for each pass, and `evidence`, which has what each gives back.
"""
