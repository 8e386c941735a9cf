import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nadekit import NADE, RBM, NADESynthesizer, load
from nadekit._estimators import internal
from nadekit._report.charts import chart
from nadekit._tasks.evidence.features import Feature
from nadekit._tasks.evidence.tables import Split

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
    _, drawn, held_out = page.after("Copied rows", 3)
    assert (90 < float(drawn.removesuffix("%")) <= 100, held_out) == (True, "75.0%")
    assert page.after("Detector AUC", 2)[1] == "too few rows"
    run("report", "model.nade", "train.csv", "--test", "test.csv", "-o", "again.html")
    assert Path("again.html").read_bytes() == Path("page.html").read_bytes()
    run("report", "model.nade", "train.csv", "-o", "page.html")
    assert Page().after("Copied rows", 3)[2] == f"{300 / 301:.1%}"
    assert Page().after("Membership AUC", 2)[1] == "no held-out rows"


@pytest.mark.parametrize("missing", ["value", "unobserved"])
def test_blanks_dates_and_constants(run, fit, shops, missing):
    days = pl.Series(np.datetime64("2024-01-01") + np.arange(80) % 40)
    shops.with_columns(day=days, same=7.5).write_csv("shops.csv")
    fit("shops.csv", "--missing", missing)
    run("report", "model.nade", "shops.csv", "-o", "page.html")
    page = Page()
    assert any(re.fullmatch(r"2024-01-\d\d", text) for text in page.texts)
    assert page.after("7.5", 2) == ["100.0%"] * 2
    (note,) = (text for text in page.texts if text.startswith("Blank: "))
    real, drawn = map(float, re.findall(r"([\d.]+)%", note))
    assert min(real, drawn) > 10
    assert not [text for text in page.texts if re.search(r"\bnan\b", text)]


def test_a_wide_table_and_a_model_without_reasons(run):
    X = np.random.default_rng(0).random((30, 310)) < 0.3
    np.save("wide.npy", X)
    RBM(n_hidden=2, max_epochs=1).fit(X).save("model.nade")
    run("report", "model.nade", "wide.npy", "-o", "page.html")
    text = " ".join(Page().texts)
    for part in (
        "276 more columns",
        "Not shown: 10 columns",
        "300 most varied",
        "names none of their cells",
    ):
        assert part in text
    assert (
        "no name for a web page" in run("report", "model.nade", "wide.npy", "-o", "x", status=2).err
    )


def test_a_histogram_has_its_own_axis_and_the_true_shares():
    years = np.array([2015.0] * 10 + [2016] * 30 + [2018] * 55 + [np.nan] * 5)
    other = np.full(100, 2017.0)
    rows = Split(np.arange(0), np.arange(100), np.arange(100, 200))
    drawing, note = chart(Feature("year", ("year",), "number", np.append(years, other)), rows)
    ticks = {it.text: float(it.get("x")) for it in drawing.findall("text[@class='tick']")}
    assert list(ticks) == ["2015", "2016", "2017", "2018"]
    assert note.text == "Blank: 5.0% real, 0.0% synthetic."
    for side, shares in ("real", [0.1, 0.3, 0, 0.55]), ("sampled", [0, 0, 1, 0]):
        outline = drawing.find(f"path[@class='{side}']").get("d")
        tops, rights = np.array(re.findall(r"V([\d.]+)H([\d.]+)", outline), float).T
        np.testing.assert_allclose((92 - tops) / 84, shares, atol=0.001)
        np.testing.assert_allclose(rights - np.diff(rights)[0] / 2, [*ticks.values()], atol=0.2)


@pytest.mark.parametrize("kind", ["number", "date", "duration"])
@pytest.mark.parametrize(
    "values",
    [[0, 0, 0], [0.1, 0.2, 0.3], [-5, 0, 4e15], [1e15, 1e15 + 2e6, 1e15 + 5e6], [1e-9, 2e-9, 0]],
)
def test_every_histogram_has_ticks_and_all_its_rows(kind, values):
    rows = Split(np.arange(0), np.arange(3), np.arange(3))
    drawing, *notes = chart(Feature("x", ("x",), kind, np.array(values, float)), rows)
    if drawing.tag == "table":
        assert list(drawing.itertext()) == ["0", "100.0%", "100.0%"]
    else:
        ticks = [it.text for it in drawing.findall("text[@class='tick']")]
        assert 1 <= len(ticks) == len(set(ticks)) <= 8
        assert "Off the axis" not in (notes[0].text or "")


