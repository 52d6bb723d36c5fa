"""When to run the stand-ins in `uncompiled.py`, and when the compiled kernels.

A process starts with the stand-ins, and changes over to a kernel once its work would take them
longer than an allowance. Both give the same bits, so the change may come at any moment, on any thread.
"""

from typing import Any

from cliqueml._engines.compiler import Function, is_cached

#: Seconds. Loading cached kernels takes about the first, and compiling many times the second.
_IF_CACHED = 0.3
_IF_NOT_CACHED = 3.0
#: About what NumPy takes to move one row past one node, or to add one term.
_SECONDS_A_STEP = 5e-8

_seconds_left = _IF_NOT_CACHED


def spend(n_steps: float) -> None:
    global _seconds_left
    _seconds_left -= n_steps * _SECONDS_A_STEP


def prefers(kernel: Any) -> bool:
    """Each kernel is judged alone, since an earlier process may have compiled only some."""
    is_worth_loading = _seconds_left <= _IF_NOT_CACHED - _IF_CACHED
    return _seconds_left <= 0 or (is_worth_loading and is_cached(kernel))


def either(kernel: Function, stand_in: Function) -> Function:
    return kernel if prefers(kernel) else stand_in
