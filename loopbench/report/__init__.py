"""How is an answer shown? Each answer becomes one document, and two renderers show it.

Start at `document`, which has the parts. `documents/` builds a document for each answer.
`terminal` and `page/` render it, with the plots of `figures/`, and `export/` writes a run's files.
Nothing here decides a verdict.
"""
