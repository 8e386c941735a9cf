"""Synthetic rows obey the rules, and hold no real key or personal value."""

import datetime as dt
import re
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from faker import Faker
from scipy.stats import ks_2samp

import nadekit
from nadekit import NADE, DataWarning, InputError, NADEEnsemble, NADESynthesizer

QUICK = NADE(n_hidden=16, max_epochs=3)


def fitted(X, **settings):
    return NADESynthesizer(**{"nade": QUICK, "random_state": 0} | settings).fit(X)


def assert_rules_hold(rows, orders):
    c = pl.col
    assert rows.schema == orders.schema
    assert rows.join(orders, ["shop", "region"], "anti").is_empty()
    checks = rows.select(
        a=c("stock") == c("sold") + c("left"),
        b=(c("net") - c("price") * c("count")).abs() < 1e-9,
        c=c("due") >= c("ordered"),
        d=c("total") >= c("net") + c("tip") - 1e-9,
        e=(c("payment") != "cash") | (c("tip") == 0),
        f=c("reason").is_null() == (c("status") != "cancelled"),
    )
    assert checks.to_numpy().all()


@pytest.fixture(scope="module")
def model(orders, tmp_path_factory):
    model = fitted(orders, nade=NADE(n_hidden=32, max_epochs=25))
    model.save(path := tmp_path_factory.mktemp("m") / "m")
    loaded = nadekit.load(path)
    assert loaded.sample(50, random_state=1).equals(model.sample(50, random_state=1))
    assert (loaded.rules_, loaded.roles_) == (model.rules_, model.roles_)
    return loaded


def test_every_row_obeys_every_rule_and_keeps_the_columns_shapes(model, orders):
    assert_rules_hold(rows := model.sample(5000, random_state=0), orders)
    remainder = (rows["total"] - rows["net"] - rows["tip"]).round(6)
    assert remainder.is_in([0.5, 1.0, 3.0]).mean() > 0.99
    for name in "price", "net", "total", "tip", "sold", "stock":
        assert ks_2samp(rows[name], orders[name]).statistic < 0.08, name
        assert orders[name].min() <= rows[name].min() <= rows[name].max() <= orders[name].max()


@pytest.mark.parametrize(
    "condition",
    [
        {"where": "total > 150 AND region = 'N'"},
        {"where": "tip = 0 AND payment = 'card' OR net < 3"},
        {"given": {"region": "S"}},
        {"given": {"stock": 40}, "where": "sold > 5"},
        {"given": {"total": 30.5}},
    ],
    ids=str,
)
def test_conditions_and_rules_hold_together(model, orders, condition):
    assert_rules_hold(rows := model.sample(200, random_state=0, **condition), orders)
    assert (
        len(rows.filter(pl.sql_expr(condition.get("where", "TRUE")), **condition.get("given", {})))
        == 200
    )


def test_a_frame_gets_one_row_each(model, orders):
    given = orders.select("region", "price").head(100)
    assert_rules_hold(rows := model.sample(given=given, random_state=0), orders)
    assert rows.select(given.columns).equals(given)


def test_a_condition_against_the_rules_is_refused(model):
    with pytest.raises(InputError, match=r"hardly one in .* meets where .* and the rules"):
        model.sample(1000, where="payment = 'cash' AND tip > 1")


def test_found_rules_can_be_declared(model, orders):
    again = fitted(orders, rules=model.rules_)
    assert again.rules_ == model.rules_
    assert_rules_hold(again.sample(500, random_state=0), orders)
    assert fitted(orders, rules=None).rules_ == []


