import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats.contingency import association, crosstab

from nadekit import NADE, RBM
from nadekit._report.measures import binned_columns, cramers_v

HOSTILE = ['<script>alert("x")</script>', '"><img src=x onerror=y>', "</style>&amp;$a$", "^a.*$"]


class Page(HTMLParser):
    def __init__(self, path="page.html"):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def after(self, text, count):
        start = self.texts.index(text) + 1
        return self.texts[start : start + count]


def test_users_text_stays_text_and_nothing_is_fetched(run, fit):
    rng = np.random.default_rng(0)
    columns = {name: rng.choice([*HOSTILE, "a\u202eb"], 60) for name in HOSTILE}
    pl.DataFrame(columns | {"start" + "x" * 500 + "end": rng.random(60)}).write_csv("<b>.csv")
    fit("<b>.csv", "--header")
    run("report", "model.nade", "<b>.csv", "-o", "page.html")
    page = Page()
    assert {*HOSTILE, r"a\u202eb", "model.nade, fitted on <b>.csv"} <= set(page.texts)
    assert any(re.fullmatch("startx{35}\u2026x{37}end", text) for text in page.texts)
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    sources = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert [source[:15] for source in sources] == ["data:image/png;"] * 2


def test_the_oddest_row_and_the_copies(run):
    train = pl.DataFrame([["FR", "Paris", "oui"], ["DE", "Berlin", "ja"]] * 150, orient="row")
    train = pl.concat([train, pl.DataFrame([["DE", "Berlin", "oui"]], orient="row")])
    train.columns = ["land", "city", "yes_word"]
    test = pl.concat([train[:3], train[:1].with_columns(land=pl.lit("DE"))])
    NADE(n_hidden=64, learning_rate=0.05, max_epochs=60, patience=None, random_state=0).fit(
        train
    ).save("model.nade")
    train.write_csv("train.csv")
    test.write_csv("test.csv")
    run("report", "model.nade", "train.csv", "--test", "test.csv", "-o", "page.html")
    page = Page()
    assert next(text for text in page.texts if ", line" in text) == "test.csv, line 5"
    assert page.after("p(expected)", 3) == ["land", "DE", "FR"]
    assert page.after("Held-out rows", 3) == ["4", "3", "75.00%"]
    assert page.after("Training rows, each held out in turn", 2) == ["301", "300"]
    assert 90 < float(page.after("Samples", 3)[2].removesuffix("%")) <= 100
    run("report", "model.nade", "train.csv", "--test", "test.csv", "-o", "again.html")
    assert Path("again.html").read_bytes() == Path("page.html").read_bytes()


@pytest.mark.parametrize("missing", ["value", "unobserved"])
def test_blanks_dates_and_constants(run, fit, shops, missing):
    days = pl.Series(np.datetime64("2024-01-01") + np.arange(80) % 40)
    shops.with_columns(day=days, same=7.5).write_csv("shops.csv")
    fit("shops.csv", "--missing", missing)
    run("report", "model.nade", "shops.csv", "-o", "page.html")
    page = Page()
    assert any(re.fullmatch(r"2024-01-01 to 2024-01-\d\d", text) for text in page.texts)
    assert page.after("7.5", 2) == ["100.0%"] * 2
    assert ("blank" in page.texts) == (missing == "value")
    assert not [text for text in page.texts if re.search(r"\bnan\b", text)]


def test_a_wide_table_and_a_model_without_reasons(run):
    X = np.random.default_rng(0).random((40, 310)) < 0.3
    np.save("wide.npy", X)
    RBM(n_hidden=2, max_epochs=1).fit(X).save("model.nade")
    run("report", "model.nade", "wide.npy", "-o", "page.html")
    text = " ".join(Page().texts)
    for part in (
        "282 more columns",
        "Not shown: 10 columns",
        "300 most varied",
        "cannot say which",
    ):
        assert part in text
    assert (
        "no name for a web page" in run("report", "model.nade", "wide.npy", "-o", "x", status=2).err
    )


def test_dependence_is_cramers_v_over_the_rows_that_have_both():
    rng = np.random.default_rng(0)
    a = rng.integers(0, 4, 3000)
    columns = [a, (a + rng.integers(0, 2, 3000)) % 3, rng.integers(0, 2, 3000) * 2]
    columns = [np.where(rng.random(3000) < 0.2, -1, it) for it in columns]
    found = cramers_v([*columns, np.zeros(3000, int), np.full(3000, -1)])
    for first, second in ((0, 1), (0, 2), (1, 2)):
        both = (columns[first] >= 0) & (columns[second] >= 0)
        counts = crosstab(columns[first][both], columns[second][both]).count
        assert found[first, second] == pytest.approx(association(counts))
    np.testing.assert_allclose(found[:3, 3:], 0, atol=1e-7)


def test_groups_have_their_true_shares():
    gain = np.where(np.arange(200) < 150, 0, np.arange(200))
    real = pl.DataFrame({"gain": gain, "tag": [f"t{min(it // 10, 11)}" for it in range(200)]})
    other = real.with_columns(gain=pl.col("gain") * 0)
    model = NADE(n_hidden=8, max_epochs=1).fit(real)
    numbers, labels = binned_columns(model._schema, model._encode(real), model._encode(other))
    assert (numbers.labels[0], numbers.labels[-1][-6:]) == ("0", "to 199")
    assert numbers.shares[:, 0].tolist() == [0.75, 1]
    assert numbers.total_variation == pytest.approx(0.25)
    assert (labels.labels[0], labels.labels[-1]) == ("t11", "(all others)")
    assert labels.shares[0, [0, -1]].tolist() == [0.45, 0.2]
