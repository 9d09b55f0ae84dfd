"""The package that a file belongs to."""

from pathlib import Path
from typing import NamedTuple


class Package(NamedTuple):
    name: str  # dotted
    home: Path  # the folder that it is imported from


def package_of(file: Path) -> Package | None:
    folder, parts = file.parent, list[str]()
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        parts.insert(0, folder.name)
        folder = folder.parent
    return Package(".".join(parts), folder) if parts else None