def test_groups_of_rare_labels_keep_their_relations():
    rng, n = np.random.default_rng(0), 1500
    start = rng.integers(4, size=n)
    stop = np.where(rng.random(n) < 0.9, start, rng.integers(4, size=n))
    towns = [it * 100 + rng.integers(60, size=n) for it in (start, stop)]
    labels = dict(zip(("town", "to_town", "state", "to_state"), (*towns, start, stop), strict=True))
    X = pl.DataFrame(labels).cast(pl.String).with_columns(x=rng.normal(size=n))
    rows = fitted(X, nade=NADE(n_hidden=32, max_epochs=15)).sample(4000, random_state=0)
    assert (rows["town"].cast(int) // 100 == rows["state"].cast(int)).all()
    assert (rows["state"] == rows["to_state"]).mean() == pytest.approx(
        (start == stop).mean(), abs=0.04
    )


def test_an_ensemble_can_be_the_model(orders):
    X = orders.select("shop", "region").head(600)
    rows = fitted(X, nade=NADEEnsemble(effort=0.003)).sample(500, where="region <> 'N'")
    assert rows.join(X.filter(pl.col("region") != "N"), X.columns, "anti").is_empty()


def test_declared_rules_hold(orders):
    X = orders.filter(pl.col("weight") * pl.col("count") < 3)
    model = fitted(
        X, rules=["weight * count < 3", "auto"], nade=NADE(max_epochs=1, order=X.columns)
    )
    assert model.rules_[0] == "weight * count < 3"
    assert_rules_hold(rows := model.sample(2000, random_state=0), orders)
    assert (rows["weight"] * rows["count"]).max() < 3


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("b > a", r"row 2, column 'b': the rule 'b > a' is broken in 2 of 5 rows"),
        ("a -> b", r"row 1, column 'a': .* broken in 1 of 5 rows"),
        ("1 = 1", "names no column"),
        ("c > 0", "there is no column 'c'"),
    ],
)
def test_a_rule_that_the_data_breaks_is_an_error(rule, message):
    with pytest.raises(InputError, match=message):
        fitted(pl.DataFrame({"a": [1, 1, 3, 4, None], "b": [2, 3, 3, 0, 1]}), rules=[rule])


def test_a_rule_in_a_model_file_is_only_data(model, tmp_path):
    model.save(path := tmp_path / "m")
    tree = nadekit._format.container.read_model(path)
    tree["state"]["rules"][0] = "shop IN (SELECT shop FROM read_csv('rows.csv'))"
    nadekit._format.container.write_model(path, tree)
    with pytest.raises(InputError, match="is not supported"):
        nadekit.load(path)


def test_a_unique_training_row_is_never_drawn():
    X = pd.DataFrame(np.random.default_rng(0).binomial(5, 0.5, (300, 3)) / 10, columns=[*"abc"])
    counts = X.value_counts()
    drawn = set(
        fitted(X.astype({"c": "float32"})).sample(5000).astype(float).round(3).value_counts().index
    )
    assert drawn.isdisjoint(counts.index[counts == 1])
    assert drawn >= set(counts.index[counts > 2])
    assert drawn - set(counts.index)


@pytest.fixture(scope="module")
def customers():
    fake, rng, n = Faker(), np.random.default_rng(0), 400
    fake.seed_instance(0)

    def each(draw):
        return [draw() for _ in range(n)]

    return pl.DataFrame(
        {
            "customer_id": np.arange(n) + 100_001,
            "code": [f"CU-{it:05}" for it in rng.choice(10**5, n, replace=False)],
            "token": each(fake.uuid4),
            "who": each(fake.name),
            "FirstName": each(fake.first_name),
            "surname": rng.choice(["OKONKWO", "NGUYEN", "KOWALSKA"], n),
            "age": rng.integers(18, 80, n),
            "contact": pl.Series(each(fake.free_email)).scatter(np.arange(40), None),
            "x1": each(lambda: fake.numerify("+44 7### ######")),
            "mobile": rng.integers(6 * 10**9, 7 * 10**9, n),
            "home": each(fake.street_address),
            "x2": each(lambda: fake.credit_card_number("visa16")),
            "x3": each(fake.iban),
            "remark": each(fake.sentence),
            "city": rng.choice(["Paris", "Austin", "Charlotte", "Leeds"], n),
            "product name": rng.choice(["Desk Lamp", "Office Chair"], n),
            "account_balance": rng.integers(10**6, 10**7, n),
            "joined": np.datetime64("2020-01-01") + rng.integers(900, size=n),
        }
    ).rename({"home": "home address"})


ROLES = ["key"] * 3 + ["name"] * 3 + ["model", "email", "phone", "phone", "address", "card"]
ROLES += ["account", "text"] + ["model"] * 4


