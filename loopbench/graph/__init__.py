"""What the executed graph says of a program: the state that it touches, and what waits for what.

Start at `effects`, the table of ops, and `unrolled`, which lays out every iteration.
"""
