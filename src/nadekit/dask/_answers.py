"""Have the cluster work on a stream of chunks, and hand back the answers in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import distributed

from nadekit.dask._cluster import shared, submit, threads

T = TypeVar("T")

_ONE_AT_A_TIME = threading.Lock()


def in_order(
    client: Any, model: Any, jobs: Iterable[tuple[T, Callable[[Any], Any]]]
) -> Iterator[tuple[T, Callable[[], Any]]]:
    """For each (tag, work), the tag and a call that waits for `work(model)`.

    Only a few chunks are ahead at any time, so memory follows the cluster and not the data.
    """
    held, n_ahead = shared(client, model), len(set(threads(client))) + 1
    pending: deque[tuple[T, Any]] = deque()
    for tag, work in jobs:
        pending.append((tag, submit(client, _on_every_thread, work, held).result))
        if len(pending) > n_ahead:
            yield pending.popleft()
    while pending:
        yield pending.popleft()


def _on_every_thread(work: Callable[[Any], Any], model: Any) -> Any:
    # The work records its warnings, which only one thread of a process can do at a time.
    with _ONE_AT_A_TIME:
        return work(model.set_params(n_jobs=distributed.get_worker().state.nthreads))