@pytest.mark.parametrize("library", ["polars", "pandas", "categories", "arrow"])
def test_a_customer_table_comes_back_whole_with_no_real_person(customers, library, tmp_path):
    X = {"polars": customers, "arrow": customers.to_arrow()}.get(library, customers.to_pandas())
    X = X.astype({"who": "category", "contact": "category"}) if library == "categories" else X
    with pytest.warns(DataWarning, match="'remark' looks like free text, and is left blank"):
        model = fitted(X)
    assert list(model.roles_.values()) == ROLES
    model.save(tmp_path / "m")
    drawn = nadekit.load(tmp_path / "m").sample(3000, random_state=0)
    assert type(drawn) is type(X)
    assert str(getattr(drawn, "dtypes", None)) == str(getattr(X, "dtypes", None))
    rows, stored = pl.DataFrame(drawn), (tmp_path / "m").read_bytes()
    assert rows.columns == customers.columns
    for name, role in model.roles_.items():
        real = set(customers[name].drop_nulls())
        if role != "model":
            assert real.isdisjoint(rows[name]), name
            real -= set(customers["city"])
            assert not any(
                it.encode() in stored for it in real if isinstance(it, str) and len(it) > 5
            )
        if role in ("key", "phone", "card", "account"):
            assert rows[name].n_unique() == 3000
    assert rows["customer_id"].to_list() == list(range(100_401, 103_401))
    patterns = {
        "code": r"CU-\d{5}",
        "x1": r"\+44 7\d{3} \d{6}",
        "mobile": r"6\d{9}",
        "x2": r"4\d{15}",
    }
    patterns |= {"surname": r"[A-Z]+", "FirstName": r"\S+", "contact": r"\S+@example\.\w+"}
    for name, pattern in patterns.items():
        assert all(re.fullmatch(pattern, str(it)) for it in rows[name].drop_nulls()), name
    assert {uuid.UUID(it).version for it in rows["token"]} == {4}
    assert rows["contact"].is_null().mean() == pytest.approx(0.1, abs=0.03)
    assert rows["remark"].is_null().all()


def test_roles_can_be_overridden(customers):
    X = customers.select("who", "city", "joined", "age", "customer_id", "account_balance")
    model = fitted(X, roles={"who": "model", "city": "text", "joined": "text", 3: "key"})
    rows = model.sample(500, random_state=0)
    assert rows.schema == X.schema
    assert set(rows["who"]) <= set(X["who"])
    assert rows.null_count().row(0) == (0, 500, 500, 0, 0, 0)
    with pytest.raises(InputError, match=r"'city' has the role 'text'.*roles=\{'city': 'model'\}"):
        model.sample(where="city = 'Leeds'")
    with pytest.raises(InputError, match=r"no role 'mail'. Did you mean 'email'"):
        fitted(X, roles={"who": "mail"})


def test_a_table_of_nothing_but_personal_fields(customers):
    X = customers.select("customer_id", "who", "contact")
    assert fitted(X).sample(7).schema == X.schema
    assert fitted(X).sample(0).shape == (0, 3)


@pytest.mark.parametrize(
    "keys",
    [
        np.arange(100, dtype=np.int8),
        [f"{a}{b}" for a in "ABCDEFGHIJ" for b in range(10)],
        range(0, 900, 9),
    ],
    ids=["narrow", "used up", "sparse"],
)
def test_keys_stay_new_when_their_pattern_runs_out(keys):
    X = pl.DataFrame({"id": keys, "bit": [True, False] * 50})
    new = set(fitted(X).sample(5000, random_state=0)["id"])
    assert len(new - set(X["id"])) == 5000


@pytest.mark.parametrize("remark", ["ask ann@corp.com", "SSN 123-45-6789", "call (415) 555-2671"])
def test_a_repeated_remark_with_an_address_in_it_is_not_drawn(remark):
    X = pl.DataFrame({"note": ["fine", remark] * 50, "x": range(0, 200, 2)})
    with pytest.warns(DataWarning, match="free text"):
        assert fitted(X).roles_["note"] == "text"


def test_a_repeated_customer_is_replaced_too():
    rng, fake = np.random.default_rng(0), Faker("tr_TR")
    fake.seed_instance(0)
    people = [
        (f"C{rng.integers(10**4, 10**5)}", fake.name(), int(rng.integers(10**8, 10**9)))
        for _ in range(50)
    ]
    X = pl.DataFrame(
        [people[it] for it in rng.integers(50, size=400)],
        ["customer_id", "cust_name", "ssn"],
        orient="row",
    )
    model = fitted(
        X.with_columns(x=rng.normal(size=400)), nade=NADE(max_epochs=1, kinds={"ssn": "whole"})
    )
    rows = model.sample(400, random_state=0)
    assert all(set(rows[it.name]).isdisjoint(it) for it in X)
    assert rows["customer_id"].n_unique() == X["customer_id"].n_unique()


