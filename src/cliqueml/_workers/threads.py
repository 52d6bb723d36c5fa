"""Run tasks on this machine's threads. `cluster.py` offers the same for Dask."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import Context, copy_context
from functools import lru_cache, partial
from itertools import islice
from multiprocessing.pool import ThreadPool
from typing import Any

import joblib
import sklearn
from threadpoolctl import ThreadpoolController

from cliqueml._machine import Turns

#: BLAS has one setting per process, so the last task to end restores it. Each has an entry here.
_BLAS_BEFORE: list[list[tuple[Any, int]]] = []
_LIMITING = Turns()


def run_task(
    config: dict[str, Any], limit: bool, function: Callable[..., Any], *arguments: Any
) -> Any:
    """Run one task on one thread, with the caller's scikit-learn configuration."""
    with (
        _one_native_thread() if limit else nullcontext(),
        sklearn.config_context(**config),
        joblib.parallel_config(backend="sequential") if limit else nullcontext(),
    ):
        return function(*arguments)


class Threads:
    """`n` tasks run at once. Without `limit`, the model may start threads of its own."""

    def __init__(self, n: int, limit: bool = True) -> None:
        self.n = n
        self.limit = limit

    def threads_per_fit(self, n_fits: int) -> int:
        return max(1, self.n // n_fits)

    def share(self, value: Any) -> Any:
        """Give a stand-in for a large argument, so that it reaches each worker only once."""
        return value

    def map(self, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """Yield the result of each task, in order."""
        config = sklearn.get_config()
        if self.n == 1:
            for task in tasks:
                yield run_task(config, self.limit, function, *task)
            return
        # scikit-learn swaps the warning filters from each thread, and can leave the wrong ones.
        with warnings.catch_warnings(), _one_native_thread() if self.limit else nullcontext():
            # scikit-learn warns of misuse if another thread has just emptied the filters.
            warnings.filterwarnings("ignore", "`sklearn.utils.parallel.delayed` should be used")
            context = copy_context()  # So that an error in a thread is worded for the same reader.
            # These threads are daemons, so Ctrl-C need not wait for a fit to end.
            with ThreadPool(self.n) as pool:
                run = partial(_outcome, context, run_task, config, self.limit, function)
                started = (pool.apply_async(run, task) for task in tasks)
                # Results that wait to be taken cost memory, so few tasks run ahead.
                waiting = deque(islice(started, 2 * self.n))
                while waiting:
                    while not waiting[0].ready():
                        waiting[0].wait(0.1)  # Ctrl-C cannot always end a wait without a limit.
                    result, error = waiting.popleft().get()
                    if error is not None:
                        raise error
                    waiting.extend(islice(started, 1))
                    yield result


def _outcome(context: Context, *call: Any) -> tuple[Any, BaseException | None]:
    """Give a call's result or its error. The pool would lose an error such as SystemExit."""
    try:
        return context.copy().run(*call), None
    except BaseException as error:
        return None, error


@lru_cache(maxsize=1)
def _libraries(_n_modules: int) -> list[Any]:
    """Scan the loaded libraries, which is slow, only after a new import."""
    return list(ThreadpoolController().lib_controllers)


def _limit(api: str) -> list[tuple[Any, int]]:
    """Give each library with the number of threads that it had."""
    before = [(one, one.num_threads) for one in _libraries(len(sys.modules)) if one.user_api == api]
    _set_threads([(library, 1) for library, _ in before])
    return before


def _set_threads(counts: list[tuple[Any, int]]) -> None:
    for library, count in counts:
        library.set_num_threads(count)


@contextmanager
def _one_native_thread() -> Iterator[None]:
    """Limit BLAS for the process and OpenMP for this thread, so that our threads are the budget."""
    with _LIMITING:
        _BLAS_BEFORE.append(_BLAS_BEFORE[0] if _BLAS_BEFORE else _limit("blas"))
        openmp = _limit("openmp")
    try:
        yield
    finally:
        with _LIMITING:
            _set_threads(openmp)
            blas = _BLAS_BEFORE.pop()
            if not _BLAS_BEFORE:
                _set_threads(blas)
