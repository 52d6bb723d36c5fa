"""When to run the stand-ins in `uncompiled.py`, and when the compiled kernels.

A process starts with the stand-ins, and changes over for good once its work would take them longer
than an allowance. Both give the same bits, so the change may come at any moment, on any thread.
"""

from collections.abc import Callable
from typing import Any

from cliqueml._engines.trees.compiler import Function, is_cached

#: Seconds. Loading cached kernels takes about the first, and compiling many times the second.
_IF_CACHED = 0.3
_IF_NOT_CACHED = 3.0
#: About what NumPy takes to move one row past one node, or to add one term.
_SECONDS_A_STEP = 5e-8

_seconds_left: float | None = None


def spend(n_steps: float, kernel: Callable[..., Any]) -> None:
    """Announce work. `kernel` shows whether an earlier process has left compiled code."""
    global _seconds_left
    if _seconds_left is None:
        _seconds_left = _IF_CACHED if is_cached(kernel) else _IF_NOT_CACHED
    _seconds_left -= n_steps * _SECONDS_A_STEP


def is_spent() -> bool:
    return _seconds_left is not None and _seconds_left <= 0


def either(kernel: Function, stand_in: Function) -> Function:
    return kernel if is_spent() else stand_in
