import shutil
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture
def script(command):
    """Puts one of the scripts in the command's folder, and gives the line that holds a text."""

    def placed(name, text=""):
        lines = Path(shutil.copy(SCRIPTS / name, command.folder)).read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if text in line)

    return placed
