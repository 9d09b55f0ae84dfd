"""Reads a GraphDef, and edits a copy of it.

To read one, start at `catalogue`, which lists a program's ops and loops as they were built;
`executed` reads the graph that TensorFlow ran. To edit one, start at `rewrite`. Every edit adds and
changes nodes with `editing`, and finds its way about the functions with `library`.
"""
