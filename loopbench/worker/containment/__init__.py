"""Runs the user's code so that none of their files changes, and no repeat sends a request.

Start at `starting`. The kernel stops the code at the system calls in `syscalls`. The `supervisor`
then sends each path to a private `layer` over the real disk, or asks `network` about an address.
This needs no privilege and no namespace. It guards against accidents, and is no sandbox for hostile
code.
"""
