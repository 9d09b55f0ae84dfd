"""Runs inside worker processes: loads a program and does one job on it. Start at `attempt`.

Each folder imports only those after it: `passes` do the jobs, `recorder` watches a program's calls,
`journal` notes where its time goes, `saved` stores a call and brings it back, `program` makes
runnable copies, `pipelines` drains input pipelines, `graphdef` reads and edits graphs, and
`tf_private` has every private API and patch.
`containment` keeps the user's code from changing their files.
"""
