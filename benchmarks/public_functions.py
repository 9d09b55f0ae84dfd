"""Runs `inspect` and `check` on public TensorFlow and Keras functions that hold a loop."""

import ast
import json

from commands import PROGRAMS

import loopbench

FILE = PROGRAMS / "public.py"


def cases() -> list[str]:
    """Read from the source, as importing the file would bring TensorFlow into this process."""
    (table,) = (
        node.value for node in ast.parse(FILE.read_text()).body if isinstance(node, ast.Assign)
    )
    return [key.value for key in table.keys]


def answer(case: str) -> str:
    target, params = f"{FILE}:main", {"case": case}
    try:
        loops = len(loopbench.inspect(target, params=params).loops)
        return f"{loopbench.check(target, params=params).verdict}; loops: {loops}"
    except Exception as error:
        print(f"{case}: {error!r}")
        return "crashed"


def measure() -> dict[str, str]:
    return {case: answer(case) for case in cases()}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=1))
