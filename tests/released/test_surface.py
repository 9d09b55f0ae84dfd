"""What a release offered, every later one offers. Never write a release's list anew."""

import runpy
from pathlib import Path

HERE = Path(__file__).parent


def test_every_released_flag_key_and_name_is_still_there():
    released = {line for file in HERE.glob("*.txt") for line in file.read_text().splitlines()}
    assert len(released) > 500
    assert sorted(released - runpy.run_path(str(HERE / "surface.py"))["surface"]()) == []
