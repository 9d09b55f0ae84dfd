"""What did the user name, and how does it become a program that jobs can run?

Start at `opening`. `resolving` finds the target and its experiment, whose keys are in `schema`. A
script, a model or a callable goes through `recording`, and `choosing` picks the call to measure.
The result is a `program.Program`, the one handle that every command uses. `noting` decides what to
tell of a recording, and `words` makes the sentences.
"""
