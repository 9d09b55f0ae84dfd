"""Says what kind of failure an exception is, and words it as one line."""

import re
import traceback

from loopbench.errors import LoopbenchError, NeedsArrays
from loopbench.protocol.evidence import FailureCause
from loopbench.worker.sources import is_installed, shown_name

_EXCEPTION_LINE = re.compile(r"\b[\w.]*(?:Error|Exception|Exit)\b: .*")
_NO_FILE = re.compile(r"FileNotFoundError|No such file|No files? (matched|found)|not exist", re.I)
_NO_XLA_KERNEL = re.compile(r"No registered '(\w+)' OpKernel for XLA_.*?\{\{node (.+?)\}\}")
_XLA_REFUSALS = {
    "shapes of loop body do not match": "a variable of the loop changes its shape",
    "must be a compile-time constant": "the size of a tensor depends on a computed value",
    "requires a fixed tensor list size": "a TensorArray, or what a loop keeps for its gradient, "
    "has no known size",
    "TensorList crossing the XLA/TF boundary": "a TensorArray, or what the loop keeps for its "
    "gradient, would have to leave the compiled code",
}


def cause_of(error: BaseException) -> FailureCause | None:
    """TensorFlow wraps an error from a callback or a kernel, so only its message tells."""
    if isinstance(error, NeedsArrays):
        return "needs_arrays"
    if "ModuleNotFoundError" in _report(error):
        return "no_module"
    return "no_file" if _NO_FILE.search(_report(error)) else None


def is_end_of_data(error: BaseException) -> bool:
    return "OutOfRange" in _report(error)


def is_missing_module(error: BaseException) -> bool:
    """Whether an import failed before it came to any line of the user's."""
    files = (frame.filename for frame in traceback.extract_tb(error.__traceback__))
    return isinstance(error, ModuleNotFoundError) and all(map(is_installed, files))


def _report(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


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
        elif said := next((why for sign, why in _XLA_REFUSALS.items() if sign in text), None):
            cause = f"{said}, which XLA does not allow."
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
