"""One run that every test of the report shares, and copies of it to change.

format2_run holds what `loopbench run` measured of the experiments in programs/.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from loopbench.commands.report import rewrite
from loopbench.findings.results import Findings

STORED = Path(__file__).parent / "format2_run"


@pytest.fixture(scope="session")
def findings(tmp_path_factory: pytest.TempPathFactory) -> Findings:
    run = Path(shutil.copytree(STORED, tmp_path_factory.mktemp("report") / "run"))
    shutil.unpack_archive(run / "jobs.zip", run)
    (run / "jobs.zip").unlink()
    return rewrite(run).answer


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
