"""Read dates and times in their common spellings."""

from collections.abc import Sequence

import polars as pl

from nadekit._errors import Setting
from nadekit._files.common.cells import TextColumn, nameless, without

MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:tember|t)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR = r"(?:\d{4}|\d{2})"
# With dots and a short year, only 31.01.24 is a date: 1.2.10 is a version.
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|{_DAY}\.?[-/ ]?{MONTH}\.?,?[-/ ]?{_YEAR}|{MONTH}\.? {_DAY},? {_YEAR}"
)
_TIME = (
    r"(?<minutes>\d{1,2}:\d{2})(?<seconds>:\d{2}(?:[.,]\d+)?)? ?(?<half>[ap]m)?"
    r" ?(?<zone>z|utc|gmt|[-+]\d{2}(?::?\d{2})?)?"
)
_DURATION = r"^(-?)([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$"
_DATETIME = rf"(?i)^(?<date>{_DATE})(?:(?:t|,? +){_TIME})?$".replace(r"\d", "[0-9]")
_FIELDS = r"^(?<a>[0-9]+|[a-z]+)(?:st|nd|rd|th)?\W*(?<b>[0-9]+|[a-z]+)(?:st|nd|rd|th)?\W*(?<c>\d+)$"
_DAY_OR_MONTH_FIRST = r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.]"
_DOTTED = r"^[0-9]+\."
_EIGHT_DIGITS = "^[0-9]{8}$"
# Spreadsheets count days from 30 December 1899. This range is 1927 to 2091.
SERIAL_RANGE = (10_000, 70_000)
SERIAL_OF_1970 = 25_569


def looks_like_date(text: pl.Series) -> pl.Series:
    return text.str.contains(_DATETIME)


def order_votes(text: pl.Series) -> dict[str, pl.Series]:
    """The cells that can only be day first, and those that can only be month first."""
    pair = text.str.extract_groups(r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.][0-9]").struct.unnest()
    first, second = (part.cast(pl.Int32) for part in pair)
    return {"dmy": (first > 12) & (second <= 12), "mdy": (second > 12) & (first <= 12)}


def choose_order(column: TextColumn, elsewhere: str | None) -> str:
    """Whether day or month comes first: by the column's own cells, else by the other columns."""
    text = column.text
    ambiguous = text.str.contains(_DAY_OR_MONTH_FIRST)
    if order := column.majority(order_votes(text)):
        return order
    # No country writes the month first with dots.
    if text.filter(ambiguous).str.contains(_DOTTED).all():
        return "dmy"
    if elsewhere is None:
        dmy, mdy = Setting("date_order", "dmy"), Setting("date_order", "mdy")
        problem = "may have the day or the month first. Give "
        raise column.error(ambiguous, problem, dmy, " or ", mdy, ".")
    return elsewhere


def read_dates(column: TextColumn, order: str) -> pl.Series:
    """Date if no cell has a time of day, else Datetime. A cell that is no date becomes null."""
    text = column.text
    if text.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$").all():
        return text.str.to_date("%Y-%m-%d", strict=False)
    parts = parsed(text, order)
    note = f"has a two-digit year, read as 1969 to 2068 in the order {order}. "
    remedy = ("If that is wrong, write the years in full or give ", Setting("date_order", "ymd"))
    column.warn(parts["is_short"], note, *remedy, ".")
    datetimes, zoned = nameless(parts["value"]), parts["is_zoned"]
    if not zoned.any():
        return date_if_midnight(datetimes)
    if (unzoned := datetimes.is_not_null() & ~zoned).any():
        raise column.error(unzoned, "has no time zone, but other cells do. Give it one.")
    return datetimes.dt.replace_time_zone("UTC")


def read_times(text: pl.Series, family: str) -> pl.Series:
    """Times of day such as 9:30 PM, or durations such as 29:00:05. Any other cell becomes null."""
    if family == "time":
        return nameless(parsed("1970-01-01 " + text, "ymd")["value"]).dt.time()
    sign, *fields = text.str.extract_groups(_DURATION).struct.unnest()
    hours, minutes, seconds = (field.cast(pl.Float64) for field in fields)
    total = (3600 * hours + 60 * minutes + seconds.fill_null(0)) * (1 - 2 * (sign == "-").cast(int))
    return (total * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))


