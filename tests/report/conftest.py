"""One run that every test of the report shares, copies of it to change, and a browser.

format2_run holds what `loopbench run` measured of the experiments in programs/.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, sync_playwright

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


@pytest.fixture(scope="session")
def copy_into(findings: Findings) -> Callable[[Path, str], Path]:
    """Makes a copy that holds one experiment alone, so that its report is quick to write again."""

    def copied(folder: Path, name: str) -> Path:
        copy = Path(shutil.copytree(findings.run.path, folder / name))
        manifest = json.loads((copy / "manifest.json").read_text())
        manifest["experiments"] = [e for e in manifest["experiments"] if e["name"] == name]
        (copy / "manifest.json").write_text(json.dumps(manifest))
        return copy

    return copied


@pytest.fixture
def copy_with(copy_into: Callable[[Path, str], Path], tmp_path: Path) -> Callable[[str], Path]:
    return lambda name: copy_into(tmp_path, name)


@pytest.fixture
def small_copy(copy_with: Callable[[str], Path]) -> Path:
    return copy_with("two_lanes")


# Not for the whole session: Playwright keeps an event loop running, and other tests start theirs.
@pytest.fixture(scope="module")
def chromium() -> Iterator[Browser]:
    """The machine's own Chromium. Playwright only drives it, and downloads nothing."""
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        if os.environ.get("LOOPBENCH_REQUIRE_BROWSER") == "1":
            pytest.fail("LOOPBENCH_REQUIRE_BROWSER=1, but Chromium is not on PATH")
        pytest.skip("Chromium is not on PATH; install it to test the page in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def browse(chromium: Browser) -> Iterator[Callable[..., Page]]:
    """Opens a file in a new tab. The options are those of Playwright's `new_context`.

    The test fails if a page writes to the console, raises, or asks for anything but itself.
    """
    tabs: list[Page] = []
    complaints: list[str] = []

    def opened(file: Path, width: int = 1280, height: int = 720, **options: object) -> Page:
        viewport = {"width": width, "height": height}
        tab = chromium.new_context(viewport=viewport, offline=True, **options).new_page()
        tabs.append(tab)
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("pageerror", lambda error: complaints.append(error.stack or error.message))
        tab.on("request", lambda sent: sent.is_navigation_request() or complaints.append(sent.url))
        tab.goto(file.as_uri())
        if options.get("java_script_enabled", True):  # an explorer unpacks after the page loads
            tab.locator("[data-packed]:not(.running)").first.wait_for(state="detached")
        return tab

    yield opened
    for tab in tabs:
        tab.context.close()
    assert not complaints
