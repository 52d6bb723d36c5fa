"""Where tasks run: on this machine's threads, or on a Dask cluster."""

from typing import TYPE_CHECKING, Any, TypeAlias, Union

from cliqueml._workers.threads import Threads

if TYPE_CHECKING:
    from cliqueml._workers.cluster import Cluster

#: Both have the same methods, which `Threads` describes.
Workers: TypeAlias = Union[Threads, "Cluster"]


def choose_workers(client: Any, local: Threads) -> Workers:
    if client is None:
        return local
    try:
        from cliqueml._workers.cluster import Cluster  # Loads Dask.
    except ModuleNotFoundError:
        raise ImportError("client needs Dask. Install cliqueml's dask extra.") from None
    return Cluster(client)
