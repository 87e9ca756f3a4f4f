"""The manual's examples run and print what they show, and its links lead somewhere.

The `python` blocks of a page are one program. A `pycon` block is a doctest at its place in that program. It
sees the names defined so far and its own are dropped, so the `python` blocks also run without it.
"""

import doctest
import html
import re
import subprocess
import sys
from pathlib import Path

import pytest

from graphc.config import SETTINGS

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def run_blocks(page):
    """Runs a page in this process. Returns how many of its outputs differ from the real ones."""
    text, names = read(page), {"__name__": "__main__"}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        lines_before = text.count("\n", 0, block.start(2))
        if language == "python":
            exec(compile("\n" * lines_before + code, page, "exec"), names)
        else:
            runner.run(doctest.DocTestParser().get_doctest(code, names, page.name, str(page), lines_before))
    return runner.failures


def run_apart(page, folder):
    """A page may change settings, register rules or write files, so it gets its own process and folder."""
    return subprocess.run([sys.executable, "-P", __file__, page], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(read(page))], ids=lambda p: p.name)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path):
    done = run_apart(page, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    # A page that draws NAME.dot may show that drawing as NAME.svg.
    for drawing in tmp_path.glob("*.dot"):
        if (picture := page.with_name(f"{drawing.stem}.svg")).exists():
            labels = re.findall(r'label=(?:"(.*?)"|(\d+))', read(drawing))
            shown = re.findall(r">([^<]+)</text>", read(picture))
            assert sorted(map(html.unescape, shown)) == sorted(map("".join, labels))


def test_a_wrong_output_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\n```pycon\n>>> x + 1\n3\n```\n", encoding="utf-8")
    done = run_apart(page, tmp_path)
    assert done.returncode == 1 and "line 6" in done.stdout


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", read(page), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name
)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", read(page), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page_and_example():
    examples = [path for path in (ROOT / "examples").glob("*.py") if "def main" in read(path)]
    names = [path.relative_to(ROOT).as_posix() for path in PAGES[1:] + examples if path.stem != "index"]
    assert [name for name in names if f"({name})" not in read(README)] == []


def test_every_setting_is_documented():
    page = read(ROOT / "docs/settings.md")
    assert [name for name in SETTINGS if f"`{name}`" not in page] == []


if __name__ == "__main__":
    sys.exit(run_blocks(Path(sys.argv[1]).absolute()) > 0)
