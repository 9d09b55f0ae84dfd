"""`tune`: which ways to run a program are worth trying, and which is fastest with the same result.

`proposals` plans the options, `contest` reads what their jobs found and says who goes on,
`soundness` judges their results, and `answer` is what the user gets.
"""
