"""Puts a call's graph, tensors, resources and callbacks on disk, and brings them back.

Each file holds both directions of one kind of thing. Start at `programs`, which makes a program of
a saved call; `recorder` decides what to save, and when.
"""
