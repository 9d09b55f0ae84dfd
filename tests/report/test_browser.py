"""Each kind of page in headless Chromium, on a desk and on a phone.

accounted_run holds what `loopbench explain` measured of docs/examples/cooling.py.
"""

import io
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from loopbench.commands.compare import compare
from loopbench.commands.report import read, write_report
from loopbench.findings.explained import explained
from loopbench.report import choosing
from loopbench.report.document import Diff, Document
from loopbench.report.figures.style import FAULT
from loopbench.report.page.html import page
from loopbench.source.files import SourceFile, TextEdit

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
STORE = HERE.parent / "store"
INSPECTING = (HERE / "inspecting.js").read_text("utf-8")
DESK, PHONE = 1280, 400
SCRIPT = """
    import tensorflow as tf

    @tf.function
    def scale(x, n):  # `n` <b id=injected>
        return x * (1 + n)

    x = tf.linspace(-1.0, 1.0, 200)
    for n in map(float, range(12)):
        x = scale({step})
"""


def redrawn(stored: Path) -> Callable[..., Path]:
    return lambda folder, _: write_report(shutil.copytree(stored, folder / "run"))[0]


def only_the_pipeline(folder: Path, request: pytest.FixtureRequest) -> Path:
    return write_report(request.getfixturevalue("copy_into")(folder, "pipeline"))[0]


def compared_settings(folder: Path, request: pytest.FixtureRequest) -> Path:
    before = request.getfixturevalue("findings").run.path
    after = request.getfixturevalue("copy_into")(folder, "two_lanes")
    compare(before, after, out=folder / "change")
    return folder / "change" / "report.html"


def compared_recordings(folder: Path, request: pytest.FixtureRequest) -> Path:
    command = request.getfixturevalue("module_command")
    for name, step in {"before": "tf.tanh(x), tf.constant(n)", "after": "tf.sigmoid(x), n"}.items():
        command.write(f"{name}.py", SCRIPT.format(step=step))
        command("record", f"{name}.py", "--out", name)
    compare(command.folder / "before", command.folder / "after", out=folder)
    return folder / "report.html"


# Each is given an empty folder and pytest's `request`, and gives the path of a page.
PAGES: dict[str, Callable[[Path, pytest.FixtureRequest], Path]] = {
    "run": lambda _, request: request.getfixturevalue("findings").run.path / "report.html",
    "pipeline": only_the_pipeline,
    "explained_loop": redrawn(STORE / "format2_explain"),
    "explained_race": redrawn(STORE / "format2_explain_race"),
    "explained_account": redrawn(HERE / "accounted_run"),
    "tune": redrawn(STORE / "format2_tune"),
    "compared_settings": compared_settings,
    "compared_recordings": compared_recordings,
}


@pytest.fixture(scope="module", params=PAGES)
def file(request, tmp_path_factory) -> Path:
    return PAGES[request.param](tmp_path_factory.mktemp(request.param), request)


@pytest.fixture(params=[DESK, PHONE], ids=["desk", "phone"])
def width(request) -> int:
    return request.param


def unfold(tab):
    tab.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    return tab


def inspected(tab, question: str):
    return tab.evaluate(f"{INSPECTING}.{question}()")


def test_every_link_has_a_target(browse, file):
    tab = browse(file)
    ids = tab.locator("[id]").evaluate_all("all => all.map(element => element.id)")
    assert len(set(ids)) == len(ids)
    links = tab.locator("a").evaluate_all("all => all.map(link => link.getAttribute('href'))")
    for link in map(urlsplit, links):
        if link.path:
            assert link.scheme == "data" or (file.parent / unquote(link.path)).exists(), link
        else:
            assert unquote(link.fragment) in ids, link


def test_the_top_bar_leads_to_each_section(browse, file, width):
    tab = browse(file, width)
    for link in reversed(tab.locator("nav a").all()):
        link.click()
        heading = tab.locator(":target > :first-child").bounding_box()
        bar = tab.locator("nav").bounding_box()
        assert bar["y"] + bar["height"] <= heading["y"] < tab.viewport_size["height"]


def test_the_focused_control_is_visible(browse, file, width):
    tab = unfold(browse(file, width))
    look = f"""() => {{
        const control = document.activeElement;
        if (control === document.body) return null;
        return [({INSPECTING}).hiddenFocus(), control.outerHTML.slice(0, 100)];
    }}"""
    for key in ("Tab", "Shift+Tab"):
        stops = []
        while tab.keyboard.press(key) or (stop := tab.evaluate(look)):
            stops.append(stop)
            assert len(stops) < 2000, "the focus is trapped"
        assert stops and not [stop for stop in stops if stop[0]], key


def test_the_page_fits_the_window_and_shows_each_plot_whole(browse, file, width):
    tab = unfold(browse(file, width))
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert not inspected(tab, "clippedPlots")
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")


def test_no_backtick_is_left_and_no_text_became_markup(browse, file):
    tab = browse(file)
    assert not inspected(tab, "literalBackticks")
    assert not tab.locator("#injected, main script:not([type]), iframe, object, form").count()
    assert tab.title().startswith("loopbench")
    policy = tab.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none'") and "script-src 'sha256-" in policy


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_page_follows_the_theme_and_can_be_read(browse, file, theme):
    tab = unfold(browse(file, color_scheme=theme))
    assert not inspected(tab, "faintText")
    for shown in (tab, *tab.locator("img:visible").all()[:1]):
        brightness = imread(io.BytesIO(shown.screenshot()))[..., :3].mean()
        assert brightness < 0.3 if theme == "dark" else brightness > 0.7


