"""What does each command say, and in which order? A file for each, named after the command.

A builder only lists the parts of an answer and ranks them. `tune` is a short one to start with.
"""
