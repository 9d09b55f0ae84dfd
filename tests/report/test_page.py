"""What the page says, for sound, partial, forbidden and very large runs."""

import dataclasses
import html
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from loopbench.commands.report import read, write_report
from loopbench.commands.run import measure
from loopbench.findings.explained import explained
from loopbench.findings.results import Findings
from loopbench.protocol.files import CALL_END, CALL_START
from loopbench.report.document import Fold, Plot, Table, find
from loopbench.report.documents.run import run_document
from loopbench.report.figures.calls_plot import calls_plot
from loopbench.report.figures.plots import Picture
from loopbench.report.figures.style import styled
from loopbench.report.page.html import page
from loopbench.report.text import printable
from loopbench.variants import conditional

EXPLAINED = Path(__file__).parents[1] / "store" / "format1_explain"


def text_of(run: Path) -> str:
    """What a reader with no script can see, below the navigation."""
    body = (run / "report.html").read_text(encoding="utf-8").partition("<main>")[2]
    return html.unescape(re.sub("<script.*?</script>|<[^>]*>", "", body, flags=re.S))


def unfolded(run: Path, anchor: str) -> str:
    """The markup of a section, up to its first fold."""
    written = (run / "report.html").read_text(encoding="utf-8")
    return html.unescape(re.split("<details|</section>", written.partition(f'id="{anchor}"')[2])[0])


def rewrite_calls(run: Path, job: str, change: Callable[[list[bytes]], bytes]) -> None:
    """Gives each call of a job the text that `change` makes of its records."""

    def call(match: re.Match[bytes]) -> bytes:
        return CALL_START + change(re.findall(rb"\w:\[\d+\]", match[1])) + b"\n" + CALL_END

    log = run / "jobs" / job / "stderr.log"
    log.write_bytes(re.sub(CALL_START + b"(.*?)" + CALL_END, call, log.read_bytes(), flags=re.S))


def test_problems_lead_and_every_finding_is_there(run: Path, findings: Findings) -> None:
    text = text_of(run)
    assert text.index(printable(findings.problems[0])) < 50
    assert "partial" not in text
    for result in findings.experiments:
        for sentence in (*result.sentences, *result.warnings):
            assert printable(sentence).replace("`", "") in text
        assert 1 <= len(result.headlines) <= 3
        for sentence in result.headlines:
            assert printable(sentence).partition("`")[0] in unfolded(run, result.name)
        assert printable(result.gist).partition("`")[0] in unfolded(run, "about-the-findings")
    assert findings.run.manifest.versions["tensorflow"] in text


def test_the_source_and_the_order_plot_come_before_any_table(run: Path, findings: Findings) -> None:
    shown = unfolded(run, "two_lanes")
    assert shown.index("tf.while_loop(") < shown.index("<img") < shown.index('class="finding"')
    assert "<table" not in shown
    (result,) = (result for result in findings.experiments if result.name == "two_lanes")
    found = re.findall(r'data-line="(\d+)"[^>]*>(.*)', shown)
    assert found and [(int(number), text) for number, text in found] == [
        line for excerpt in result.excerpts for line in enumerate(excerpt.lines, excerpt.first_line)
    ]


def test_a_page_leaves_out_what_does_not_apply(copy_with: Callable[[str], Path]) -> None:
    silent = copy_with("nested")
    write_report(silent)
    assert not re.search("torn|forbidden|speed-up is|Noise control", text_of(silent), re.I)
    pipeline = copy_with("pipeline")
    write_report(pipeline)
    assert "parallel_iterations" not in text_of(pipeline)


def test_the_page_shows_the_model_and_the_control(run: Path) -> None:
    text = text_of(run)
    assert "stays in order: i@k follows" in text
    assert "from parallel_iterations=8 on" in text
    assert "x cannot overtake i" in text
    assert "Allowed but unseen orders" in text and "Noise control" in text
    assert "Lost: dropped last batch" in text


def test_odd_text_stays_text(run: Path) -> None:
    text = text_of(run)
    assert '<script>document.title="run"</script>' in text
    assert r"\x1b[2J \x00 \udc80" in text and "{{7*7}}" in text and "{{ 7 * 7 }}" in text
    assert not re.search("[\x00-\x08\x0b-\x1f]", text)


