"""The explorer in Chromium, worked with a pointer and with the keyboard."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import Locator, Page, expect

from loopbench.commands.report import read
from loopbench.findings.results import ExperimentResult, Findings
from loopbench.report import choosing
from loopbench.report.documents.run import run_document
from loopbench.report.page.html import page

SUITE = Path(__file__).parents[2] / "results" / "reference"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def suite() -> Findings:
    return read(SUITE)


@pytest.fixture(scope="module")
def suite_page(suite, tmp_path_factory) -> Path:
    file = tmp_path_factory.mktemp("explorer") / "report.html"
    file.write_bytes(page(run_document(suite), {}, "suite"))
    return file


@pytest.fixture(params=[(1280, "light"), (400, "dark")], ids=["desk", "dark phone"])
def tab(request, browse, suite_page) -> Page:
    width, scheme = request.param
    permissions = ["clipboard-read", "clipboard-write"]
    return browse(suite_page, width, color_scheme=scheme, permissions=permissions)


@pytest.fixture
def odd_tab(browse, run, tmp_path) -> Page:
    return browse(Path(shutil.copy(run / "report.html", tmp_path)))


def named(findings: Findings, name: str) -> ExperimentResult:
    return next(result for result in findings.experiments if result.name == name)


def section(tab: Page, name: str) -> Locator:
    return tab.locator(f'section[id="{name}"]')


def test_the_arrow_keys_step_through_every_order_seen_with_its_text(tab, suite):
    block, setting = choosing.opening_case(named(suite, "counter_tensor"))
    shown, printing = section(tab, "counter_tensor"), setting.printing
    pressed = shown.locator(".settings [aria-pressed=true]")
    expect(pressed).to_have_text(str(setting.parallel_iterations))
    expect(shown.locator("select")).to_have_value(block.label)
    shown.get_by_role("button", name="Seen", exact=True).click()
    raws = (output.raw for output in printing.calls.outputs)
    order_of = dict(zip(raws, printing.order_of, strict=True))
    for order, calls in printing.counts.most_common():
        title, text, numbers = shown.evaluate(
            """shown => [".order-title", ".printed", ".order .track"]
                .map(part => shown.querySelector(part).textContent)"""
        )
        assert f" in {calls} of " in title and order_of[text] == order
        assert numbers == "".join(str(event.iteration[0]) for event in order)
        tab.keyboard.press("ArrowRight")
    expect(shown.locator(".order-title")).to_contain_text("no call gave it")
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_keys_need_no_click_and_move_only_the_explorer_in_view(tab):
    shown, other = section(tab, "counter_tensor"), section(tab, "conditional")
    before = [each.locator(".order-title").inner_text() for each in (shown, other)]
    shown.locator(".order").evaluate("drawn => drawn.scrollIntoView({block: 'center'})")
    tab.keyboard.press("ArrowLeft")
    expect(shown.locator(".order-title")).not_to_have_text(before[0])
    expect(other.locator(".order-title")).to_have_text(before[1])
    shown.get_by_role("button", name="Next order").click()
    expect(shown.locator(".order-title")).to_have_text(before[0])


@pytest.mark.parametrize("way", ["text", "drawing", "keys"])
def test_a_print_is_marked_in_the_text_the_drawing_and_the_source(tab, way):
    shown = section(tab, "counter_tensor")
    spans, dots = shown.locator(".printed span"), shown.locator(".order .mark")
    if way == "keys":
        shown.locator(".printed").focus()
        for _ in range(7 - shown.locator(".printed .pointed").count()):
            tab.keyboard.press("ArrowDown")
    else:
        (spans if way == "text" else dots).nth(6).hover()
    for marked in (spans.nth(6), dots.nth(6)):
        expect(marked).to_have_class(re.compile("pointed"))
    text = spans.nth(6).inner_text()
    expect(shown.locator(".listing .pointed")).to_contain_text(f'"{text[:2]}"')
    expect(shown.locator(".of-prints")).to_contain_text(f"printed {text}")
    expect(shown.locator(".pointed")).to_have_count(3)


def test_an_unseen_order_has_a_command_to_copy_and_keeps_the_focus(tab):
    shown = section(tab, "counter_tensor")
    shown.get_by_role("button", name="Not seen").click()
    expect(shown.locator(".printed")).to_be_hidden()
    shown.locator(".live .copy").click()
    expect(shown.locator(".live .copy")).to_have_attribute("data-said", "Copied")
    copied = tab.evaluate("navigator.clipboard.readText()")
    assert copied == shown.locator(".command").text_content()
    assert copied.startswith("loopbench replay loopbench.variants.counter_tensor:counter_tensor -p")
    tab.keyboard.press("ArrowLeft")
    expect(shown.locator(".printed")).to_be_visible()
    expect(shown.locator(".order")).to_be_focused()


def test_choosing_a_setting_draws_that_setting(odd_tab, findings):
    (block,), shown = named(findings, "two_lanes").blocks, section(odd_tab, "two_lanes")
    allowed = []
    for setting in block.settings:
        shown.get_by_role("button", name=str(setting.parallel_iterations), exact=True).click()
        expect(shown.locator(".facts")).to_contain_text(f"{len(setting.printing.counts)} order")
        bars = shown.locator(".timeline .mark")
        expect(bars).to_have_count(sum(setting.timeline.ops["loop"] != ""))
        allowed.append(shown.locator(".lattice .rule").count())
    assert allowed == sorted(set(allowed))
    shown.locator(".timeline").focus()
    odd_tab.keyboard.press("ArrowRight")
    expect(shown.locator(".of-charts")).to_contain_text(re.compile(r"took .* on thread \d+"))


def test_a_traced_call_without_the_overlap_that_was_seen_is_shown_only_on_request(browse, tmp_path):
    findings = read(SUITE)
    _, setting = choosing.opening_case(named(findings, "counter_tensor"))
    assert setting.in_flight > 1
    setting.timeline.in_flight = 1
    (tmp_path / "page.html").write_bytes(page(run_document(findings), {}, "suite"))
    shown = section(browse(tmp_path / "page.html"), "counter_tensor")
    expect(shown.locator(".timeline-title")).to_contain_text("no overlap, where untraced calls")
    expect(shown.locator(".timeline")).to_be_hidden()
    shown.get_by_role("button", name="Show this call").click()
    expect(shown.locator(".timeline")).to_be_focused()


def test_a_key_names_each_op_once_and_by_no_path(tab):
    for key in tab.locator(".timeline .swatches").all():
        names = key.locator("span").all_text_contents()
        assert len(set(names)) == len(names)
        assert not [name for name in names if re.search(r"/|…|_\d+$", name)]


def test_choosing_a_mode_draws_that_mode(odd_tab):
    shown = section(odd_tab, "two_modes")
    for place, possible in enumerate(("of 1 possible", "of 132 possible")):
        shown.locator("select").select_option(index=place)
        expect(shown.locator(".facts")).to_contain_text(possible)


def test_a_long_or_silent_loop_can_be_explored(odd_tab):
    long = section(odd_tab, "long")
    expect(long.locator(".order .mark")).to_have_count(long.locator(".printed span").count())
    long.locator(".printed span").last.hover()
    expect(long.locator(".order .mark").last).to_be_in_viewport()
    expect(long.locator(".listing .pointed")).to_have_count(1)
    expect(section(odd_tab, "nested").locator(".ops .mark").first).to_be_visible()
    expect(odd_tab.locator("#pipeline .live")).to_have_count(0)


def test_odd_labels_stay_text(odd_tab, findings):
    shown = section(odd_tab, findings.experiments[0].name)
    shown.locator(".printed span", has_text="=SUM(1)<b id=injected>").first.hover()
    expect(shown.locator(".of-prints")).to_contain_text("</li><i id=injected>")
    expect(odd_tab.locator("#injected")).to_have_count(0)
