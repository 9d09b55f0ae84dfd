"""Words an exception as one line."""

import re
import traceback

from loopbench.errors import LoopbenchError
from loopbench.worker.sources import is_installed, shown_name

_EXCEPTION_LINE = re.compile(r"\b[\w.]*(?:Error|Exception|Exit)\b: .*")
_NO_XLA_KERNEL = re.compile(r"No registered '(\w+)' OpKernel for XLA_.*?\{\{node (.+?)\}\}")


def describe(error: BaseException) -> str:
    """Names the cause, and the user's line where the error has one."""
    if isinstance(error, LoopbenchError):
        return str(error)
    if isinstance(error, SystemExit):
        cause = f"the program called sys.exit({error.code!r})"
    else:
        text = getattr(error, "message", "") if hasattr(error, "error_code") else str(error)
        # TensorFlow wraps an error from traced code or a callback in a long report.
        if refused := _NO_XLA_KERNEL.search(text):
            what = "take the input" if refused[1] == "_Arg" else f"compile the op {refused[1]}"
            kind = re.search(r"Requested Attributes:.*?\bT=DT_(\w+)", text)
            cause = (
                f"XLA cannot {what} ({refused[2]}){f', of type {kind[1].lower()}' if kind else ''}."
            )
        elif "tf2xla conversion failed" in text and not _EXCEPTION_LINE.search(text):
            cause = f"XLA cannot compile it: {text.strip().splitlines()[0]}"
        elif inner := _EXCEPTION_LINE.findall(text):
            cause = inner[-1]
        else:
            lines = [line for line in text.splitlines() if line.strip() and "[[" not in line[:6]]
            cause = f"{type(error).__name__}: {lines[-1].strip() if lines else ''}"
    places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
    places += re.findall(r'File "(.+?)", line (\d+)', str(error))
    own = [f"{shown_name(file)}:{line}: " for file, line in places if not is_installed(file)]
    return "".join(own[-1:]) + cause[:600]
