"""Keep BLAS and OpenMP to one thread each, so that our own threads are the whole budget."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from cliqueml._machine import Turns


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


class _Blas:
    """BLAS has one setting per process, so the last run to end restores it."""

    lock = Turns()
    users = 0
    before: Any = None


@contextmanager
def one_native_thread() -> Iterator[None]:
    """Limit BLAS for the process, and OpenMP for the calling thread."""
    with _Blas.lock:
        if not _Blas.users:
            _Blas.before = _limit("blas")
        _Blas.users += 1
        openmp = _limit("openmp")
    try:
        yield
    finally:
        with _Blas.lock:
            _set_threads(openmp)
            _Blas.users -= 1
            if not _Blas.users:
                _set_threads(_Blas.before)
