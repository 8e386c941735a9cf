"""--scheduler. Dask is imported only if it is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nadekit._errors import InputError


@contextmanager
def connected(address: str | None, to_fit: Any = None) -> Iterator[Any]:
    """A client of the scheduler, or None without an address."""
    if address is None:
        yield None
        return
    try:
        from nadekit.dask._cluster import connect, ready
        from nadekit.dask._fitting import check_estimator
    except ImportError as error:
        raise InputError(f"--scheduler: {error}") from None
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    if to_fit is not None:
        check_estimator(to_fit)
    with connect(address) as client:
        try:
            yield ready(client)
        except (CancelledError, KilledWorker, OSError) as error:
            if isinstance(error, OSError) and client.status == "running":
                raise
            raise OSError(
                f"the cluster at {address} failed: {error}. Mend it and run the command again; "
                "a fit with --checkpoint carries on with --resume."
            ) from None
