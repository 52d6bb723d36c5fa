"""Keep BLAS and OpenMP to one thread each, so that our own threads are the whole budget."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from cliqueml._machine import Turns


@lru_cache(maxsize=1)
def _controller(_n_modules: int) -> Any:
    """Scan the loaded libraries, which is slow, only after a new import."""
    return ThreadpoolController()


def _limit(api: str) -> Any:
    return _controller(len(sys.modules)).select(user_api=api).limit(limits=1)


class _Blas:
    """BLAS has one setting per process, so the last run to end restores it."""

    lock = Turns()
    users = 0
    limiter: Any = None


@contextmanager
def one_native_thread() -> Iterator[None]:
    """Limit BLAS for the process, and OpenMP for the calling thread."""
    with _Blas.lock:
        if not _Blas.users:
            _Blas.limiter = _limit("blas")
        _Blas.users += 1
        openmp = _limit("openmp")
    try:
        yield
    finally:
        with _Blas.lock:
            openmp.restore_original_limits()
            _Blas.users -= 1
            if not _Blas.users:
                _Blas.limiter.restore_original_limits()
