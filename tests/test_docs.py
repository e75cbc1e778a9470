"""The manual's examples run, page by page, and its links lead somewhere."""

import os
import re
import subprocess
import sysconfig
from collections import Counter
from pathlib import Path

import pytest

import onepass as op

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.environ["PATH"] + os.pathsep + sysconfig.get_path("scripts"))
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in re.findall(r"^\$ (onepass .*)", code.replace("\\\n", ""), re.MULTILINE):
            done = subprocess.run(line, shell=True, capture_output=True, text=True)
            assert done.returncode == 0, f"{line}\n{done.stderr}"


def without_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """Those that GitHub gives the page's headings. One that comes again gets a number."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", without_blocks(page), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page):
    prose = re.sub(r"`[^`]*`", "", without_blocks(page))
    for link in re.findall(r"\]\((?!https?:)([^)]+)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benches" / "README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_a_link_needs_its_page_and_its_heading(tmp_path):
    page = tmp_path / "a.md"
    good, bad = ["#fit-once", "a.md#fit-once-1"], ["b.md", "#fit", "a.md#comment"]
    links = " ".join(f"[it]({link})" for link in good + bad)
    page.write_text(f"# `fit`, once\n## Fit once\n```python\n# comment\n```\n{links}")
    assert list(broken_links(page)) == bad


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in op.__all__ if f"`{name}`" not in reference] == []