def test_a_model_that_breaks_the_rules_of_its_rows_is_told_so(run, fit):
    rng = np.random.default_rng(0)
    shop = rng.integers(20, size=300)
    columns = {"shop": [f"s{it}" for it in shop], "town": [f"t{it % 4}" for it in shop]}
    pl.DataFrame(columns).write_csv("shops.csv")
    fit("shops.csv")
    done = run("report", "model.nade", "shops.csv", "-o", "page.html")
    assert "Rows break these rules: 'shop -> town'" in done.err
    assert Page().after("Rows break these rules:", 1) == ["shop -> town"]


def test_synthesize_holds_rows_out_and_leaks_none_of_them(run, monkeypatch):
    rng, n, sizes = np.random.default_rng(0), 200, []
    real = pl.DataFrame(
        {
            "id": [f"K-{it:04}" for it in range(n)],
            "email": [f"someone{it}@firm.org" for it in range(n)],
            "age": rng.integers(18, 90, n),
            "plan": rng.choice(["basic", "plus"], n),
        }
    )
    real.write_csv("in.csv")

    def fit_source(nade, source, rng, fit=internal.fit_source):
        sizes.append(len(source.train) + len(source.valid))
        fit(nade.set_params(max_epochs=5), source, rng)

    monkeypatch.setattr(internal, "fit_source", fit_source)
    flags = "-o", "out.csv", "--save", "m.nade", "--report", "page.html"
    # With this seed the last key is held out, so a counter from the others would repeat it.
    seed = next(it for it in range(99) if np.random.default_rng(it).permutation(n)[-1] < n // 5)
    done = run("synthesize", "in.csv", *flags, "--seed", seed)
    drawn, page = pl.read_csv("out.csv"), Page()
    assert (sizes, drawn.shape, drawn["id"][0]) == ([160], real.shape, "K-0200")
    unique = real.drop("id", "email").unique(keep="none")
    assert drawn.join(unique, ["age", "plan"]).is_empty()
    written = b"".join(Path(it).read_bytes() for it in flags[1::2])
    assert not [it for it in (*real["id"], *real["email"]) if it.encode() in written]
    assert "no sign of copying" in done.err
    text = " ".join(page.texts)
    assert "200 synthetic rows with 40 held-out rows and 160 training rows" in text
    assert text.index("not differential privacy") < text.index("Measures")
    assert page.after("key", 2) == ["New, unique keys", "id"]

    run("report", "m.nade", "in.csv", "-o", "page.html")
    assert isinstance(load("m.nade"), NADESynthesizer)
    assert Page().after("Real keys or personal values", 4)[1:] == ["0.0%", "0.0%", "pass"]
    assert "firm.org" not in Path("page.html").read_text(encoding="utf-8")

    run("synthesize", "in.csv", *flags, "--where", "age > 80", "--seed", 0)
    assert Page().after("Column shapes", 4)[3] == "pass"
    assert "others were drawn" in " ".join(Page().texts)


def test_synthesize_refuses_a_report_before_the_long_work(run):
    pl.DataFrame({"a": [1, 2, 3] * 10, "b": [0.5] * 30}).write_csv("in.csv")
    Path("few.csv").write_text("a,b\n1,x\n2,y\n")
    for flags, message in (
        (("in.csv", "--report", "page.txt"), "--report page.txt is no name for a web page"),
        (("in.csv", "--report", "p.html", "--save", "p.html"), "--report and --save both name"),
        (("few.csv", "--report", "p.html"), "there are only 2"),
        (("in.csv", "--report", "p.html", "--rule", "a < 3"), "broken in 10 of 30 rows"),
    ):
        assert message in run("synthesize", *flags, status=2).err
