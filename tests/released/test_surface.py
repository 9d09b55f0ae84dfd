"""What a release offered, every later one offers. Never write a release's list anew.

`removed` has what was taken away on purpose. Each has its upgrade step in CHANGELOG.md.
"""

import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SURFACE = runpy.run_path(str(HERE / "surface.py"))


def released():
    removed = tuple((HERE / "removed").read_text().splitlines())
    lines = {line for file in HERE.glob("*.txt") for line in file.read_text().splitlines()}
    parts = tuple(f"{line}{part}" for line in removed for part in (".", "[]"))
    return {line for line in lines if line not in removed and not line.startswith(parts)}


def test_every_released_flag_and_argument_is_still_there():
    lines = {line for line in released() if " takes " in line or " is a " in line}
    assert len(lines) > 250
    assert sorted(lines - {*SURFACE["flags"](), *SURFACE["signatures"]()}) == []


@pytest.mark.slow
def test_every_released_key_and_name_is_still_there():
    assert len(released()) > 500
    assert sorted(released() - SURFACE["surface"]()) == []
