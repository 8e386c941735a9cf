"""Time zones: their names, and their days, which are not all 24 hours long."""

import os
import re
from typing import Any

import numpy as np

from nadekit._forks import uses_polars
from nadekit._typing import Array, Float64

DAY = 86_400_000_000  # In microseconds.


def name_of(zone: Any) -> str:
    """A `tzinfo` as its name, such as Europe/Paris or +05:30; or UTC if it has none."""
    if (offset := zone.utcoffset(None)) is not None:
        hours, minutes = divmod(int(abs(offset.total_seconds())) // 60, 60)
        return f"{'-' if offset.days < 0 else '+'}{hours:02}:{minutes:02}" if offset else "UTC"
    file = re.search(r"tzfile\('(?:.*zoneinfo/)?([^/].*)'\)", repr(zone))  # dateutil's
    return str(getattr(zone, "key", None) or getattr(zone, "zone", file[1] if file else "UTC"))


def offset_seconds(zone: str) -> int | None:
    """How far ahead of UTC a zone such as +05:30 is. None for a zone with a name."""
    found = re.fullmatch(r"(?:UTC)?([-+])(\d\d):?(\d\d)?", zone)
    return found and int(found[1] + "60") * (60 * int(found[2]) + int(found[3] or 0))


def allow_in_polars(text: str) -> None:
    """If the text holds a zone such as +05:30, which Polars rejects by default, allow those."""
    if re.search(r"[-+]\d\d:(?!00)\d\d", text):
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def are_midnights(moments: Float64, zone: str | None) -> bool:
    """Whether there is a zone, and these microseconds from 1970 are midnights in it."""
    if not zone:
        return False
    import polars as pl

    try:
        return not np.nansum(to_wall_clock(moments, zone) % DAY)
    except pl.exceptions.PolarsError:  # A zone that only the caller's library knows.
        return False


@uses_polars
def to_wall_clock(moments: Float64, zone: str) -> Float64:
    if (offset := offset_seconds(zone)) is not None:
        return moments + offset * 1e6
    import polars as pl

    utc = pl.Series(np.nan_to_num(moments).astype(np.int64)).cast(pl.Datetime("us", "UTC"))
    wall = utc.dt.convert_time_zone(zone).dt.replace_time_zone(None).cast(pl.Int64).to_numpy()
    return np.where(np.isnan(moments), np.nan, wall)


@uses_polars
def from_wall_clock(days: Array, zone: str) -> Array:
    """Each day's first moment, in UTC. Where clocks skip midnight, that is an hour later."""
    if (offset := offset_seconds(zone)) is not None:
        return days - np.timedelta64(offset, "s")
    import polars as pl

    midnight, later = (
        pl.Series(it.ravel()).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for it in (days, days + np.timedelta64(1, "h"))
    )
    moments = midnight.fill_null(later).cast(pl.Int64)
    moments = moments.fill_null(pl.Series(days.ravel()).cast(pl.Int64))
    return moments.to_numpy().astype("M8[us]").reshape(days.shape)
