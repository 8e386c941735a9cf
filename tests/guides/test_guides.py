"""The manual's examples run as written and give the output that they show, and its links work."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from nadekit._cli import main

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
README = ROOT / "README.md"
PAGES = sorted(DOCS.rglob("*.md"))
# The PyTorch page needs a GPU or a stand-in for one, so tests/pytorch runs it.
GUIDES = [it for it in PAGES if it.parent.name == "guide" and it.name != "pytorch.md"]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def code(page, language):
    """All of a page's code blocks in one language, joined."""
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def named_paths(pattern, files):
    found = {(it, path) for it in files for path in re.findall(pattern, it.read_text("utf-8"))}
    assert found
    return found


def test_the_manual_has_its_four_folders():
    folders = {page.relative_to(DOCS).parts[0] for page in PAGES}
    assert folders == {"guide", "reference", "results", "develop"}


def test_the_guides_are_found():
    """Otherwise `test_the_examples_run` would pass on the README alone."""
    assert {"fitting", "queries"} <= {page.stem for page in GUIDES}


def test_every_link_leads_somewhere():
    for page in [README, *PAGES]:
        for target, anchor in links(page):
            assert target.exists(), f"{page} links to {target}"
            assert not anchor or anchor in anchors(target), f"{page} links to #{anchor}"


def test_the_readme_links_to_every_page():
    assert {target for target, _ in links(README)} >= {page.resolve() for page in PAGES}


@pytest.mark.parametrize("folder", ["src", "benchmarks"])
def test_pages_named_in_the_code_exist(folder):
    for file, path in named_paths(r"\bdocs/[\w/-]+\.md", (ROOT / folder).rglob("*.py")):
        assert (ROOT / path).is_file(), f"{file} names {path}"


def test_benchmarks_named_in_the_manual_exist():
    for page, path in named_paths(r"\bbenchmarks/[\w/]+\.py", PAGES):
        assert (ROOT / path).is_file(), f"{page} names {path}"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("page", [README, *GUIDES], ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    """Scripts run first, then sessions, then the commands, which read the files that they wrote."""
    monkeypatch.chdir(tmp_path)
    script, session = code(page, "python"), code(page, "pycon")
    assert script or session
    if "dask" in script:
        pytest.importorskip("distributed")
    if "ConvNADE" in script:
        pytest.importorskip("torch")

    exec(script, {})
    examples = doctest.DocTestParser().get_doctest(session, {}, page.name, page.name, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert not failed
    assert attempted or not session

    if page == README:  # Its commands read the user's own file.
        return
    for command in re.findall(r"^nadekit (.+)", code(page, "sh"), re.MULTILINE):
        arguments = shlex.split(command, comments=True)
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert not stop.value.code, command
        assert Path(arguments[arguments.index("-o") + 1]).stat().st_size
