"""A model remembers how its training file was written, and reads and writes files that way."""

import csv
import datetime as dt
import re
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import nadekit
from nadekit import NADE, DataWarning, read_table

PRICES = "city,price\n" + 'Bonn,"3.899,50"\nKiel,"1.250,00"\nBonn,"2.500,00"\n' * 10


def save(text, name="rows.csv"):
    Path(name).write_bytes(text.encode())
    return name


def like(text, **options):
    with warnings.catch_warnings(action="ignore"):
        return read_table(save(text), like=nadekit.load("model.nade"), **options)


def test_the_decimal_mark_is_the_training_files(run, fit):
    fit(save(PRICES, "train.csv"))
    assert like("city,price\nBonn,2.500\n").rows() == [("Bonn", 2500)]
    short = run("score", "model.nade", "rows.csv").scores
    assert short == run("score", "model.nade", "train.csv").scores[2:3]
    assert like("city,price\nBonn,2.500\n", decimal=".")["price"][0] == 2.5
    assert like("city,price\nBonn,2.500\nBonn,2.5\n")["price"].to_list() == [2.5, 2.5]


def test_a_file_that_shows_another_convention_is_read_by_that(fit):
    fit(save("a;b;c;d\n" + "1,5;2,5;31/01/2024;30/01/2024\n" * 20))
    row = like("a,b,c,d\n1.5,2.500,01/31/2024,01/02/2024\n").row(0)
    assert row == (1.5, 2.5, dt.date(2024, 1, 31), dt.date(2024, 1, 2))


@pytest.mark.parametrize(
    ("trained", "flags", "cell"),
    [
        ("31/01/2024", (), "01/02/2024"),
        ("01/31/2024", (), "02/01/2024"),
        ("01.31.2024", (), "02.01.2024"),
        ("03/03/2024", ("--date-order", "mdy"), "02/01/2024"),
        ("24/01/31", ("--date-order", "ymd"), "24/02/01"),
    ],
)
def test_the_date_order_is_the_training_files(fit, trained, flags, cell):
    fit(save("day,n\n" + f"{trained},1\n" * 20), *flags)
    assert like(f"day,n\n{cell},1\n")["day"][0] == dt.date(2024, 2, 1)


@pytest.mark.parametrize(
    ("trained", "cell"), [("65.5%", "0.505"), ("$3.50", "€5.50"), ("0.655", "50.5%")]
)
def test_another_unit_is_refused(run, fit, trained, cell):
    fit(save("x,n\n" + f"{trained},1\n" * 20))
    message = run("score", "model.nade", save(f"x,n\n{cell},1\n"), status=2).err
    assert f"line 2, column 'x': '{cell}' differs in its unit from training" in message


@pytest.mark.filterwarnings("ignore::nadekit.DataWarning")
def test_text_in_a_parquet_file_is_read_as_training_was(fit):
    fit(save("a;b\n" + "1.000,5;31/01/2024\n" * 20))
    pl.DataFrame({"a": ["2.500"], "b": ["01/02/2024"]}).write_parquet("text.parquet")
    found = read_table("text.parquet", like=nadekit.load("model.nade"))
    assert found.rows() == [(2500, dt.date(2024, 2, 1))]


@pytest.mark.parametrize(
    ("cells", "given", "drawn"),
    [
        (["3.899,50 €", "1.250,00 €"], "2.500", "2.500,00 €"),
        (["3.899,50 €", "1.250,00 €"], "2500.5", "2.500,50 €"),
        (["3.899,50 €", "1.250,00 €"], "2.500,50 €", "2.500,50 €"),
        (["15,-", "1.200,50"], "20,5", "20,5"),
        (["31/01/2024", "15/03/2024"], "01/02/2024", "01/02/2024"),
        (["31/01/2024", "15/03/2024"], "2024-02-01", "01/02/2024"),
    ],
)
def test_a_given_value_is_read_as_training_was(run, fit, cells, given, drawn):
    fit(save("x;k\n" + "".join(f"{cell};a\n" for cell in cells) * 40))
    assert run("sample", "model.nade", "-n", 1, "--given", f"x={given}").out == f"x;k\n{drawn};a\n"


def test_a_given_value_in_another_unit_is_refused(command):
    command(f"fit {save(PRICES.replace(',50', ',50 €'))} -o m --max-epochs 1")
    assert "is not in €" in command("sample m -n 1 --given price=$5", 2).err


