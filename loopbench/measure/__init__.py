"""How long does each way of running a program take, and which is best? Start at `engine`.

`candidates` has what is timed and reads the times back, `stopping` ends the timing, and `contest`
picks the best. `blocks`, `sweep` and `options` give the candidates of `run`, `explain` and `tune`.
`passes` runs the jobs that come before any timing.
"""
