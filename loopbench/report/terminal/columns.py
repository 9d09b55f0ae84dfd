"""Plain-text tables."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from loopbench.report.text import printable


def aligned(
    header: Sequence[str], rows: Sequence[Sequence[object]], indent: str = "  "
) -> Iterator[str]:
    """None shows as a dash, and a column of nothing else is left out."""
    kept = [n for n in range(len(header)) if any(row[n] not in (None, "") for row in rows)]
    cells = [
        ["-" if row[n] is None else printable(str(row[n])).replace("\n", "\\n") for n in kept]
        for row in (header, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells if rows else ():
        padded = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        yield (indent + "  ".join(padded)).rstrip()
