"""A last row is skipped only on evidence, and the note says how to keep it."""

import pytest

from nadekit._errors import InputError
from nadekit._files.common.request import KnownColumn, KnownTable

BRANDS = "brand,a,b\nShell,3,4\nBP,5,6\n"
DAYS = "day,a,b\n2024-01-30,3,4\n2024-01-31,5,6\n"


@pytest.mark.parametrize(
    "content",
    [
        BRANDS + "Total,8,10\n",
        BRANDS + "\nTotal,7,8\n",
        DAYS + "Total,7,8\n",
        "brand;a\nShell;1.000,25\nBP;2,5\nSumme;1.002,75\n",
        BRANDS + "END\n",
        BRANDS + "Source: our survey",
        BRANDS + "\nEND",
    ],
)
def test_a_footer_is_skipped_on_evidence(read, content):
    table = read(content)
    assert table.frame.height == 2
    assert "To read it as data, give footer=False" in table.notes


def test_a_row_of_totals_may_have_dashes(read):
    table = read("a,b,c\nx,u,1\ny,v,3\nTotal,-,4\n")
    assert table.frame["c"].to_list() == [1, 3]
    assert "skipped a row of totals" in table.notes


def test_a_label_alone_is_no_evidence(read):
    table = read(BRANDS + "Total,7,8\n")
    assert table.frame.row(-1) == ("Total", 7, 8)
    assert "To skip it, give footer=True" in table.notes
    assert read(BRANDS + "Total,8,1\n").frame.height == 3


def test_the_caller_settles_it(read):
    assert read(BRANDS + "Total,8,10\n", footer=False).frame.height == 3
    assert read(BRANDS + "Total,7,8\n", footer=True).frame.height == 2


@pytest.mark.parametrize("last", ["Total,7,8\n", "Total,8,10\n", "\nTotal,,\n"])
def test_a_label_that_the_model_knows_is_never_skipped(read, last):
    brand = KnownColumn("brand", "categorical", "string", ("BP", "Shell", "Total"))
    known = KnownTable([brand, *(KnownColumn(it, "whole", "integer") for it in "ab")])
    assert read(BRANDS + last, known=known).frame["brand"].to_list() == ["Shell", "BP", "Total"]


@pytest.mark.parametrize(
    "content", [BRANDS + "She", BRANDS + "Ess", DAYS + "2024-0", DAYS + "2024-02-01,7"]
)
def test_a_file_that_was_cut_short_is_refused(read, content):
    with pytest.raises(InputError, match=r"line 4: .*may be cut short"):
        read(content)


def test_a_short_row_is_no_footnote(read):
    with pytest.raises(InputError, match="line 4: 1 cell where the table has 3"):
        read(BRANDS + "Shell\n")
