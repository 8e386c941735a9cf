"""Days in a time zone, whose midnights are not a whole number of days apart in UTC."""

import numpy as np

from nadekit._forks import uses_polars
from nadekit._typing import Array, Float64

DAY = 86_400_000_000  # In microseconds.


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
    import polars as pl

    utc = pl.Series(np.nan_to_num(moments).astype(np.int64)).cast(pl.Datetime("us", "UTC"))
    wall = utc.dt.convert_time_zone(zone).dt.replace_time_zone(None).cast(pl.Int64).to_numpy()
    return np.where(np.isnan(moments), np.nan, wall)


@uses_polars
def from_wall_clock(days: Array, zone: str) -> Array:
    """Each day's first moment, in UTC. Where clocks skip midnight, that is an hour later."""
    import polars as pl

    midnight, later = (
        pl.Series(it.ravel()).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for it in (days, days + np.timedelta64(1, "h"))
    )
    moments = midnight.fill_null(later).cast(pl.Int64)
    moments = moments.fill_null(pl.Series(days.ravel()).cast(pl.Int64))
    return moments.to_numpy().astype("M8[us]").reshape(days.shape)
