"""One document gives the terminal's lines, a run's page and a notebook's output."""

import html
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import loopbench
from loopbench.commands.report import read, rewrite
from loopbench.findings.explained import explained
from loopbench.report.document import (
    BlankLine,
    Diff,
    Document,
    Fold,
    Heading,
    Plot,
    Preformatted,
    Rank,
    Section,
    SourceLine,
    Table,
    Text,
    Verbatim,
    find,
)
from loopbench.report.documents.run import run_document
from loopbench.report.documents.tune import tuning_document
from loopbench.report.figures.plots import Picture
from loopbench.report.page.html import notebook_output
from loopbench.report.terminal import terminal_lines, terminal_text

STORE = Path(__file__).parents[1] / "store"
REFERENCE = Path(__file__).parents[2] / "results" / "reference"
RANKED = Document(
    [
        BlankLine(),
        Text("The answer."),
        BlankLine(),
        BlankLine(),
        Fold([Text("A detail.")], "More", rank=Rank.DETAIL),
        Fold([Plot("order", None, "never-drawn")], "Plots"),
        Text("A primer.", rank=Rank.BACKGROUND),
    ],
    [Section([Text("In full.")], "first", "first", gist="In short.")],
    [Text("A doubt.", "warning", "Warning:")],
)


def words(markup):
    text = re.sub(
        "<(script|style).*?</(script|style)>|<[^>]*>", "", markup.replace("<p", " <p"), flags=re.S
    )
    return " ".join(html.unescape(text).split())


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    names = ("format2_explain", "format2_tune")
    return {name: rewrite(shutil.copytree(STORE / name, folder / name)) for name in names}


def test_the_terminal_shows_the_top_ranks_and_verbose_the_details():
    assert terminal_lines(RANKED) == ["The answer.", "", "first: In short.", "Warning: A doubt."]
    assert terminal_lines(RANKED, verbose=True) == [
        *("The answer.", "", "More:", "  A detail."),
        *("first", "  In full.", "Warning: A doubt."),
    ]


def test_html_shows_every_rank_and_no_empty_fold():
    assert words(notebook_output(RANKED, {})) == (
        "The answer. More A detail. A primer. Warning: A doubt. first In full."
    )


def test_a_users_text_stays_text_in_every_part():
    odd = "<b id=injected>\x1b[2J"
    parts = [
        Text(odd, lead=odd),
        Preformatted([odd], odd),
        SourceLine(odd, odd, odd),
        Table([odd], [[odd]], odd, odd),
    ]
    document = Document([Fold(parts, odd)], [Section(parts, odd, "odd")], title=odd)
    markup = notebook_output(document, {})
    assert "<b id" not in markup and "\x1b" not in markup + terminal_text(document)
    assert words(markup).count(r"<b id=injected>\x1b[2J") == 25


def test_a_code_span_is_set_as_code_in_all_prose():
    said, plot = "Use `a<b`.", Plot("order", None, "")
    parts = [
        Text(said, lead=said),
        Text(said, "warning", said),
        Preformatted(["x"], said),
        Diff("+x", said),
        SourceLine("x", "x", said),
        Table([said], [Heading(said), [f"{said}\n{said}"]], said, said),
        plot,
    ]
    document = Document([Fold(parts, said)], [Section([], said, "x")], title=said)
    markup = notebook_output(document, {plot: Picture("x.png", said, b"")})
    assert "`" not in markup.partition("</style>")[2]
    assert markup.count("Use <code>a&lt;b</code>.") == 17


def test_a_users_backticks_stay():
    own = Verbatim("`a`")
    parts = [Preformatted([own]), Diff(own), SourceLine("x", own), Table(["x"], [[own]])]
    document = Document([Text("It printed it`s and ` and ``. Run `b`.")], [Section(parts, own)])
    shown = words(notebook_output(document, {}))
    assert shown.startswith("It printed it`s and ` and ``. Run b.") and shown.count(own) == 5


@pytest.mark.parametrize("name", ["format2_explain", "format2_tune"])
def test_the_page_has_all_that_the_terminal_says(reports, name):
    _, document, (page, *_) = reports[name]
    shown = words(page.read_text("utf-8")).replace("`", "")
    texts = [part.text.replace("`", "") for part in find(Text, document.parts)]
    assert len(texts) > 5 and all(" ".join(text.split()) in shown for text in texts)
    assert str(page.parent) not in shown


def test_an_explained_setting_has_one_time_and_it_fits_the_speed_up(reports):
    findings = reports["format2_explain"].answer
    answer = explained(findings).explanation
    times = {(s.parallel_iterations, s.threads): s.seconds for s in answer.settings}
    best, written = answer.recommended, answer.as_written
    assert times[best.parallel_iterations, best.threads] == pytest.approx(best.seconds)
    assert times[written.parallel_iterations, written.threads] == pytest.approx(written.seconds)
    assert written.seconds / best.seconds == pytest.approx(best.over_written)
    for setting in findings.settings:
        seconds = times[setting.parallel_iterations, setting.threads]
        assert setting.time.value == pytest.approx(seconds)
        assert setting.speedup.value == pytest.approx(times[1, setting.threads] / seconds)
        assert setting.speedup == answer.estimates[str(setting.parallel_iterations)]


def test_a_tuned_options_time_fits_its_speed_up(reports):
    answer = reports["format2_tune"].answer
    times = [option.seconds * option.speedup for option in answer.options if option.seconds]
    assert times == pytest.approx([answer.as_written.seconds] * 7)


def test_the_advised_option_has_one_speed_up_even_with_no_interval(reports):
    answer = reports["format2_tune"].answer
    best = replace(answer.best, low=None, high=None)
    table, *_ = find(Table, tuning_document(replace(answer, best=best, options=(best,))).parts)
    assert table.rows[1][2].removeprefix("about ") in answer.summary


def test_a_notebook_gets_html_that_keeps_to_itself(reports):
    answer = reports["format2_tune"].answer
    markup = answer._repr_html_()
    assert "<table>" in markup and "data:image/png" in markup and answer.summary in words(markup)
    assert not re.search(r"<script|<html|<body|<button| id=|href=\"(?!data:)", markup)
    (style,) = re.findall("<style>(.*)</style>", markup, re.S)
    rules = re.sub(r"/\*.*?\*/", "", style, flags=re.S)
    while "{" in rules.partition("{")[2]:
        rules = re.sub(r"(?<=[{};])[^{};]*\{[^{}]*\}", "", rules)
    assert re.fullmatch(r"\s*\.loopbench-answer \{[^{}]*\}\s*", rules)
    plain = answer._repr_mimebundle_()["text/plain"]
    assert plain == terminal_text(reports["format2_tune"].document)


def test_a_notebook_shows_a_comparison(stored_run):
    assert '<th scope="col">speed-up</th>' in loopbench.compare(stored_run)._repr_html_()


def test_the_suites_summary_fits_a_screen_and_verbose_has_the_rest():
    findings = read(REFERENCE)
    document = run_document(findings)
    lines = terminal_text(document).partition("Warning:")[0].splitlines()
    assert lines[0].startswith("Does the setting change") and len(lines) <= 24
    whole = terminal_text(document, verbose=True)
    assert all(text in whole for result in findings.experiments for text in result.sentences)


def test_the_terminal_never_imports_matplotlib(stored_run):
    script = (
        "import sys, loopbench; print(loopbench.load(sys.argv[1])._repr_mimebundle_());"
        "sys.exit('matplotlib' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, stored_run], capture_output=True)
    assert done.returncode == 0 and b"Does the setting change" in done.stdout
