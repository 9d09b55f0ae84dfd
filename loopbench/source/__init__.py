"""Edits to the user's Python, as text, and what in that Python rules them out.

No file is ever changed. Start at `changes`, which makes the diff for a set of levers.
"""
