"""Writes a small, ordinary script for each seed, and says why its result may vary.

Each has several graph calls, and ends by printing `result` and a digest of all its results.
`python benchmarks/random_scripts.py SEED` prints one, and what was planted in it.
"""

import re
import sys
import textwrap
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import random_programs
import script_parts
from script_parts import Part, Writer

CAUSES = ("unseeded", "race", "op_order", "outside")
_STEADY_SHARE, _BODY_SHARE, _TF1_SHARE = 0.4, 0.1, 0.12
_SEEDING = {"python": "random.seed", "numpy": "np.random.seed", "tensorflow": "tf.random.set_seed"}
_MODULES = ("hashlib", "os", "random", "sys", "tempfile", "time")
_HELPERS = """
fixed = np.random.default_rng({seed})
results = []

def normal(*shape):
    return fixed.standard_normal(shape, "float32")

def keep(value):
    results.extend(np.asarray(part).copy() for part in tf.nest.flatten(value))
"""
_LAST_LINE = 'print("result", hashlib.sha1(b"".join(r.tobytes() for r in results)).hexdigest())'


class Script(NamedTuple):
    source: str
    planted: dict[str, list[int]]  # each cause, with the lines that are right for it
    unknown: list[int]  # the lines of a body from `random_programs`, which may or may not race
    hazards: list[str]  # the names of the parts that hold the planted causes

    @property
    def steady(self) -> bool:
        return not self.planted and not self.unknown

    @property
    def could_race(self) -> bool:
        return bool(self.unknown) or "race" in self.planted

    def lines_of(self, cause: str) -> list[int]:
        """Empty if nothing in the script can have this cause."""
        return self.planted.get(cause, []) + (self.unknown if cause in ("race", "op_order") else [])


def generate(seed: int) -> Script:
    draw = Random(f"script {seed}")
    kind, tf1 = draw.random(), draw.random() < _TF1_SHARE
    has_body = _STEADY_SHARE <= kind < _STEADY_SHARE + _BODY_SHARE
    hazard_count = 0 if kind < _STEADY_SHARE + _BODY_SHARE else draw.choice([1, 1, 1, 1, 2])
    offered = script_parts.SESSIONS | ({} if tf1 else script_parts.EAGER)
    writers = _some(draw, offered, 1 if has_body else draw.choice([2, 2, 3]))
    parts = [write(draw, n < hazard_count) for n, write in enumerate(writers)]
    decoys = script_parts.DECOYS + (() if tf1 else script_parts.EAGER_DECOYS)
    parts += [write(draw) for write in draw.sample(decoys, draw.randint(0, 2))]
    draw.shuffle(parts)
    if has_body:
        parts.insert(0, _random_body(seed, draw.randrange(2) if tf1 else 2))
    if not tf1 and draw.random() < 0.3:
        parts.append(script_parts.downstream(draw))
    script = assemble(draw, parts, tf1, in_main=not has_body and draw.random() < 0.3)
    return script._replace(hazards=[write.__name__ for write in writers[:hazard_count]])


def _some(draw: Random, weights: dict[Writer, int], count: int) -> list[Writer]:
    left, picked = dict(weights), []
    for _ in range(count):
        picked += draw.choices(list(left), list(left.values()))
        del left[picked[-1]]
    return picked


def _random_body(seed: int, flavour: int) -> Part:
    """Prefers one with at most two loops and datasets, as deeper ones can take many seconds."""
    seeds = range(15 * seed + flavour, 15 * (seed + 1), len(random_programs.FLAVOURS))
    program = min(
        map(random_programs.generate, seeds),
        key=lambda program: max(2, len(re.findall("while_loop|map_fn|Dataset", program.source))),
    )
    skipped = ("import ", "tf.compat.v1.disable_eager_execution")
    lines = (line for line in program.source.splitlines() if not line.startswith(skipped))
    setup = "\n".join(line and f"{line}  #! unknown" for line in lines)
    if program.flavour == "function":
        return Part(setup, "keep(main())")
    opening = "session = tf.compat.v1.Session()\n"
    opening += "session.run(tf.compat.v1.global_variables_initializer())"
    return Part(f"{setup}\n\nfetches = main()\n{opening}", "keep(session.run(fetches))")


def assemble(
    draw: Random, parts: Sequence[Part], tf1: bool = False, in_main: bool = False
) -> Script:
    work = _work(draw, parts)
    left_out = {part.leaves_out for part in parts if part.leaves_out}
    settings = ["tf.compat.v1.disable_eager_execution()"] * tf1
    if draw.random() < 0.3:
        settings.append(
            f"tf.config.threading.set_inter_op_parallelism_threads({draw.choice([4, 8])})"
        )
    settings += _seeding(draw, work, left_out)
    if in_main:
        work = f'def main():\n{_indented(work)}\n\nif __name__ == "__main__":\n    main()'
    text = "\n".join([*settings, _HELPERS.format(seed=draw.randrange(1000)), work])
    text = re.sub(r"\n{3,}", "\n\n", f"{_imports(text)}\n\n{text}")
    return _without_tags(text, left_out)


def _work(draw: Random, parts: Sequence[Part]) -> str:
    """The parts take turns in one loop, or each has its own."""
    groups = [parts] if draw.random() < 0.6 else [[part] for part in parts]
    blocks = []
    for group in groups:
        blocks += [_tidy(part.setup) for part in group]
        if steps := "\n".join(_tidy(part.step) for part in group if part.step):
            blocks.append(f"for step in range({draw.randint(3, 5)}):\n{_indented(steps)}")
        blocks += [_tidy(part.ending) for part in group if part.ending]
    return "\n\n".join([*blocks, _LAST_LINE])


def _seeding(draw: Random, work: str, left_out: set[str]) -> list[str]:
    """Seeds what the result needs and a few others, as people do, less what is to be left out."""
    needed = {tag for line in work.splitlines() for tag in line.partition("#!")[2].split()}
    seed, has_keras = draw.randrange(100), "keras." in work
    if has_keras and not left_out:
        return [f"keras.utils.set_random_seed({seed})"]
    # With Keras, the seeding that falls short is a right line to give too.
    tag = "  #! python?" * has_keras
    return [
        f"{call}({seed}){tag}"
        for name, call in _SEEDING.items()
        if name not in left_out and (name in needed or draw.random() < 0.3)
    ]


def _imports(text: str) -> str:
    standard = [f"import {name}" for name in _MODULES if re.search(rf"(?<![\w.]){name}\.", text)]
    others = ["import keras"] * ("keras." in text) + ["import numpy as np"]
    return "\n".join([*standard, "", *others, "import tensorflow as tf"])


def _without_tags(text: str, left_out: set[str]) -> Script:
    unseeded = {name + mark for name in left_out for mark in ("", "?")}
    lines, planted, unknown = [], dict[str, list[int]](), []
    for number, line in enumerate(text.splitlines(), 1):
        code, _, tags = line.partition("#!")
        lines.append(code.rstrip())
        for tag in {"unseeded" if tag in unseeded else tag for tag in tags.split()}:
            if tag in CAUSES:
                planted.setdefault(tag, []).append(number)
            elif tag == "unknown":
                unknown.append(number)
    return Script("\n".join([*lines, ""]), dict(sorted(planted.items())), unknown, [])


def _tidy(text: str) -> str:
    return textwrap.dedent(text).strip()


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


if __name__ == "__main__":
    shown = generate(int(sys.argv[1]))
    print(f"{shown.source}# planted: {shown.planted}; could race: {shown.could_race}")
