"""One real run that every test of the report shares, and copies of it to change."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from loopbench.commands.run import measure
from loopbench.findings.results import Findings

PROGRAMS = Path(__file__).parent / "programs"
_FILES = ("odd_text", "two_lanes", "two_modes", "long", "scoped", "pipeline")
_FUNCTIONS = ("nested", "printing_outside", "unrolled")


@pytest.fixture(scope="session")
def findings(tmp_path_factory: pytest.TempPathFactory) -> Findings:
    folder = tmp_path_factory.mktemp("report")
    targets = [str(PROGRAMS / f"{name}.toml") for name in _FILES]
    shutil.copy(PROGRAMS / "shapes.py", folder)
    for name in _FUNCTIONS:
        keys = f'program = "shapes.py:{name}"\nparallel_iterations = [1, 4]\ncalls = 3\nbudget = 0'
        (folder / f"{name}.toml").write_text(keys)
        targets.append(str(folder / f"{name}.toml"))
    return measure(targets, out=folder / "run")


@pytest.fixture
def run(findings: Findings) -> Path:
    return findings.run.path


@pytest.fixture
def copy_with(run: Path, tmp_path: Path) -> Callable[[str], Path]:
    """Makes a copy that holds one experiment alone, so that its report is quick to write again."""

    def copied(name: str) -> Path:
        copy = Path(shutil.copytree(run, tmp_path / name))
        manifest = json.loads((copy / "manifest.json").read_text())
        manifest["experiments"] = [e for e in manifest["experiments"] if e["name"] == name]
        (copy / "manifest.json").write_text(json.dumps(manifest))
        return copy

    return copied


@pytest.fixture
def small_copy(copy_with: Callable[[str], Path]) -> Path:
    return copy_with("two_lanes")