def test_csv_from_a_typed_file_reads_back(command):
    months = "".join(f"2024-0{it % 9 + 1},{it % 3}\n" for it in range(40))
    save(f"@attribute d date yyyy-MM\n@attribute n real\n@data\n{months}?,1\n", "in.arff")
    spans = [None, *(dt.timedelta(hours=it) for it in range(40))]
    pl.DataFrame({"d": spans, "n": 1}).write_parquet("in.parquet")
    for name in "in.arff", "in.parquet":
        command(f"fit {name} -o m --max-epochs 1")
        for output in "out.csv", "out.parquet":
            command(f"impute m {name} -o {output} --seed 0")
        back = read_table("out.csv", like=nadekit.load("m"))
        assert back.rows() == pl.read_parquet("out.parquet").rows()


def test_the_training_files_blanks_hold_for_later_files(fit):
    fit(save("x,n\n" + "1.5,1\nheld,2\n" * 10), "--blank", "held")
    assert like("x,n\nheld,1\n").rows() == [(None, 1)]


def test_python_keeps_the_spelling_of_the_frame_that_it_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="ignore"):
        frame = read_table(save(PRICES))
    NADE(max_epochs=1).fit(frame).save("model.nade")
    assert like("Price,extra,city\n2.500,7,Bonn\n").to_dicts() == [
        {"city": "Bonn", "price": 2500, "extra": 7}
    ]
    # A frame that was derived from it has no spelling, but its range gives the misreading away.
    model = NADE(max_epochs=1).fit(frame.head(20))
    with pytest.warns(DataWarning, match="far below the training values.*decimal=','"):
        read_table(save("city,price\nBonn,2.500\n"), like=model)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("a,b,c\r\n", "x,1.50,yes\r\ny,2.25,no\r\n"),
        ("\ufeffa;b;c\r", "x;1,50;yes\ry;2,25;no\r"),
        ('"a","b","c"\n', '"x",1.50,TRUE\n"y",2.25,FALSE\n'),
        ('"a","b","c"\r\n', '"x ""1""","1.50","yes"\r\n"y","2.25","no"\r\n'),
        ("a,b,c\n", '"x,1",1.50,yes\ny,2.25,no\n'),
    ],
)
def test_lines_with_no_fill_are_unchanged(run, fit, header, rows):
    first = rows.splitlines(keepends=True)[0]
    fit(save(header + rows * 40), "--max-epochs", 60)
    save(header + rows + re.sub('"?1.50"?', "", first))
    run("impute", "model.nade", "rows.csv", "-o", "out.csv")
    assert Path("out.csv").read_bytes().decode() == header + rows + first
    run("sample", "model.nade", "-n", 20, "-o", "out.csv", "--seed", 0)
    top, *drawn = Path("out.csv").read_bytes().decode().splitlines(keepends=True)
    assert top == header
    assert set(drawn) >= set(rows.splitlines(keepends=True))


@pytest.mark.parametrize(
    "cells",
    [
        ["2019-03-23 20:21:09", "2019-03-03 21:12:02"],
        ["2019-03-23T20:21:09.250Z", "2019-03-03T21:12:02.000Z"],
        ["2019-03-23 20:21:09+05:30", "2019-03-03 01:12:02+05:30"],
        ["3/23/2019 8:05 PM", "11/3/2019 10:21 AM"],
        ["23 Mar 19", "03 May 19"],
        ["23MAR2019", "03MAY2019"],
        ["R$ 1.200,50", "R$ 3,00"],
        ["March 23, 2019", "September 3, 2019"],
        ["$1,200.50", "($3.00)", "$1,000,000.25"],
        ["1 200,5 €", "-3,0 €"],
        ["65.5%", "7.0%", "?"],
        ["3.0", "12.0", "NA"],
        ["Yes", "No"],
    ],
)
def test_samples_are_spelled_as_training_was(run, fit, cells):
    fit(save("x;k\n" + "".join(f"{cell};a\n" for cell in cells) * 40), "--max-epochs", 30)
    drawn = run("sample", "model.nade", "-n", 200, "--seed", 0).out.splitlines()[1:]
    assert {line.removesuffix(";a") for line in drawn} >= set(cells)


NUMBERS = {
    "plain": "{:.3f}".format,
    "comma": lambda x: f"{x:.3f}".replace(".", ","),
    "grouped": "{:,.3f}".format,
    "points": lambda x: f"{x:,.3f}".translate(str.maketrans(",.", ".,")).removesuffix(",000"),
    "accounts": lambda x: f"${x:,.3f}" if x >= 0 else f"(${-x:,.3f})",
    "per cent": "{:.3f}%".format,
}
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%Y %H:%M", "%d %b %Y"]
WORDS = [("no", "yes"), ("FALSE", "TRUE"), ("0", "1")]


