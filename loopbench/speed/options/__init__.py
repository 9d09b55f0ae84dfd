"""`tune`: which ways to run a program are worth trying, and do they keep its result?

`editing` finds what the source allows, `proposals` plans the options, `soundness` judges their
results, and `answer` is what the user gets. `measure.options` has them timed.
"""
