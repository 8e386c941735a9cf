import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def orders():
    """A rule of each kind, and a few columns that have none."""
    rng, n = np.random.default_rng(0), 2000
    shop, day = rng.integers(40, size=n), np.datetime64("2024-01-01") + rng.integers(300, size=n)
    price, count = rng.lognormal(2, 0.6, n).round(2), rng.integers(1, 9, n)
    payment = rng.choice(["card", "cash", "voucher"], n, p=[0.6, 0.3, 0.1])
    tip = (rng.exponential(2, n) * (payment != "cash")).round(2)
    stock, status = rng.integers(10, 400, n), rng.choice(["open", "sent", "cancelled"], n)
    reason = pl.Series(rng.choice(["late", "dear", "other"], n))
    return pl.DataFrame(
        {
            "shop": [f"shop {it}" for it in shop],
            "region": np.array(list("NESW"))[shop % 4],
            "ordered": day,
            "due": day + rng.integers(200, size=n),
            "price": price,
            "count": count,
            "net": (price * count).round(2),
            "payment": payment,
            "tip": tip,
            "total": (price * count + tip + rng.choice([0.5, 1, 3], n)).round(2),
            "stock": stock,
            "sold": (sold := rng.binomial(stock, rng.random(n))),
            "left": stock - sold,
            "status": status,
            "reason": reason.scatter(np.flatnonzero(status != "cancelled"), None),
            "weight": rng.normal(size=n),
        }
    )
