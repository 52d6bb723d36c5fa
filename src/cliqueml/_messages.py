"""The warning and exception classes, and the phrases that error messages share."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from contextvars import ContextVar
from numbers import Integral
from typing import Any

import numpy as np

from cliqueml._terminal import printable

#: Whether a run raises its notes as warnings. Unlike a warnings filter, it is safe in threads.
WARNS_OF_NOTES = ContextVar("warns_of_notes", default=True)


class CliqueWarning(UserWarning):
    """A caution about a result. Those of a run are also kept in ``Explanation.notes``."""

    def __str__(self) -> str:
        return printable(super().__str__())


class Unsupported(Exception):
    """An engine cannot run this model, and the message says why. Only this leads to a fallback."""


class OtherKind(Unsupported):
    """The model is not of the kind that an engine is for, which says little about the model."""


class TooSmall(Unsupported):
    """The engine could run the model, but predict will be done before its kernels are ready."""


class BadCellError(ValueError):
    """One cell is at fault. The message says why, and gives the fix."""


class Mismatch(Unsupported):
    """An engine's outputs are not the model's own."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def show(value: Any) -> str:
    """Write a value as a user would type it, cut to a readable length."""
    value = value.item() if isinstance(value, np.number | np.str_ | np.bool_) else value
    if isinstance(value, str):  # Text keeps its closing quote.
        return repr(value if len(value) <= 128 else f"{value[:125]}...")
    text = repr(value)
    return text if len(text) <= 130 else f"{text[:127]}..."


def listing(values: Iterable[Any], most: int = 5) -> str:
    """Write the first few values, and count the rest."""
    items = list(values)
    text = ", ".join(show(item) for item in items[:most])
    return text if len(items) <= most else f"{text} and {len(items) - most:,} more"


def suggestion(name: Any, known: Sequence[Any]) -> str:
    """Offer the closest known name, or else list the known names."""
    by_text = {str(item).casefold(): item for item in known}
    close = difflib.get_close_matches(str(name).casefold(), by_text, n=1)
    if close:
        return f"Did you mean {show(by_text[close[0]])}?"
    return f"Choose from {listing(known, 8)}."


def check_choice(argument: str, value: Any, allowed: Collection[str], other: str = "") -> str:
    """Return `value` if it is one of the allowed words."""
    if isinstance(value, str) and value in allowed:
        return value
    options = listing(allowed, len(allowed)) + (f", or {other}" if other else "")
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{argument} must be one of {options}; got {show(value)}.")


def check_integer(argument: str, value: Any, low: int, high: int | None = None) -> int:
    """Return `value` if it is a whole number within the bounds."""
    bounds = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    message = f"{argument} must be a whole number {bounds}; got {show(value)}."
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(message)
    if int(value) < low or (high is not None and int(value) > high):
        raise ValueError(message)
    return int(value)
