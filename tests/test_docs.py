"""The manual names only what exists, and leaves out none of the commands and public names."""

import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import loopbench
from loopbench.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
COMMANDS = {name: main.get_command(None, name) for name in main.list_commands(None)}

each_page = pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT))
)


def tokens(page):
    for block in MarkdownIt().enable("table").parse(page.read_text()):
        yield block
        yield from block.children or ()


def code(page, kinds=("code_inline", "fence")):
    return [token.content for token in tokens(page) if token.type in kinds]


def links(page):
    found = (token.attrGet("href") or token.attrGet("src") for token in tokens(page))
    return [link for link in found if link and "://" not in link]


def anchors(page):
    """As GitHub makes them of the headings."""
    blocks = MarkdownIt().parse(page.read_text())
    titles = (blocks[at + 1].content for at, one in enumerate(blocks) if one.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def flags_of(command):
    spellings = (name for one in command.params for name in (*one.opts, *one.secondary_opts))
    return {"--help", *spellings}


@each_page
def test_every_link_and_anchor_has_a_target(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_every_command_line_has_a_real_command_with_its_own_flags(page):
    lines = re.findall(r"^[ $]*loopbench ([a-z][^|\n]*)", "\n".join(code(page)), re.MULTILINE)
    for line in lines:
        name, *words = shlex.split(line.partition(" -- ")[0], comments=True)
        assert name in COMMANDS, line
        flags = {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}
        assert flags <= flags_of(COMMANDS[name]), line
        for example in (word for word in words if word.startswith("docs/")):
            assert (ROOT / example.partition(":")[0]).exists(), line


@each_page
def test_every_flag_in_the_prose_exists(page):
    known = set().union(*map(flags_of, COMMANDS.values()))
    assert set(re.findall(r"^--[a-z-]+", "\n".join(code(page, ["code_inline"])), re.M)) <= known


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / link for link in links(PAGES[0])}


def test_every_command_is_documented():
    shown = "\n".join(text for page in PAGES for text in code(page))
    assert set(COMMANDS) <= set(re.findall(r"loopbench (\w+)", shown))


def test_every_public_name_is_documented():
    assert set(loopbench.__all__) <= set(code(ROOT / "docs/reference/python.md"))


def test_every_benchmark_has_a_section():
    names = re.findall(r'^    "(\w+)": \(', (ROOT / "benchmarks/run_all.py").read_text(), re.M)
    assert names
    assert set(names) <= anchors(ROOT / "docs/benchmarks.md")


def test_the_code_map_names_real_files_and_every_folder():
    package = ROOT / "loopbench"
    paths = [text for text in code(ROOT / "docs/code-map.md") if text.endswith((".py", "/"))]
    for path in paths:
        assert (ROOT / path).exists() or any(package.rglob(path.rstrip("/"))), path
    assert {f"{file.parent.name}/" for file in package.glob("*/__init__.py")} <= set(paths)


def test_the_source_names_only_pages_that_exist():
    for file in ROOT.glob("loopbench/**/*.py"):
        for path in re.findall(r"docs/[\w/-]+\.md", file.read_text()):
            assert (ROOT / path).exists(), file
