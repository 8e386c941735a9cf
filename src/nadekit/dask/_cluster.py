"""The client, its workers, and small ways of giving them work."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import distributed

import nadekit
from nadekit._errors import InputError

T = TypeVar("T")

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 10, 60
_FAN_IN = 8
_ONE_AT_A_TIME = threading.Lock()


def connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address} ({error}). Give the address that it "
            "printed when it started, such as tcp://HOST:8786."
        ) from None


def ready(client: Any) -> Any:
    """`client` or the current one, once it has workers that run this release."""
    try:
        client = client or distributed.get_client()
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    except ValueError:
        raise InputError(
            "there is no Dask client. Start one with dask.distributed.Client(), or give client=."
        ) from None
    except TimeoutError:
        raise InputError("the Dask cluster has no workers. Start some, and try again.") from None

    def release() -> str | None:  # Local, so that a worker without nadekit can unpickle it.
        from importlib import import_module, util

        return import_module("nadekit").__version__ if util.find_spec("nadekit") else None

    for worker, found in client.run(release, on_error="ignore").items():
        if found != nadekit.__version__:
            raise InputError(
                f"the worker {worker} has {f'nadekit {found}' if found else 'no nadekit'}. "
                f"Install nadekit {nadekit.__version__} on every worker."
            )
    return client


def threads(client: Any) -> list[str]:
    """A worker's address for each thread of the cluster, with every worker's first ones first."""
    places = [(rank, worker) for worker, n in client.nthreads().items() for rank in range(n)]
    return [worker for _, worker in sorted(places)]


def near(replica: int, workers: list[str]) -> dict[str, Any]:
    """Options that keep a replica's tasks on one worker for as long as it lives."""
    if not workers:
        return {}
    return {"workers": [workers[replica % len(workers)]], "allow_other_workers": True}


def submit(client: Any, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with warnings.catch_warnings():
        # Scattering, which Dask advises, would lose the arguments with the worker that had them.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(function, *arguments, pure=False, **options)


def shared(client: Any, value: object) -> Any:
    """A future of `value`, which is sent once and outlives any worker."""
    return submit(client, _as_it_is, value)


def merged(parts: Sequence[T], merge: Callable[..., T]) -> T:
    """Merge a few parts at a time, in their order, so that no task needs them all."""
    while len(parts) > 1:
        parts = [merge(*parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    return parts[0]


def _as_it_is(value: T) -> T:
    return value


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
        model.n_jobs = distributed.get_worker().state.nthreads
        return work(model)
