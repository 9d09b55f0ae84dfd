"""Splits batches into samples, and numbers each different value."""

import hashlib

import numpy as np

from loopbench.errors import ProgramError
from loopbench.protocol.pipeline import DrainNote, PipelineReading, Traits


class SampleNumbering:
    """Gives a value the same number in every reading."""

    def __init__(self, traits: Traits) -> None:
        self.notes: list[DrainNote] = []
        self._traits = traits
        self._numbers: dict[bytes, int] = {}
        self._kept: list[int] | None = None  # the tensors that have a row a sample
        self._split = False

    def add(self, reading: PipelineReading, batch: list[np.ndarray]) -> None:
        if self._kept is None:
            self._kept = self._choose(batch)
        parts = [batch[i] if self._split else batch[i][np.newaxis] for i in self._kept]
        if len({part.shape[:1] for part in parts}) > 1 or not parts[0].ndim:
            raise ProgramError(
                f"Batch {len(reading.batches) + 1} has tensors of shapes "
                f"{[part.shape for part in parts]}. Return only tensors with one row a sample."
            )
        reading.columns = reading.columns or [[] for _ in parts]
        reading.batches.append(len(parts[0]))
        for column, part in zip(reading.columns, parts, strict=True):
            rows = part.reshape(len(part), part[:1].size)
            column += [self._numbers.setdefault(_digest(row), len(self._numbers)) for row in rows]

    def _choose(self, batch: list[np.ndarray]) -> list[int]:
        lengths = [len(part) if part.ndim else None for part in batch]
        rows = [length for length in lengths if length is not None]
        if not (self._traits.batched and rows):
            self.notes.append(DrainNote("unbatched"))
            return list(range(len(batch)))
        self._split = True
        stated = self._traits.batch_size
        size = stated if stated in rows else rows[0]
        if stated is not None and size != stated:
            self.notes.append(DrainNote("other_batch_size", (size, stated)))
        kept = [index for index, length in enumerate(lengths) if length == size]
        if len(kept) < len(batch):
            self.notes.append(DrainNote("tensors_left_out", (len(batch) - len(kept), len(batch))))
        return kept


def _digest(row: np.ndarray) -> bytes:
    if row.dtype == object:
        data = b"".join(len(text).to_bytes(8, "little") + text for text in row)
    else:
        data = row.tobytes()
    # Padding depends on the rest of the batch, so it is no part of the sample.
    return hashlib.blake2b(data.rstrip(b"\0"), digest_size=12).digest()