def test_a_partial_run_says_so_first(small_copy: Path) -> None:
    (small_copy / "complete.json").unlink()
    for job in [*small_copy.glob("jobs/*-timing-*"), *small_copy.glob("jobs/*-p8-*")]:
        shutil.rmtree(job)
    write_report(small_copy)
    text = text_of(small_copy)
    assert text.index("This run is partial: 2 of 3") < 50 and "pending" in text
    shutil.rmtree(small_copy / "jobs")
    write_report(small_copy)
    assert "This run is partial: 0 of 3" in text_of(small_copy)


def test_a_forbidden_and_torn_order_is_shown_with_its_reasons(small_copy: Path) -> None:
    def counter_first(records: list[bytes]) -> bytes:
        return b"".join(sorted(records, key=lambda record: record[:1]))

    rewrite_calls(small_copy, "two_lanes-0-p2-0", counter_first)
    write_report(small_copy)
    text = text_of(small_copy)
    forbidden = text.partition("Forbidden orders")[2]
    assert "i i i i i i i i x x x x x x x x" in forbidden
    assert "with parallel_iterations=2, iteration 2 of the loop" in forbidden


def test_a_torn_excerpt_matches_its_records(small_copy: Path) -> None:
    def torn_late(records: list[bytes]) -> bytes:
        return b"\n".join(records[:11]) + records[11] + b"\n\n" + b"\n".join(records[12:])

    rewrite_calls(small_copy, "two_lanes-0-p1-0", torn_late)
    for job in ("two_lanes-0-p2-0", "two_lanes-0-p8-0"):
        rewrite_calls(small_copy, job, b"\n".join)
    folds = find(Fold, run_document(read(small_copy)).parts)
    (torn,) = (fold for fold in folds if fold.title == "Torn lines")
    raw, parsed = torn.parts[1].parts
    assert raw.lines[:2] == ["i:[5]x:[0]", ""] and raw.lines[2].startswith("i:[6]")
    assert parsed.rows[:3] == [("i", "5", "[5]"), ("x", "5", "[0]"), ("i", "6", "[6]")]


def test_an_explanation_comes_first_with_its_plots(tmp_path: Path) -> None:
    run = Path(shutil.copytree(EXPLAINED, tmp_path / "run"))
    answer = explained(read(run))
    with styled():
        (legend,) = calls_plot(answer).figure.legends
    assert "critical path" in [text.get_text() for text in legend.get_texts()]
    assert run / "plots/explain-run-critical-path.png" in write_report(run)
    assert text_of(run).index(answer.explanation.summary) < 300


@pytest.mark.slow
def test_a_huge_run_stays_under_10_mb_and_says_what_is_left_out(findings: Findings) -> None:
    document = run_document(findings)
    (section,) = (section for section in document.sections if section.anchor == "two_lanes")
    png = (findings.run.path / "plots/two_lanes-order.png").read_bytes()
    rows = Table(("text",), [("x" * 5000,)] * 1000, "Many")
    sections, pictures = [], {}
    for number in range(70):
        plots = {
            Plot("order", None, ""): Picture(f"{number}-{n}.png", "A plot.", png) for n in range(5)
        }
        sections.append(dataclasses.replace(section, parts=[*section.parts, *plots, rows]))
        pictures |= plots
    files = {path: path for path in (f"plots/{picture.file}" for picture in pictures.values())}
    written = page(dataclasses.replace(document, sections=sections), pictures, "huge", files)
    assert len(written) < 10_000_000
    assert b'href="plots/69-4.png"' in written and b"of 1000 rows" in written


@pytest.mark.slow
def test_a_new_run_has_the_page_of_the_stored_one(findings: Findings, tmp_path: Path) -> None:
    programs = Path(__file__).parent / "programs"
    new = measure([programs], out=tmp_path / "run")
    by_name = {result.name: result for result in new.experiments}
    for stored in findings.experiments:
        statuses = [setting.status for setting in by_name[stored.name].settings]
        assert statuses == [setting.status for setting in stored.settings]
    assert "Allowed but unseen orders" in (text := text_of(new.run.path))
    assert '<script>document.title="run"</script>' in text and r"\x1b[2J \x00 \udc80" in text
    lines = Path(conditional.__file__).read_text().splitlines()
    found = re.findall(r'data-line="(\d+)"[^>]*>(.*)', unfolded(new.run.path, "two_lanes"))
    assert found and all(lines[int(number) - 1] == text for number, text in found)
