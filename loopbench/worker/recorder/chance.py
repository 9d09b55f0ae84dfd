"""Notes where chance gets into a run: generators without a seed, and the seeds of the rest.

This file does not import TensorFlow.
"""

import contextlib
import hashlib
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from loopbench.protocol.free_runs import Draw, Generator, Seeding
from loopbench.protocol.loop_graph import Source
from loopbench.worker.sources import current_stack, is_installed, source_of
from loopbench.worker.tf_private.patch_generators import numpy_position, watching_numpy

_MOST_LOOKS = 200  # at the stack, for one kind of generator


class ChanceLog:
    def __init__(self, program_file: Callable[[], str], calls: Callable[[], int]) -> None:
        """`calls` gives how many the script has made."""
        self._program_file, self._calls = program_file, calls
        self.draws: dict[tuple[Generator, str], Draw] = {}
        self.seedings: dict[tuple[Generator, str], Seeding] = {}
        # Once TensorFlow is imported, this sees through the code that AutoGraph writes.
        self.stack: Callable[[], Sequence[tuple[str, int]]] = current_stack
        self._seeded: set[Generator] = set()
        self._unseeded_at: dict[Generator, Source | None] = {}
        self._looks: dict[Generator, int] = {}
        self._numpy: tuple[Any, tuple[int, int] | None] | None = None

    def here(self) -> Source | None:
        return source_of(self.stack(), self._program_file())

    def on_draw(self, generator: Generator, in_graph: bool = False) -> None:
        if generator in self._seeded:
            return
        if generator == "python" and "keras" in sys._getframe(3).f_globals.get("__name__", ""):
            generator = "keras"
        if generator == "numpy" and self._numpy:
            self._numpy = self._numpy[0], None
        place = "graph" if in_graph else ""  # which has a seed of its own
        if (generator, place) in self.draws or _is_importing() or not self._may_look(generator):
            return
        draw = Draw(generator=generator, source=self.here(), after=self._calls(), in_graph=in_graph)
        reset_at = self._unseeded_at.get("python" if generator == "keras" else generator)
        draw = draw.model_copy(update={"unseeded_at": reset_at})
        place = str(draw.source) if generator.endswith("_own") else place
        if earlier := self.draws.get((generator, place)):
            draw = earlier.model_copy(update={"is_repeated": True})
        self.draws[generator, place] = draw

    def on_seed(self, generator: Generator, seed: Any) -> None:
        if generator in ("python", "numpy"):  # TensorFlow says itself whether an op has a seed
            self.look_at_numpy()
            if generator == "numpy" and self._numpy:  # seeding moves it too
                self._numpy = self._numpy[0], None
            (self._seeded.discard if seed is None else self._seeded.add)(generator)
        if seed is None and not _is_importing() and self._may_look(generator):
            self._unseeded_at[generator] = self.here()
        if not isinstance(seed, int | float | str | bytes) and not hasattr(seed, "dtype"):
            return
        if not _is_importing() and self._may_look(generator) and (source := self.here()):
            earlier = self.seedings.get(key := (generator, str(source)))
            text = f"{earlier.digest if earlier else ''}{seed!r}"
            self.seedings[key] = Seeding(
                generator=generator,
                source=source,
                after=earlier.after if earlier else self._calls(),
                digest=hashlib.sha256(text.encode()).hexdigest()[:16],
                is_repeated=bool(earlier),
            )

    def on_state(self, generator: Generator) -> None:
        if not _is_importing():
            self._seeded.discard(generator)

    def _may_look(self, generator: Generator) -> bool:
        self._looks[generator] = self._looks.get(generator, 0) + 1
        return self._looks[generator] <= _MOST_LOOKS

    @contextlib.contextmanager
    def watching_numpy(self, module: Any) -> Iterator[None]:
        self._follow_numpy(module)
        with watching_numpy(module, self):
            yield

    def unseeded(self) -> list[Generator]:
        """Those that have been drawn from so far without a seed."""
        self.look_at_numpy()
        return sorted({generator for generator, _ in list(self.draws)})

    def _follow_numpy(self, module: Any) -> None:
        self._numpy = module, numpy_position(module)

    def look_at_numpy(self) -> None:
        """Finds draws that no hook saw. Their line stays unknown."""
        if not self._numpy or "numpy" in self._seeded or ("numpy", "") in self.draws:
            return
        module, before = self._numpy
        self._follow_numpy(module)
        if before and before != self._numpy[1]:
            self.draws["numpy", ""] = Draw(generator="numpy", source=None, after=self._calls())


def _is_importing() -> bool:
    """What a library draws as it is imported is none of the script's doing."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if file.startswith("<frozen importlib"):
            return True
        if not is_installed(file):
            break
    return False