def test_with_no_script_every_plot_shows_and_no_dead_button_does(browse, file):
    tab = unfold(browse(file, java_script_enabled=False))
    assert tab.locator("img:visible").count() == tab.locator("img").count()
    assert not tab.locator("button:visible").count()


def test_an_explanation_has_one_timeline_and_one_colour_for_blame(browse, tmp_path):
    tab = browse(PAGES["explained_loop"](tmp_path, None))
    (block,) = (findings := read(tmp_path / "run")).experiments[0].blocks
    answer = explained(findings).explanation
    nearest = choosing.nearest_drawable(block, answer.recommended.parallel_iterations)
    pressed = tab.locator(".settings [aria-pressed=true]")
    assert pressed.inner_text() == str(nearest.parallel_iterations)
    assert not tab.locator(".timeline:visible").count()
    edge = tab.locator(".marked").first.evaluate("line => getComputedStyle(line).boxShadow")
    fault = tuple(round(255 * channel) for channel in to_rgb(FAULT))
    assert (f"rgb{fault}" in edge) == bool(answer.blamed)


def test_the_page_stays_where_it_is_when_the_top_bar_takes_the_focus(browse, run):
    tab = browse(run / "report.html", PHONE)
    tab.evaluate("scrollTo(0, 3000)")
    tab.locator("nav a").first.press("Tab")
    assert tab.evaluate("scrollY") == 3000


def test_a_phone_can_enlarge_a_plot(browse, run):
    tab = browse(run / "report.html", PHONE)
    figure = tab.locator("figure:visible").first
    figure.get_by_label("Enlarge").check()
    assert figure.locator("img").evaluate("image => image.width === image.naturalWidth")
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE


def test_the_page_prints_its_main_plots_and_not_the_folded_ones(browse, run):
    pictures = browse(run / "report.html", color_scheme="dark").pdf().count(b"/Subtype /Image")
    plots = run / "plots"
    assert len(list(plots.glob("*-order.png"))) <= pictures < len(list(plots.iterdir()))


SOURCES = {
    "tabs": "if True:\n\ty = '\t'  \n\tx = OLD\n\n",
    "crlf": "y = 1\r\nx = OLD\r\nz = 2\r\n",
    "mixed_ends": "y = 1\r\nx = OLD\nz = 2\r\n",
    "bom": "\ufeffx = OLD\r\ny = 1\r\n",
    "no_final_newline": "y = 1\nx = OLD",
    "long_line": f"x = OLD, '{'long ' * 3000}'\n",
    "many_lines": "x = OLD\n" * 700,
    "non_ascii": "größe = '日本語 😀 \xa0 \x85 \u2028 \u202e \x1b \x0c'\nx = OLD\n",
    "markup": "y = '</pre><b id=injected>&amp; &#13; \"`a`\" {{7*7}}'\nx = OLD\n",
    "like_a_header": "x = (1\n-- OLD\n)\n",
}


def diff_page(folder: Path, source: str) -> tuple[Path, Path, str]:
    """The page, the user's file, and the diff that puts NEW for OLD in it."""
    program = folder / "my code" / "größe.py"
    program.parent.mkdir()
    program.write_bytes(source.encode())
    read = SourceFile.read(str(program))
    edits = [TextEdit(*old.span(), "NEW") for old in re.finditer("OLD", read.text)]
    diff = read.diff(edits, "my code/größe.py")
    (folder / "page.html").write_bytes(page(Document([Diff(diff)]), {}, "a diff"))
    return folder / "page.html", program, diff


def copied(tab) -> str:
    """Presses the button with no leave to use the clipboard, as for a reader, and then reads it."""
    tab.locator("button.copy").press("Enter")
    tab.locator("button.copy[data-said=Copied]").wait_for()
    tab.context.grant_permissions(["clipboard-read"])
    return tab.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize("name", SOURCES)
def test_a_copied_or_saved_diff_applies(browse, tmp_path, name):
    source = SOURCES[name]
    file, program, diff = diff_page(tmp_path, source)
    tab = browse(file, PHONE)
    with tab.expect_download() as saving:
        tab.get_by_role("link", name="Save as").click()
    assert saving.value.path().read_bytes() == diff.encode()
    assert (text := copied(tab)) == diff
    (tmp_path / saving.value.suggested_filename).write_bytes(text.encode())
    commands = tab.locator(".diff .note code").all_inner_texts()
    assert [command.split()[0] for command in commands] == ["patch", "git"]
    for command in commands:
        program.write_bytes(source.encode())
        subprocess.run(command, shell=True, cwd=tmp_path, check=True, timeout=60)
        assert program.read_bytes() == source.replace("OLD", "NEW").encode()
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE


def test_a_diff_has_colours(browse, tmp_path):
    tab = browse(diff_page(tmp_path, SOURCES["like_a_header"])[0])
    lines = tab.locator(".diff pre span")
    colours = lines.evaluate_all("all => all.map(line => getComputedStyle(line).backgroundColor)")
    *plain, removed, added, kept = colours
    assert lines.nth(len(plain)).inner_text().startswith("--- OLD")
    assert set(plain) == {kept} and len({removed, added, kept}) == 3


def test_a_button_that_is_added_later_copies_even_without_the_clipboard_api(browse, tmp_path):
    (tmp_path / "page.html").write_bytes(page(Document([]), {}, "empty"))
    tab = browse(tmp_path / "page.html")
    tab.evaluate("""() => {
        navigator.clipboard.writeText = undefined;
        const button = Object.assign(document.createElement("button"), {className: "copy"});
        button.dataset.copy = "a\\r\\nb";
        document.body.append(button);
    }""")
    assert copied(tab) == "a\r\nb"
