"""The manual's examples run as written and give the output that they show, and its links work."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from nadekit._cli import main

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in links(page):
            assert target.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to #{anchor}"


def test_the_readme_links_to_every_page():
    assert {target for target, _ in links(PAGES[0])} >= {page.resolve() for page in PAGES[1:]}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["../README", "nade", "tables", "queries", "classifier", "reweighting"]
)
def test_the_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / f"{name}.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


@pytest.mark.parametrize("name", ["outliers.md", "imputation.md", "synthetic-data.md"])
def test_the_sessions_and_their_commands_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / name).read_text(encoding="utf-8")
    session = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(session, {}, name, name, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed  # noqa: PT018

    commands = re.findall(r"^nadekit (\w+ .*(?:\.csv|\.nade).*)$", text, re.MULTILINE)
    assert commands
    for arguments in (shlex.split(command, comments=True) for command in commands):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert not stop.value.code
        assert Path(arguments[arguments.index("-o") + 1]).stat().st_size
