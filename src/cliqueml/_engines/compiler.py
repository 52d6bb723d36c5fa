"""How kernels are compiled, and whether a job is large enough to wait for them.

They release the GIL and run on our own threads: Numba's ``parallel=True`` is not safe after a
fork or from two threads. There is no ``fastmath``, because thresholds can be infinite.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.extending import register_jitable

#: In a kernel, Python and NumPy integers are the same machine word.
Int: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

#: Seconds. Loading cached kernels takes about the first, and compiling them at least the second.
_TO_LOAD = 0.3
_TO_COMPILE = 3.0
#: For tests and benchmarks: True chooses every kernel, and False every stand-in.
FORCED: bool | None = None
_KERNELS: list[Any] = []


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first use, and cache the code if any cache folder is writable.

    Numba notices edits to the function's own file only, but names its cache files after the
    function. With a digest of its folder and this file in that name, edits to callees count too.
    """
    source = Path(function.__code__.co_filename)
    modules = [*sorted(source.parent.glob("[!.]*.py")), Path(__file__)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in modules)).hexdigest()[:12]
    function.__qualname__ += f"_{digest}"
    kernel = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError, OSError):  # No folder is writable, or a file is in use.
            kernel.enable_caching()
            for path in Path(kernel.stats.cache_path).glob(f"{source.stem}.*.nb[ic]"):
                if digest not in path.name:
                    path.unlink(missing_ok=True)
    _KERNELS.append(kernel)
    return cast(Function, kernel)


def compiled_in_place(function: Function) -> Function:
    """For a kernel that allocates no array. It counts no references, and compiles sooner."""
    return compiled(function, _nrt=False)


@dataclass(frozen=True)
class Choice:
    """Which kernels one engine runs. It names the `skipped` ones, so it pickles without code."""

    skipped: frozenset[str]

    def has(self, kernel: Any) -> bool:
        return _name(kernel) not in self.skipped

    def either(self, kernel: Function, stand_in: Function) -> Function:
        return kernel if self.has(kernel) else stand_in


def choose(seconds: float) -> Choice:
    """Choose among the imported kernels, for a whole job that takes this long without them.

    Each is judged alone, since an earlier process may have compiled only some.
    """
    return Choice(frozenset(_name(kernel) for kernel in _KERNELS if not _pays(kernel, seconds)))


def _pays(kernel: Any, seconds: float) -> bool:
    if FORCED is not None:
        return FORCED
    is_loaded = bool(getattr(kernel, "overloads", None))
    return is_loaded or seconds > _TO_COMPILE or (seconds > _TO_LOAD and _is_cached(kernel))


def _name(kernel: Any) -> str:
    return f"{kernel.__module__}.{kernel.__name__}"


def _is_cached(kernel: Any) -> bool:
    folder = None if numba.config.DISABLE_JIT else kernel.stats.cache_path
    name = f"{kernel.__module__.rpartition('.')[2]}.{kernel.__qualname__}"
    return folder is not None and any(Path(folder).glob(f"{name}-*.nbi"))


#: For the helpers of kernels. They count no references, so they cannot allocate arrays.
_HELPER = {"_nrt": False, "error_model": "numpy"}
inlined: Callable[[Function], Function] = register_jitable(forceinline=True, **_HELPER)
#: For a hot loop that would run short of registers inside its caller.
subroutine: Callable[[Function], Function] = register_jitable(forceinline=False, **_HELPER)
