"""Runs a command as a container would: restricted.py namespaces|ptrace COMMAND..."""

import ctypes
import errno
import os
import platform
import struct
import sys

NUMBERS = {  # unshare, setns and mount; ptrace
    "x86_64": {"namespaces": (272, 308, 165), "ptrace": (101,)},
    "aarch64": {"namespaces": (97, 268, 40), "ptrace": (117,)},
}
steps = [(0x20, 0, 0, 0)]
for number in NUMBERS[platform.machine()][sys.argv[1]]:
    steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.EPERM)]
steps.append((0x06, 0, 0, 0x7FFF0000))
held = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
assert prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(steps), ctypes.addressof(held))) == 0
os.execvp(sys.argv[2], sys.argv[2:])
