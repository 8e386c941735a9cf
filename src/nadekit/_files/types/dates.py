"""Read dates and times in their common spellings."""

from collections.abc import Sequence

import polars as pl

from nadekit._errors import Setting
from nadekit._files.common.cells import TextColumn, without

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTHS = {"sept": 9} | {
    spelling: number for number, name in enumerate(_MONTH_NAMES, 1) for spelling in (name, name[:3])
}
_MONTH = f"(?:{'|'.join(_MONTHS)})"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR = r"(?:\d{4}|\d{2})"
_DATE = "|".join(
    [
        r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
        rf"\d{{1,2}}[-/]\d{{1,2}}[-/]{_YEAR}",
        # With dots and a short year, only 31.01.24: 1.2.10 is a version.
        r"\d{1,2}\.\d{1,2}\.\d{4}|\d{2}\.\d{2}\.\d{2}",
        rf"{_DAY}\.?[-/ ]?{_MONTH}\.?,?[-/ ]?{_YEAR}",
        rf"{_MONTH}\.? {_DAY},? {_YEAR}",
    ]
)
_TIME = (
    r"(?<hour>\d{1,2}):(?<minute>\d{2})(?::(?<second>\d{2})(?:[.,](?<fraction>\d+))?)?"
    r" ?(?<half>[ap]m)? ?(?<zone>z|utc|gmt|[-+]\d{2}(?::?\d{2})?)?"
)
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
    if not ambiguous.any():
        return "dmy"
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
    parts = _parts(text).with_columns(**_calendar_fields(order))
    note = f"has a two-digit year, read as 1969 to 2068 in the order {order}. "
    remedy = ("If that is wrong, write the years in full or give ", Setting("date_order", "ymd"))
    column.warn(parts["year"].str.len_bytes() == 2, note, *remedy, ".")
    datetimes = parts.select(_datetime()).to_series()
    zoned = parts["zone"].is_not_null()
    if not zoned.any():
        return _date_if_midnight(datetimes)
    if (unzoned := datetimes.is_not_null() & ~zoned).any():
        raise column.error(unzoned, "has no time zone, but other cells do. Give it one.")
    return datetimes.dt.replace_time_zone("UTC")


def read_numbered_dates(column: TextColumn) -> pl.Series | None:
    """Dates written as 20240131 or as a spreadsheet's day counts, if all cells are such."""
    if column.text.str.contains(_EIGHT_DIGITS).all():
        return column.text.str.to_date("%Y%m%d", strict=False)
    days = column.text.cast(pl.Float64, strict=False)
    days = without(days, ~days.is_between(*SERIAL_RANGE))
    if days.null_count() > column.text.null_count():
        return None
    seconds = _seconds(days).cast(pl.Int64)
    datetimes = _date_if_midnight((seconds * 1_000_000).cast(pl.Datetime("us")))
    first = datetimes.drop_nulls()[0]
    column.warn(days.is_not_null(), f"is read as a spreadsheet's day count: {first}.")
    return datetimes


def traits(text: pl.Series, orders: Sequence[str]) -> list[pl.Series]:
    """Every property of a date's text that affects how its column is read."""
    parts, ambiguous = _parts(text), text.str.contains(_DAY_OR_MONTH_FIRST)
    found = [ambiguous, text.str.contains(_DOTTED), parts["zone"].is_null()]
    for order in orders if ambiguous.any() else orders[:1]:
        fields = parts.with_columns(**_calendar_fields(order))
        datetimes = fields.select(_datetime()).to_series()
        found += [fields["year"].str.len_bytes() == 2, datetimes == datetimes.dt.truncate("1d")]
    return found + list(order_votes(text).values())


def numbered_traits(text: pl.Series) -> list[pl.Series]:
    """As `traits`, for cells that look like numbers."""
    days = text.cast(pl.Float64, strict=False)
    is_serial = days.is_between(*SERIAL_RANGE)
    return [text.str.contains(_EIGHT_DIGITS), is_serial, is_serial & (_seconds(days) % 86_400 == 0)]


def _seconds(days: pl.Series) -> pl.Series:
    return ((days - SERIAL_OF_1970) * 86_400).round()


def _parts(text: pl.Series) -> pl.DataFrame:
    parts = text.str.to_lowercase().str.extract_groups(_DATETIME).struct.unnest()
    return parts.hstack(parts["date"].str.extract_groups(_FIELDS).struct.unnest())


def _calendar_fields(order: str) -> dict[str, pl.Expr]:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    numeric = ~pl.col("date").str.contains("[a-z]")
    year_first = numeric & (
        (a.str.len_bytes() == 4) | ((c.str.len_bytes() <= 2) & (order == "ymd"))
    )
    month_first = a.str.contains("^[a-z]") | (numeric & ~year_first & (order == "mdy"))
    month = pl.when(month_first).then(a).otherwise(b)
    return {
        "year": pl.when(year_first).then(a).otherwise(c),
        "month": month.replace({name: str(number) for name, number in _MONTHS.items()}),
        "day": pl.when(year_first).then(c).when(month_first).then(b).otherwise(a),
    }


def _datetime() -> pl.Expr:
    def number(cells: pl.Expr) -> pl.Expr:
        return cells.cast(pl.Int64, strict=False).fill_null(0)

    year, hour = number(pl.col("year")), number(pl.col("hour"))
    minute, second = number(pl.col("minute")), number(pl.col("second"))
    century = pl.when(pl.col("year").str.len_bytes() > 2).then(0).when(year < 69).then(2000)
    day = pl.format("{}-{}-{}", year + century.otherwise(1900), "month", "day")
    half = pl.col("half")
    hours = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * number(half == "pm"))
    zone = pl.col("zone").str.replace(":", "").str.pad_end(5, "0")
    offset = number(zone.str.slice(1, 2)) * 60 + number(zone.str.slice(3, 2))
    offset = pl.when(zone.str.starts_with("-")).then(-offset).otherwise(offset)
    clock = pl.duration(
        hours=hours,
        minutes=minute - offset,
        seconds=second,
        microseconds=number(pl.col("fraction").str.pad_end(6, "0").str.head(6)),
    )
    midnight = day.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us"))
    return pl.when((hour < 24) & (minute < 60) & (second < 61)).then(midnight + clock)


def _date_if_midnight(datetimes: pl.Series) -> pl.Series:
    return datetimes.dt.date() if (datetimes == datetimes.dt.truncate("1d")).all() else datetimes
