import shutil
from pathlib import Path

import pytest


@pytest.fixture
def tune(command):
    """Tunes one of the programs beside this file, with the fewest rounds, into the folder `run`."""
    shutil.copytree(Path(__file__).with_name("programs"), command.folder, dirs_exist_ok=True)

    def tuned(*arguments, out="run"):
        return command.json("tune", *arguments, "--budget", 0, "--out", out)

    return tuned
