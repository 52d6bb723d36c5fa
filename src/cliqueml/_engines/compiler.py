"""How kernels are compiled, and whether a job is large enough to wait for them.

They release the GIL and run on our own threads: Numba's ``parallel=True`` is not safe after a
fork or from two threads. There is no ``fastmath``, because thresholds can be infinite.
"""

import hashlib
import inspect
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import cache
from importlib import resources
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, TypeAlias, TypeVar, cast

import numba
from numba.core import caching, serialize
from numba.extending import register_jitable

from cliqueml._messages import TooSmall

#: In a kernel, Python and NumPy integers are the same machine word.
Int: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

#: About how many seconds it takes to load kernels from Numba's cache.
_TO_LOAD = 0.3
#: For tests and benchmarks: use the kernels for a job of any size.
FORCED = False
#: The estimated seconds that this process has spent in predict, to avoid waiting for kernels.
_spent_in_predict = 0.0


def _also_read_only(locator: Any) -> Any:
    """Numba passes over a folder that it cannot write to. Take that one too, if it has the kernel."""

    def from_function(function: Any, source: str) -> Any:
        found = locator(function, source)
        has_kernel = any(Path(found.get_cache_path()).glob(f"*.{function.__qualname__}-*.nbi"))
        return found if has_kernel else locator.from_function(function, source)

    return SimpleNamespace(from_function=from_function)


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    # The first two are the folder that the user names, and the one beside the source.
    _own = caching.CompileResultCacheImpl._locator_classes
    _locator_classes: ClassVar = [*map(_also_read_only, _own[:2]), *_own[2:]]


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A cache whose failures cost time, and never the job. Numba has no public way to ask for that."""

    _impl_class = _Storage

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Damaged machine code could crash, so store it through zlib, which verifies a checksum.
        reduce, rebuild = self._impl.reduce, self._impl.rebuild
        self._impl.reduce = lambda code: zlib.compress(serialize.dumps(reduce(code)), level=0)
        self._impl.rebuild = lambda cpu, data: rebuild(cpu, pickle.loads(zlib.decompress(data)))

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        """Numba loads and saves inside this guard. If it loads nothing, it compiles."""
        try:
            yield
        except Exception:
            with suppress(OSError):
                self.flush()  # So that the next save mends the cache.


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first use, and cache the code if any cache folder is writable.

    Numba notices edits to the function's own file only, but names its cache files after the
    function. With a digest of its package and this file in that name, edits to callees count too.
    """
    function.__qualname__ += f"_{_digest(function.__module__.rpartition('.')[0])}"
    kernel = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError, OSError):  # No folder is writable.
            kernel._cache = _Cache(function)
    return cast(Function, kernel)


@cache
def _digest(package: str) -> str:
    files = sorted(resources.files(package).iterdir(), key=str)
    sources = [one.read_bytes() for one in files if fnmatch(one.name, "[!.]*.py")]
    own = inspect.getsource(sys.modules[__name__]).encode()
    return hashlib.sha256(b"".join([*sources, own])).hexdigest()[:12]


def compiled_in_place(function: Function) -> Function:
    """For a kernel that allocates no array. It counts no references, and compiles sooner."""
    return compiled(function, _nrt=False)


def worth_waiting(kernels: list[Any], without: float, to_compile: float) -> bool:
    """Say whether the kernels will be ready sooner than a job takes `without` them, in seconds.

    Earlier small jobs count towards loading, so that a loop of them soon uses a warm cache.
    """
    missing = [kernel for kernel in kernels if not getattr(kernel, "signatures", None)]
    if FORCED or not missing or without > to_compile:
        return True
    return without + _spent_in_predict > _TO_LOAD and all(map(_is_cached, missing))


def require(kernels: list[Any], by_predict: float, to_compile: float, n_models: int) -> None:
    """Leave a job to the predict engine, unless the kernels are `worth_waiting` for.

    Each of the job's `n_models` asks, with the seconds that the whole job takes `by_predict`.
    """
    global _spent_in_predict
    if not worth_waiting(kernels, by_predict, to_compile):
        _spent_in_predict += by_predict / n_models
        raise TooSmall("the job is so small that predict is quicker than waiting for compiled code")


def _is_cached(kernel: Any) -> bool:
    """Ask for the index of the kernel's cache, which Numba offers under no public name."""
    try:
        return bool(kernel._cache._cache_file._load_index())
    except Exception:  # It has no cache, or one that cannot be read.
        return False


#: For the helpers of kernels. They count no references, so they cannot allocate arrays.
_HELPER = {"_nrt": False, "error_model": "numpy"}
inlined: Callable[[Function], Function] = register_jitable(forceinline=True, **_HELPER)
#: For a hot loop that would run short of registers inside its caller.
subroutine: Callable[[Function], Function] = register_jitable(forceinline=False, **_HELPER)
