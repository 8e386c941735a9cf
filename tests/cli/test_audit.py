"""nadekit audit: the file's own lines and spelling, and text that stays text."""

import functools
import zipfile
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

import nadekit

MARKUP = ["<script>alert(1)</script>", "=HYPERLINK(1)", "<r><t>rich</t></r>", "https://example.org"]


@pytest.fixture(autouse=True)
def small_networks(monkeypatch):
    monkeypatch.setattr(nadekit, "NADE", functools.partial(nadekit.NADE, n_hidden=4, max_epochs=1))


def write(lines):
    Path("data.csv").write_bytes("".join(f"{it}\r\n" for it in lines).encode())


@pytest.fixture
def lines(run):
    """A European file with a title, whose lines 6, 8, 10 and 12 each have a wrong cell."""
    rng = np.random.default_rng(0)
    rows = [
        [f"{it}", ["Paris", "Berlin"][it % 2], f"{rng.integers(20, 30)},{it % 10}0"]
        for it in range(300)
    ]
    rows = [[*own, f"{it % 28 + 1:02}.03.2024"] for it, own in enumerate(rows)]
    rows[2][1], rows[4][2], rows[6][2], rows[8][3] = "Parris", "2540,00", "2x,10", "31.02.2024"
    write(lines := ["Orders", "", "id;city;price;day", *map(";".join, rows)])
    return lines


def test_findings_and_repairs_keep_the_files_lines_and_spelling(run, lines):
    before = Path("data.csv").read_bytes()
    result = run("audit", "data.csv", "--fixed", "fixed.csv", "--seed", 0)
    found = {int(it["line"]): it for it in result.rows}
    assert {line: (it["column"], it["value"]) for line, it in found.items()} == {
        6: ("city", "Parris"),
        8: ("price", "2540,00"),
        10: ("price", "2x,10"),
        12: ("day", "31.02.2024"),
    }
    assert (found[6]["suggestion"], found[8]["suggestion"]) == ("Paris", "25,40")
    assert found[12]["suggestion"].endswith(".03.2024")
    for line, it in found.items():
        lines[line - 1] = lines[line - 1].replace(it["value"], it["suggestion"])
    assert Path("fixed.csv").read_bytes().decode().split("\r\n") == [*lines[2:], ""]
    assert Path("data.csv").read_bytes() == before
    for news in "step 2 of 10", "Found 4 suspect cells in 4 of 300 rows", "ignored: 'id'.":
        assert news in result.err


@pytest.fixture
def with_markup(run):
    """Markup as a column's name, as wrong cells, and as the other cells of their rows."""
    numbers = [*MARKUP, *(str(20 + it % 30) for it in range(200))]
    write([f"size,{MARKUP[0]}", *(f"{it},{MARKUP[at % 4]}" for at, it in enumerate(numbers))])


def test_cell_text_stays_text_in_the_page(run, with_markup):
    run("audit", "data.csv", "--header", "-o", "findings.html", "--seed", 0)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(Path("findings.html").read_text("utf-8"))
    assert set(MARKUP) <= set(texts)
    assert not {"script", "r", "a"} & set(tags)
    assert tags.count("mark") == 2 * len(MARKUP)


def test_the_workbook_highlights_the_cells_and_keeps_their_text(run, with_markup):
    run("audit", "data.csv", "--header", "-o", "findings.xlsx", "--seed", 0)
    book = CalamineWorkbook.from_path("findings.xlsx")
    findings, table = (
        book.get_sheet_by_name(it, load_merged_cells=False).to_python()
        for it in ("Findings", "Table")
    )
    assert [it[:3] for it in findings[1:]] == [[at, "size", it] for at, it in enumerate(MARKUP, 2)]
    assert table[:2] == [["size", MARKUP[0], "line"], [MARKUP[0], MARKUP[0], 2]]
    assert [it[0] for it in table[1:5]] == MARKUP
    with zipfile.ZipFile("findings.xlsx") as file:
        sheets = [ElementTree.fromstring(file.read(f"xl/worksheets/sheet{it}.xml")) for it in "12"]
    assert not any(it.findall(f".//{{*}}{name}") for it in sheets for name in ("f", "hyperlink"))
    styled = [it.get("r") for it in sheets[1].iterfind(".//{*}c") if it.get("s")]
    assert styled == ["A1", "B1", "C1", "A2", "A3", "A4", "A5"]


@pytest.mark.parametrize("output", ["findings.html", "findings.xlsx", "findings.csv"])
def test_a_table_with_no_findings(run, output):
    write(["a,b", *["x,1", "y,2"] * 20])
    assert "Found 0 suspect cells" in run("audit", "data.csv", "-o", output).err
    assert Path(output).stat().st_size


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fixed", "data.csv"], "would overwrite the input"),
        (["-o", "data.csv"], "would overwrite the input"),
        (["-o", "out.csv", "--fixed", "out.csv"], "needs a file of its own"),
        (["-o", "absent/out.html"], "cannot write"),
        (["--threshold", "1.5"], "threshold must be"),
    ],
)
def test_bad_flags_are_refused_before_the_work(run, lines, flags, message):
    result = run("audit", "data.csv", *flags, status=2)
    assert message in result.err
    assert "step" not in result.err
