"""The docs' examples run, each page's in an empty folder, and print what the docs say."""

import io
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from docs import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Each block's language and text, and the `text` block that follows it at once, if any."""
    block = r"^```(python|console)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?"
    return re.findall(block, page.read_text(), re.MULTILINE | re.DOTALL)


def missing(shown, printed):
    lines = [line.split() for line in printed.splitlines()]
    return [line for line in shown if line.strip("… ") and line.split() not in lines]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, mad, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    names = {}
    for language, block, output in examples(page):
        if language == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(block, names)
            assert missing(output.splitlines(), printed.getvalue()) == [], block
            continue
        for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, *shown = example.splitlines()
            program, *arguments = shlex.split(command, comments=True)
            result = mad(*arguments)
            assert (program, result.code) == ("mad", 0), f"{command}\n{result.err}"
            assert missing(shown, result.out + result.err) == [], command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_references_are_those_of_the_code(page):
    assert page.read_text() == reference.fresh(page), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`(?!\])", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
