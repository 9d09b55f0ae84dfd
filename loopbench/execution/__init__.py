"""Where and how does a job run? Starts, watches and ends workers, here or on a cluster.

Start at `runner`, which skips the jobs that have finished and gives the rest to `local` or to
`cluster`. `local` sends each to a worker `server`, and runs a user's script through `scripts`. Of a
job that failed, `endings` says what happened and `faults` whose fault it was. `leftovers` sees that
no process or scratch file outlasts loopbench.
"""
