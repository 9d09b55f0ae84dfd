import shutil
from pathlib import Path

import pytest


@pytest.fixture
def programs(command):
    shutil.copytree(Path(__file__).with_name("programs"), command.folder, dirs_exist_ok=True)


@pytest.fixture
def tune(command, programs):
    """Tunes one of the programs beside this file, with the fewest rounds, into the folder `run`."""

    def tuned(*arguments, out="run"):
        return command.json("tune", *arguments, "--budget", 0, "--out", out)

    return tuned


@pytest.fixture
def answer_of(command, programs):
    """The same, with no report drawn."""
    return lambda target, **options: command.tune(target, budget=0, **options).to_json()
