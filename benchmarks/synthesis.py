"""NADESynthesizer's fidelity beside NADE's and its peers', and the cost of rules and conditions.

The score is as in fidelity.py. A time also counts by its hour and weekday, and by its gap from
the first time of its row. Times are CPU seconds.
"""

import time
import warnings

import numpy as np
import polars as pl
from fidelity import PUBLISHED, detector_auc, matrices
from table_trials import read_options, run, summary
from tables import real_table, training_and_test
from timing import print_header, print_row

from nadekit import NADE
from nadekit._frames.table import Table
from nadekit._rules.finding import find_rules

OURS = "NADESynthesizer"
METHODS = [OURS, "NADE", "TabularARGN", "GaussianCopula"]
# Rules that hold in every real row. Polars checks them, and not our own code.
RULES = {
    "taxis": [
        *(
            "dropoff >= pickup",
            "total + 1e-9 >= fare + tip + tolls",
            "payment <> 'cash' OR tip = 0",
        ),
        *(["pickup_zone", "pickup_borough"], ["dropoff_zone", "dropoff_borough"]),
    ],
    "diamonds": [],
    "hotel_bookings": [
        *("days_in_waiting_list <= lead_time", ["reservation_status", "is_canceled"]),
        [f"arrival_date_{it}" for it in ("year", "month", "day_of_month", "week_number")],
    ],
}
RANGES = ['age >= 85 AND "hours.per.week" >= 50', "fnlwgt BETWEEN 200000 AND 200025"]
RANGES += ['"capital.gain" BETWEEN 30000 AND 60000', "age < 22 AND education = 'Masters'"]


def with_plain_types(frame, like):
    frame = frame.select(like.columns)
    times = [name for name, dtype in like.schema.items() if dtype.is_temporal()]
    return frame.with_columns(pl.col(times).cast(pl.Datetime("us")))


def as_features(frame):
    times = [pl.col(name) for name, dtype in frame.schema.items() if dtype.is_temporal()]
    parts = [(it.dt.hour(), it.dt.weekday(), (it - times[0]).dt.total_seconds()) for it in times]
    more = {f"part {at}": it for at, it in enumerate(it for own in parts for it in own)}
    return frame.with_columns(*(it.dt.epoch("s") % 10**9 for it in times), **more)


def score(train, drawn):
    frames = (as_features(with_plain_types(it, train)) for it in (train, drawn))
    return min(1, 2 * (1 - detector_auc(*matrices(*frames))))


def share_obeying(table, train, drawn):
    """A dependency is obeyed by a row whose values occur together in a training row."""
    rows = with_plain_types(drawn, train)
    for rule in RULES.get(table, []):
        if isinstance(rule, str):
            rows = rows.filter(pl.sql_expr(rule).fill_null(True))
        else:
            known = train.select(rule).unique().cast(rows.select(rule).schema)
            rows = rows.join(known, rule, "semi", nulls_equal=True)
    return len(rows) / len(drawn) if RULES.get(table) else np.nan


def seconds_of(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def rules_of(frame):
    table = Table(frame)
    return find_rules([table.column(at) for at in range(frame.width)])


def search_costs(name, frame, fit_seconds):
    rng = np.random.default_rng(0)
    shuffled = [pl.DataFrame(it[rng.permutation(len(it))] for it in frame) for _ in range(5)]
    counts = len(rules_of(frame)), sum(len(rules_of(it)) for it in shuffled)
    parts = (frame.sample(fraction=it, seed=0) for it in (0.25, 0.5, 1))
    times = [seconds_of(lambda part=part: rules_of(part), 3) for part in parts]
    return name, *counts, *(f"{it:.2f}" for it in times), f"{times[-1] / fit_seconds:.1%}"


def condition_costs():
    model = NADE(random_state=0).fit(next(training_and_test("adult")))
    free = seconds_of(lambda: model.sample(1000), 21)
    print_header("1,000 rows of adult where", "probability", "times the cost of free rows")
    for where in RANGES:
        ratio = seconds_of(lambda where=where: model.sample(1000, where=where), 7) / free
        print_row(f"`{where}`", f"{model.probability(where):.1e}", f"{ratio:.0f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options, searches = read_options(__doc__, METHODS, [*PUBLISHED, *RULES]), []
    print_header("table", "method", "score", "rows that obey the rules", "fit, CPU seconds")
    for table in options.tables:
        train = real_table(table) if table in RULES else next(training_and_test(table))
        for method in [it for it in options.methods if table in RULES or it.startswith("NADE")]:
            seeds = options.seeds if method.startswith("NADE") else options.seeds[:1]
            trials = [run(options, method, f"fidelity-{table}", seed, train) for seed in seeds]
            scores = [score(train, it.result) for it in trials]
            shares = [share_obeying(table, train, it.result) for it in trials]
            seconds = [it.seconds("fit", "cpu") for it in trials]
            print_row(table, method, summary(scores), summary(shares), summary(seconds, 1))
            if method == OURS and table in RULES:
                searches.append(search_costs(table, train, np.mean(seconds)))
    print()
    sizes = ("seconds for a quarter of the rows", "half", "all", "share of the fit")
    print_header("table", "rules found", "in five shuffled copies", *sizes)
    for line in searches:
        print_row(*line)
    print()
    if "adult" in options.tables and "NADE" in options.methods:
        condition_costs()
