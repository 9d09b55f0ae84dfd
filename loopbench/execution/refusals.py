"""Words what a contained run was refused, and what to do about it."""

import errno
import os

from loopbench.protocol.containment import (
    MOST_COPIED_BYTES,
    NoProtection,
    Refusal,
    RefusedConnection,
    RefusedWrite,
)
from loopbench.wording import size

_IN_PLACE = "add --in-place, and let it and all its repeats change your real files"


def refused(refusal: Refusal) -> str:
    if isinstance(refusal, RefusedConnection):
        return _connection(refusal)
    return _write(refusal) if isinstance(refusal, RefusedWrite) else _machine(refusal)


def carried_on(refusal: Refusal) -> str:
    return f"{refused(refusal)} The program carried on without it."


def _connection(refusal: RefusedConnection) -> str:
    who = refusal.line or "An op or a library in the program"
    what = f"connect to {refusal.address}" if refusal.address else "look up a host on the network"
    return (
        f"{who} tried to {what}, and was refused, because loopbench repeats the program many "
        "times. If it is safe to send that request again and again, add --allow-network."
    )


def _write(refusal: RefusedWrite) -> str:
    lead = f"The program was refused write access to {refusal.path}. loopbench gives it a copy"
    if refusal.errno == errno.EFBIG:
        return (
            f"{lead} of each file that it changes, but this one has {size(refusal.size)}, and the "
            f"limit is {size(MOST_COPIED_BYTES)}. If it only reads the file, open it read-only, as "
            f'with mode="r". Otherwise {_IN_PLACE}.'
        )
    return (
        f"{lead} of each file that it changes, and could not make this one "
        f"({os.strerror(refusal.errno)}). Set TMPDIR to a folder with room for "
        f"{size(refusal.size)}, or {_IN_PLACE}."
    )


def _machine(refusal: NoProtection) -> str:
    why = (
        f"that needs ptrace and seccomp, and here they fail ({os.strerror(refusal.errno)}). A "
        "debugger or a container's policy can cause this"
        if refusal.errno
        else "that needs Linux, on x86-64 or ARM64"
    )
    return (
        f"loopbench did not run the program, because it cannot protect your files from it: {why}. "
        f"If the program writes nothing that you need, {_IN_PLACE}."
    )
