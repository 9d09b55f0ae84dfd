"""What did a run find? Start at `reading`, which derives all else from the stored evidence.

`results` has the types, and `words/` the sentences. `explained` and `tuned` derive the answers of
`explain` and `tune`.
"""