@pytest.mark.parametrize(
    ("name", "form", "role"),
    [
        ("contact_no", "9#### #####", "phone"),
        ("mrn", "#######", "account"),
        ("order_number", "1######", "key"),
        ("nurse", "?. ?????", "name"),
        ("shipped", "0#/1#/19##", "text"),
        ("price", "$###.##", "text"),
        ("shipped", "19##-10-1#", "model"),
        ("phone_price", "1#######", "model"),
        ("amount_on_account", "1#####", "model"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*as text, and is left blank")
def test_roles_of_look_alikes(name, form, role):
    fake = Faker()
    fake.seed_instance(0)
    texts = pl.Series([fake.bothify(form) for _ in range(200)])
    X = pl.DataFrame(
        {name: texts.cast(int) if set(form) == {*"1#"} else texts, "x": np.arange(200.0) / 7}
    )
    assert fitted(X).roles_[name] == role


def test_years_are_no_key():
    assert fitted(pl.DataFrame({"year": range(1900, 2024)})).roles_ == {"year": "model"}


def test_a_table_whose_rows_would_all_be_copies_is_refused():
    with pytest.raises(InputError, match="unique in the training table"):
        fitted(pl.DataFrame({"salary": np.arange(40) * 1000})).sample(12)


def test_times_and_durations_have_rules():
    rng, n = np.random.default_rng(0), 600
    start = np.datetime64("2024-01-01", "us") + rng.integers(9000, size=n).astype("m8[m]")
    took = rng.integers(9000, size=n).astype("m8[m]").astype("m8[us]")
    X = pl.DataFrame({"start": start, "took": took, "stop": start + took})
    X = X.with_columns(pl.col("start", "stop").dt.replace_time_zone("Asia/Tokyo"))
    model = fitted(X)
    assert model.rules_ == ["stop = start + took"]
    rows = model.sample(500, where="took > INTERVAL 5 DAY")
    assert (rows["stop"] - rows["start"] == rows["took"]).all()
    assert rows["took"].min() > dt.timedelta(days=5)


def test_the_command_keeps_the_files_spelling(command):
    lines = [
        f'K{it:04};"{name}";{it % 28 + 1:02}.03.2024;{it % 50},{it % 4 * 25:02} €;{"ab"[it % 2]}'
        for it, name in enumerate(["Anna Weber", "Peter Braun", "Maria Vogel"] * 100)
    ]
    Path("in.csv").write_bytes("\r\n".join(["Nr;Name;Tag;Preis;Art", *lines, ""]).encode())
    done = command("synthesize in.csv -o out.csv --save m.nade --seed 0 --where 'Preis > 20'")
    assert "Nr: key, new keys" in done.err
    assert "Name: name, made-up values" in done.err
    command("sample m.nade -n 300 -o more.csv --given Art=a --where \"Tag < '2024-03-09'\"")
    for name in "out.csv", "more.csv":
        header, *rows, _ = Path(name).read_bytes().decode().split("\r\n")
        assert (header, len(rows)) == ("Nr;Name;Tag;Preis;Art", 300)
        assert all(
            re.fullmatch(r'K0[345]\d\d;"\w+ \w+";\d\d\.03\.2024;\d+,\d\d €;[ab]', it) for it in rows
        )
    assert "Name: name" in command("info m.nade").out
    failed = command("synthesize in.csv --rule 'Preis > 1'", status=2)
    assert re.search(
        r"in.csv, line 2, column 'Preis': the rule .* broken in \d+ of 300", failed.err
    )


def test_the_command_quotes_no_personal_cell(command):
    lines = [f"0{81241597 + 977 * it},+4477819{27435 + 31 * it},{it % 7}" for it in range(100)]
    Path("in.csv").write_text("\n".join(["ssn,mobile,x", *lines]))
    done = command("synthesize in.csv --no-formula-guard")
    assert not any(it in done.err + done.out for line in lines for it in line.split(",")[:2])
    assert all(re.fullmatch(r"0\d{8},\+447\d{9},\d", it) for it in done.out.splitlines()[1:])
