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

# The page allows no script, so it is examined unchanged from a frame around it.
_PROBE = """<!DOCTYPE html><pre id="answer"></pre><script>
function examine(frame) {
  const page = frame.contentDocument, root = page.documentElement;
  page.querySelectorAll("details").forEach(details => details.open = true);
  const all = selector => [...page.querySelectorAll(selector)];
  return {
    title: page.title,
    start: page.body.innerText.slice(0, 200),
    images: all("img").map(image => [image.naturalWidth, image.alt]),
    overflow: root.scrollWidth - root.clientWidth,
    injected: all("#injected, script, iframe, object, form").length,
    sources: all("[src], [href]").map(
      one => (one.getAttribute("src") ?? one.getAttribute("href")).slice(0, 80)),
    anchors: all("[id]").map(one => "#" + one.id),
    policy: page.querySelector("meta[http-equiv]").content,
  };
}
onload = () => answer.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(examine));
</script>
<iframe width="1280" src="PAGE"></iframe><iframe width="360" src="PAGE"></iframe>
"""


@pytest.fixture(scope="module")
def chromium() -> str:
    names = ("chromium", "chromium-browser", "google-chrome")
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    if os.environ.get("LOOPBENCH_REQUIRE_BROWSER") == "1":
        pytest.fail("LOOPBENCH_REQUIRE_BROWSER=1, but Chromium is not on PATH")
    pytest.skip("Chromium is not on PATH; install it to test the page in a browser")


def examined(chromium: str, page: Path, folder: Path) -> list[dict[str, Any]]:
    (folder / "probe.html").write_text(_PROBE.replace("PAGE", page.as_uri()))
    command = [
        *(chromium, "--headless", "--disable-gpu", "--no-first-run"),
        *("--disable-background-networking", "--allow-file-access-from-files"),
        *["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0),
        f"--user-data-dir={folder / 'profile'}",
        *("--dump-dom", (folder / "probe.html").as_uri()),
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    answer = re.search('<pre id="answer">(.+?)</pre>', done.stdout, re.S)
    assert answer, done.stderr
    return json.loads(html.unescape(answer[1]))


def test_the_page_in_a_browser(chromium: str, run: Path, tmp_path: Path) -> None:
    alone = Path(shutil.copy(run / "report.html", tmp_path))
    desk, phone = examined(chromium, alone, tmp_path)
    for seen in (desk, phone):
        assert seen["title"].startswith("loopbench")
        assert seen["start"].split()[:6] == ["What", "this", "run", "found", "Problem:", "=1+1"]
        assert len(seen["images"]) == len(list((run / "plots").iterdir()))
        assert all(width > 500 and alt for width, alt in seen["images"])
        assert seen["overflow"] == 0 and seen["injected"] == 0
        assert all(one.startswith("data:") or one in seen["anchors"] for one in seen["sources"])
        assert seen["policy"].startswith("default-src 'none'")