def read_numbered_dates(column: TextColumn) -> pl.Series | None:
    """Dates written as 20240131 or as a spreadsheet's day counts, if all cells are such."""
    if column.text.str.contains(_EIGHT_DIGITS).all():
        return column.text.str.to_date("%Y%m%d", strict=False)
    days = column.text.cast(pl.Float64, strict=False)
    days = without(days, ~days.is_between(*SERIAL_RANGE))
    if days.null_count() > column.text.null_count():
        return None
    seconds = _seconds(days).cast(pl.Int64)
    datetimes = date_if_midnight((seconds * 1_000_000).cast(pl.Datetime("us")))
    first = datetimes.drop_nulls()[0]
    column.warn(days.is_not_null(), f"is read as a spreadsheet's day count: {first}.")
    return datetimes


def traits(text: pl.Series, orders: Sequence[str]) -> list[pl.Series]:
    """Every property of a date's text that affects how its column is read."""
    ambiguous = text.str.contains(_DAY_OR_MONTH_FIRST)
    found = [ambiguous, text.str.contains(_DOTTED), text.str.len_bytes()]
    for order in orders if ambiguous.any() else orders[:1]:
        value, *flags = parsed(text, order)
        found += [value == value.dt.truncate("1d"), *flags]
    return found + list(order_votes(text).values())


def numbered_traits(text: pl.Series) -> list[pl.Series]:
    """As `traits`, for cells that look like numbers."""
    days = text.cast(pl.Float64, strict=False)
    is_serial = days.is_between(*SERIAL_RANGE)
    return [text.str.contains(_EIGHT_DIGITS), is_serial, is_serial & (_seconds(days) % 86_400 == 0)]


def _seconds(days: pl.Series) -> pl.Series:
    return ((days - SERIAL_OF_1970) * 86_400).round()


def parsed(text: pl.Series, order: str) -> pl.DataFrame:
    """Each cell's `value` in UTC, whether its year `is_short`, and whether it `is_zoned`."""
    parts = text.str.to_lowercase().str.extract_groups(_DATETIME).struct.unnest()
    parts = parts.hstack(parts["date"].str.extract_groups(_FIELDS).struct.unnest())
    a, b, c, zone = map(pl.col, ("a", "b", "c", "zone"))
    numeric = ~pl.col("date").str.contains("[a-z]")
    is_ymd = numeric & ((a.str.len_bytes() == 4) | ((c.str.len_bytes() <= 2) & (order == "ymd")))
    is_mdy = a.str.contains("^[a-z]") | (numeric & ~is_ymd & (order == "mdy"))
    year = pl.when(is_ymd).then(a).otherwise(c)
    # All cells get one layout, with a four-digit year, for Polars to parse.
    laid_out = pl.format(
        "{}-{}-{} {}{}{} {}",
        year.str.replace("^(69|[7-9].)$", "19$1").str.replace("^(..)$", "20$1"),
        pl.when(is_mdy).then(a).otherwise(b).str.head(3),
        pl.when(is_ymd).then(c).when(is_mdy).then(b).otherwise(a),
        pl.col("minutes").fill_null("0:00"),
        pl.col("seconds").fill_null(":00").str.replace(",", "."),
        pl.col("half").fill_null(""),
        zone.str.replace("^[a-z]+", "+00").fill_null("+00"),
    ).str.replace(r"( 00?:\S*)am|( (?:1[3-9]|2.):\S*)pm", "$1$2")
    months = ("%m",) if parts.select(numeric.all()).item() else ("%m", "%b")
    clocks = ("%H:%M:%S%.f", "%I:%M:%S%.f%p")[: 1 + parts["half"].is_not_null().any()]
    forms = [f"%Y-{month}-%d {clock} %#z" for month in months for clock in clocks]
    value = pl.coalesce(laid_out.str.to_datetime(it, time_unit="us", strict=False) for it in forms)
    flags = {"is_short": year.str.len_bytes() == 2, "is_zoned": zone.is_not_null()}
    return parts.select(value=value.dt.replace_time_zone(None), **flags)


def date_if_midnight(datetimes: pl.Series) -> pl.Series:
    are_days = (datetimes == datetimes.dt.truncate("1d")).all()
    return datetimes.dt.date() if are_days else datetimes
