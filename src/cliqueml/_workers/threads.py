"""Run tasks on this machine's threads. `cluster.py` offers the same for Dask."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import joblib
import sklearn

from cliqueml._workers.native_threads import one_native_thread


def run_task(
    config: dict[str, Any], limit: bool, function: Callable[..., Any], *arguments: Any
) -> Any:
    """Run one task on one thread, with the caller's scikit-learn settings."""
    with (
        one_native_thread() if limit else nullcontext(),
        sklearn.config_context(**config),
        joblib.parallel_config(backend="sequential") if limit else nullcontext(),
    ):
        return function(*arguments)


class Threads:
    """Without `limit`, the model may start threads of its own."""

    def __init__(self, n: int, limit: bool = True) -> None:
        self.n = n
        self.limit = limit

    def threads_per_fit(self, n_fits: int) -> int:
        return max(1, self.n // n_fits)

    def share(self, value: Any) -> Any:
        return value

    def map(self, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        config = sklearn.get_config()
        if self.n == 1:
            for task in tasks:
                yield run_task(config, self.limit, function, *task)
            return
        # joblib's threads are daemons, so Ctrl-C need not wait for a fit to end.
        pool = joblib.Parallel(self.n, backend="threading", return_as="generator", batch_size=1)
        # scikit-learn swaps the warning filters from each thread, and can leave the wrong ones.
        with warnings.catch_warnings(), one_native_thread() if self.limit else nullcontext():
            warnings.filterwarnings("ignore", r"\d+ tasks .* (successfully executed|still being)")
            # scikit-learn warns of misuse if another thread has just emptied the filters.
            warnings.filterwarnings("ignore", "`sklearn.utils.parallel.delayed` should be used")
            yield from pool(
                joblib.delayed(run_task)(config, self.limit, function, *t) for t in tasks
            )
