"""`tune`: which ways to run a program are worth trying, and do they keep its result?

For one call, `proposals` plans the options and `soundness` judges their results. For a script,
`script_edits` plans more, and `verifying` judges its reruns. `safety` and `script_hazards` rule out
what no run would show, and `answer` is what the user gets.
"""
