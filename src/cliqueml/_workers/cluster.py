"""Run tasks on a Dask cluster. Dask does all the scheduling and recovery."""

import itertools
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import cloudpickle
import sklearn
from distributed import KilledWorker, LocalCluster

from cliqueml._messages import CliqueWarning
from cliqueml._workers.threads import run_task

#: Tasks submitted ahead, per thread. It bounds the results that wait to be collected.
_AHEAD = 8
#: Seconds between looks at whether the cluster still has workers.
_PATIENCE = 10.0


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client
        threads = client.nthreads()
        self.n = max(1, sum(threads.values()))
        # Dask would keep most tasks on the first worker that holds the data, so suggest turns.
        self._turns = itertools.cycle([w for w, n in threads.items() for _ in range(n)] or [None])

    def threads_per_fit(self, n_fits: int) -> int:
        return 1

    def share(self, value: Any) -> Any:
        """Send the value as a task, not by scatter, so that it outlives the worker that holds it."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(pickle.loads, cloudpickle.dumps(value), pure=False)

    def map(self, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        config = sklearn.get_config()
        waiting = iter(tasks)
        futures: deque[Any] = deque()
        try:
            while True:
                for task in itertools.islice(waiting, _AHEAD * self.n - len(futures)):
                    worker = next(self._turns)
                    place = {"workers": [worker], "allow_other_workers": True} if worker else {}
                    futures.append(
                        self.client.submit(
                            run_task, config, True, function, *task, pure=False, **place
                        )
                    )
                if not futures:
                    return
                result = self._result_of(futures[0])
                futures.popleft()
                yield result
        except KilledWorker as error:
            raise RuntimeError(
                "A task ended every worker that tried it, most often for lack of memory. Give the "
                "workers more, or lower max_memory."
            ) from error
        finally:
            if futures:
                self.client.cancel(list(futures))

    def _result_of(self, future: Any) -> Any:
        """Dask waits without a word for workers, even for those that will never come back.

        It does so for a finished task too, if its worker ends before the result is fetched.
        """
        warned = False
        patience = _PATIENCE
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=patience)
            if future.status == "error":  # The task itself may have raised a TimeoutError.
                return future.result()
            if self.client.nthreads():
                if future.done():  # A large result may need longer to arrive.
                    patience *= 2
                continue
            cluster = self.client.cluster
            is_fixed = isinstance(cluster, LocalCluster) and not getattr(cluster, "_adaptive", None)
            if is_fixed and not cluster.workers:
                raise RuntimeError(
                    "The local cluster has no workers left. It gives up on a worker that takes "
                    "longer to restart than Dask's distributed.deploy.lost-worker-timeout. Start "
                    "a new cluster and run again; a stream keeps its finished parts."
                )
            if not warned:
                message = "The Dask cluster has no workers. The run waits until one joins."
                warnings.warn(message, CliqueWarning, stacklevel=2)
                warned = True
