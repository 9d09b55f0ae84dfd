"""The page in headless Chromium, on a desk and on a phone."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest

PROBE = Path(__file__).with_name("probe.html")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def chromium() -> str:
    names = ("chromium", "chromium-browser", "google-chrome")
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    if os.environ.get("LOOPBENCH_REQUIRE_BROWSER") == "1":
        pytest.fail("LOOPBENCH_REQUIRE_BROWSER=1, but Chromium is not on PATH")
    pytest.skip("Chromium is not on PATH; install it to test the page in a browser")


def browse(chromium: str, folder: Path, *arguments: str) -> str:
    command = [
        *(chromium, "--headless", "--disable-gpu", "--no-first-run"),
        *("--disable-background-networking", "--allow-file-access-from-files"),
        *(["--no-sandbox"] if os.name == "posix" and os.geteuid() == 0 else []),
        f"--user-data-dir={folder / 'profile'}",
        *arguments,
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return done.stdout


@pytest.fixture(scope="module")
def seen(chromium, findings, tmp_path_factory) -> dict[str, Any]:
    """What the probe finds in the page alone, away from its run, in each of its frames."""
    folder = tmp_path_factory.mktemp("browser")
    shutil.copy(findings.run.path / "report.html", folder)
    dom = browse(chromium, folder, "--dump-dom", Path(shutil.copy(PROBE, folder)).as_uri())
    answer = re.search('<pre id="answer">(.+?)</pre>', dom, re.S)
    assert answer, dom
    found = json.loads(html.unescape(answer[1]))
    assert "error" not in found, found["error"]
    return found


@pytest.fixture(params=["desk", "phone"])
def scripted(request, seen) -> dict[str, Any]:
    return seen[request.param]


def named(findings, name):
    return next(result for result in findings.experiments if result.name == name)


@pytest.mark.parametrize("frame", ["desk", "phone", "plain"])
def test_the_page_is_whole_and_needs_nothing_else(seen, frame, run):
    page = seen[frame]
    assert page["title"].startswith("loopbench")
    assert page["start"].split()[:5] == [
        "What",
        "parallel_iterations",
        "changes",
        "Problem:",
        "=1+1",
    ]
    assert len(page["images"]) == len(list((run / "plots").iterdir()))
    assert all(width > 500 and alt for width, alt in page["images"])
    assert page["overflow"] == 0 and page["injected"] == 0
    assert all(
        source.startswith("data:") or source in page["anchors"] for source in page["sources"]
    )
    assert (
        page["policy"].startswith("default-src 'none'") and "script-src 'sha256-" in page["policy"]
    )


def test_the_navigation_reaches_every_experiment(scripted, findings):
    assert {f"#{result.name}" for result in findings.experiments} <= set(scripted["navigation"])


def test_with_no_script_every_plot_shows_and_no_control_does(seen):
    assert seen["plain"]["hidden_images"] == 0 and seen["plain"]["explorers"] == {}
    assert seen["desk"]["hidden_images"] > 0


def test_choosing_a_setting_draws_that_setting(scripted, findings):
    (block,) = named(findings, "two_lanes").blocks
    (drawn,) = scripted["explorers"]["two_lanes"]
    assert [view["pressed"] for view in drawn] == [["1"], ["2"], ["8"]]
    for view, setting in zip(drawn, block.settings, strict=True):
        orders = [
            [f"{e.label}@{e.iteration[0]}" for e in order] for order in setting.printing.counts
        ]
        assert view["calls"][-1] in orders
        assert view["bars"] == sum(setting.timeline.ops["loop"] != "")
        assert view["facts"].startswith(f"{len(orders)} order")
    assert drawn[0]["region"] < drawn[1]["region"] < drawn[2]["region"]


def test_pointing_at_an_event_shows_its_record_and_its_line(scripted):
    dot, key, bar = (scripted["explorers"]["two_lanes"][0][0][by] for by in ("dot", "key", "bar"))
    assert dot["readout"].startswith("Iteration 0 printed i [0]conditional.py:")
    assert '"i:"' in dot["readout"] and '"i:"' in dot["line"]
    assert key["readout"].startswith("Iteration 0 printed x [0]") and '"x:"' in key["line"]
    assert re.match(r"\S+ \(\w+\) took .* on thread \d+, in iteration 0", bar["readout"])


def test_a_long_or_silent_loop_can_be_explored(scripted):
    (long,), (silent,) = scripted["explorers"]["long"], scripted["explorers"]["nested"]
    assert all(view["calls"] and view["bars"] for view in (*long, *silent))
    assert "pipeline" not in scripted["explorers"]


def test_choosing_a_mode_draws_that_mode(scripted):
    function, session = scripted["explorers"]["two_modes"]
    assert "of 1 possible" in function[-1]["facts"] and "of 132 possible" in session[-1]["facts"]


def test_odd_labels_stay_text_when_drawn(scripted, findings):
    drawn = scripted["explorers"][findings.experiments[0].name][0]
    assert any("=SUM(1)<b id=injected>" in text for text in drawn[0]["readouts"])
    assert any("</li><i id=injected>" in text for text in drawn[0]["readouts"])


def test_the_page_prints_its_main_plots_and_not_the_folded_ones(chromium, run, tmp_path):
    browse(
        chromium,
        tmp_path,
        f"--print-to-pdf={tmp_path / 'page.pdf'}",
        (run / "report.html").as_uri(),
    )
    pictures = (tmp_path / "page.pdf").read_bytes().count(b"/Subtype /Image")
    plots = run / "plots"
    assert len(list(plots.glob("*-order.png"))) <= pictures < len(list(plots.iterdir()))
