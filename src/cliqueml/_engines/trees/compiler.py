"""How kernels are compiled.

They release the GIL and run on our own threads: Numba's ``parallel=True`` is not safe after a
fork or from two threads. There is no ``fastmath``, because thresholds can be infinite.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba

#: In a kernel, Python and NumPy integers are the same machine word.
Int: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use, and cache the code if any cache folder is writable."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy"))
    except RuntimeError:
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy"))