def random_table(rng, n=40):
    """Most of its cells, taken alone, could be read in two ways."""
    amounts = np.where(
        rng.random(n) < 0.5, rng.integers(1001, 9999, n), rng.integers(1001, 9999, n) / 1000
    )
    days = [dt.datetime(2024, *map(int, rng.integers(1, 13, 2))) for _ in range(n - 1)]
    columns = {
        "label": rng.choice(["007", "1", "Total", "a b", "Zürich"], n).tolist(),
        "amount": [-12345.5, *amounts[1:].tolist()],
        "count": [None if it > 7 else int(it) for it in rng.integers(10, size=n)],
        "flag": (rng.random(n) < 0.5).tolist(),
        "day": [dt.datetime(2024, 1, 31), *days],
    }
    return pl.DataFrame(columns)


def writer_of(format, rng):
    number = NUMBERS[rng.choice(list(NUMBERS))]
    pattern, words, blank = rng.choice(DATES), WORDS[rng.integers(3)], rng.choice(["", "NA", ".."])
    style = {"delimiter": "\t" if format == "tsv" else rng.choice(list(",;|"))}
    style["lineterminator"] = rng.choice(["\n", "\r\n"])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])

    def as_text(label, amount, count, flag, day):
        return (
            label,
            number(amount),
            blank if count is None else count,
            words[flag],
            day.strftime(pattern),
        )

    def write(frame, name):
        path, rows = Path(f"{name}.{format}"), [as_text(*row) for row in frame.rows()]
        if format == "parquet":
            frame.write_parquet(path)
        elif format == "xlsx":
            with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
                page = book.add_worksheet()
                for line, row in enumerate([frame.columns, *frame.rows()]):
                    page.write_row(
                        line,
                        0,
                        [*row[:1], *(rows[line - 1][1:2] if line % 2 else row[1:2]), *row[2:]]
                        if line and number is NUMBERS["comma"]
                        else row,
                    )
        elif format == "arff":
            types = [
                "{007,1,Total,'a b',Zürich}",
                "real",
                "integer",
                "{false,true}",
                'date "dd/MM/yyyy"',
            ]
            lines = ["@relation r", *map("@attribute {} {}".format, frame.columns, types), "@data"]
            for label, amount, count, flag, day in frame.rows():
                lines += [f"'{label}',{amount},{count},{str(flag).lower()},{day:%d/%m/%Y}"]
            path.write_text("\n".join(lines).replace("None", "?"), encoding)
        else:
            with path.open("w", encoding=encoding, newline="") as file:
                csv.writer(file, **style).writerows([frame.columns, *rows])
        return path

    return write


@pytest.mark.parametrize(
    ("format", "seed"),
    [
        *(("csv", it) for it in range(16)),
        *((format, it) for format in ("tsv", "xlsx", "arff", "parquet") for it in range(16, 19)),
    ],
)
def test_a_row_scores_the_same_alone_and_among_many(run, fit, format, seed):
    rng = np.random.default_rng(seed)
    frame, write = random_table(rng), writer_of(format, rng)
    fit(write(frame, "many"))
    among = run("score", "model.nade", f"many.{format}").scores
    truth = nadekit.load("model.nade").score_samples(frame)
    np.testing.assert_allclose(among, truth, rtol=1e-5)
    for row in rng.choice(len(frame), 6).tolist():
        alone = run("score", "model.nade", write(frame[row], "one")).scores
        np.testing.assert_allclose(alone, [among[row]], rtol=1e-5)


@pytest.mark.parametrize("format", ["npy", "npz", "amat", "libsvm"])
def test_a_row_of_an_array_scores_the_same_alone(run, fit, format):
    def write(rows, name):
        if format in ("npy", "npz"):
            (np.save if format == "npy" else np.savez)(name, rows)
        elif format == "amat":
            np.savetxt(f"{name}.amat", rows)
        else:
            pairs = ([f"{at}:{x}" for at, x in enumerate(row, 1) if x] for row in rows)
            save("".join(f"1 {' '.join(row)}\n" for row in pairs), f"{name}.libsvm")
        return f"{name}.{format}"

    rng = np.random.default_rng(0)
    rows = np.c_[rng.normal(size=40).round(3), rng.integers(5, size=40), rng.random(40) < 0.5]
    fit(write(rows, "many"))
    among = run("score", "model.nade", f"many.{format}").scores
    alone = [run("score", "model.nade", write(rows[[it]], "one")).scores[0] for it in range(6)]
    np.testing.assert_allclose(alone, among[:6], rtol=1e-5)
