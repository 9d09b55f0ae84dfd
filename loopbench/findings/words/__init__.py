"""How are a run's findings said? The terminal, the page and the JSON share these words.

`sentences` has the findings, `cautions` the problems and doubts, and `labels` the names of blocks.
"""
