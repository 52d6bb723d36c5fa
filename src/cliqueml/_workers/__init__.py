"""Where tasks run: on this machine's threads, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from cliqueml._workers.threads import Threads


class Workers(Protocol):
    """`n` tasks run at once, and a task that runs alone may use `threads_per_fit(1)` threads."""

    n: int

    def threads_per_fit(self, n_fits: int) -> int: ...

    def share(self, value: Any) -> Any:
        """Give a stand-in for a large argument, so that it reaches each worker only once."""

    def map(self, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """Yield the result of each task, in order."""


def choose_workers(client: Any, local: Threads) -> Workers:
    if client is None:
        return local
    try:
        from cliqueml._workers.cluster import Cluster  # Loads Dask.
    except ModuleNotFoundError:
        raise ImportError("client needs Dask. Install cliqueml's dask extra.") from None
    return Cluster(client)
