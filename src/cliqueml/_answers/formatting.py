"""Numbers and cells as text. `number` rounds and writes them; the rest choose its digits."""

import math
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import Column, look_like_years

#: Smaller and larger numbers get an exponent.
_SMALLEST = 1e-4
_LARGEST = 1e12
_PLURALS = ("points", "units", "minutes", "hours", "days", "weeks", "months", "years")
#: The significant digits of a value of the data.
VALUE_DIGITS = 6


def number(value: float, digits: int = 3, *, grouped: bool = True) -> str:
    """Write `digits` significant digits, and all of the whole part: 0.123, 12.3 or 12,346."""
    rounded = roughly(value, digits) + 0.0
    if not _SMALLEST <= abs(rounded) < _LARGEST:
        return f"{rounded:.{digits}g}"
    if abs(rounded) >= 10**digits:
        rounded = round(value)
    return f"{rounded:,.15g}" if grouped else f"{rounded:.15g}"


def roughly(value: float, digits: int = 3) -> float:
    """Round to significant digits, as a person would: 27,259 becomes 27,300."""
    return float(f"{value:.{digits}g}")


def numbers(values: Iterable[float]) -> list[str]:
    """Write a column in one format: all with an exponent, or none. The largest number decides."""
    column = [float(value) for value in values]
    largest = max((abs(value) for value in column if math.isfinite(value)), default=0.0)
    if largest >= _LARGEST or 0 < largest < 1e-3:
        return [f"{value:.2e}" if value else "0" for value in column]
    return [number(value) if abs(value) >= _SMALLEST else _tiny(value) for value in column]


def numbers_alike(values: Iterable[float], size: float) -> list[str]:
    """Write numbers that are to be added up. All get the decimals that give `size` three digits."""
    decimals = 2 - math.floor(math.log10(size)) if size else 0
    if decimals > 8 or size >= _LARGEST:
        return [number(value) for value in values]
    return [f"{round(value, max(0, decimals)) + 0.0:,.{max(0, decimals)}f}" for value in values]


def _tiny(value: float) -> str:
    """Write a number that would get an exponent, in a column that has none."""
    return np.format_float_positional(round(value, 8) + 0.0, 3, fractional=False, trim="-")


def percent(share: float) -> str:
    """Write a chance. A small one keeps two digits."""
    return f"{share:.1%}" if not 1e-6 < abs(share) < 0.01 else f"{number(100 * share, 2)}%"


def affixes(unit: str) -> tuple[str, str]:
    """Give what stands before and after a number: "$" leads, and "%" needs no space."""
    if unit and unicodedata.category(unit[-1]) == "Sc" and unit.replace(unit[-1], "A").isupper():
        return unit, ""
    return "", unit if unit in ("", "%", "°") else f" {unit}"


def with_unit(text: str, unit: str) -> str:
    """Put a unit to a written number, whose sign stays in front."""
    before, after = affixes(unit)
    digits = text.lstrip("+-−")
    after = after.removesuffix("s") if digits == "1" and unit in _PLURALS else after
    return f"{text.removesuffix(digits)}{before}{digits}{after}"


def value_text(value: Any, is_level: bool = False) -> str:
    """Write a value of the data, or a group's values. A number gets up to six digits."""
    if isinstance(value, tuple):
        return cell_text(tuple(map(value_text, value)))
    return told_apart(value, value, is_level)[0]


def told_apart(start: Any, end: Any, are_levels: bool = False) -> tuple[str, str]:
    """Write two values of a column. Numbers are exact, or good to four digits of the step between."""
    if are_levels:  # A postcode takes no comma.
        return cell_text(start), cell_text(end)
    both = [one for one in (start, end) if _is_number(one)]
    step = abs(float(end) - float(start)) if len(both) == 2 else 0
    grouped = not look_like_years(both)
    return _rounded_value(start, step, grouped), _rounded_value(end, step, grouped)


def _is_number(value: Any) -> bool:
    return (pd.api.types.is_integer(value) or pd.api.types.is_float(value)) and math.isfinite(value)


def _rounded_value(value: Any, step: float, grouped: bool) -> str:
    if not _is_number(value):
        return cell_text(value.replace(tzinfo=None) if isinstance(value, datetime) else value)
    if pd.api.types.is_integer(value):
        return f"{value:,}" if grouped else str(value)
    value = float(value)
    if not value % 1:
        return number(value, 15, grouped=grouped)
    short = roughly(value, VALUE_DIGITS)
    is_typed = math.isclose(short, value, rel_tol=1e-13) or float(np.float32(short)) == value
    if is_typed or not step:
        return number(value, VALUE_DIGITS, grouped=grouped)
    return number(round(value, max(0, 3 - math.floor(math.log10(step)))), 15, grouped=grouped)


def axis_text(column: Column, value: float) -> str:
    """Write a value on the scale of a column's `floats`, where dates are seconds."""
    is_date = column.keys.dtype.kind == "M"
    if is_date:
        return str(pd.Timestamp(value, unit="s").date())
    if column.kind == "date":
        return cell_text(pd.Timedelta(seconds=value).round("s" if abs(value) > 10 else "ms"))
    return number(value, grouped=not look_like_years([round(value)]))


def cell_text(value: Any) -> str:
    """Write a label or a level as it is, or a group's cells."""
    if isinstance(value, tuple):
        texts = [*map(cell_text, value[:4]), "…"]
        return f"({', '.join(texts[: len(value)])})"
    if pd.isna(value):
        return "missing"
    return str(value).removesuffix(".0" if pd.api.types.is_float(value) else " 00:00:00")


def listed(items: Iterable[Any], most: int = 5) -> str:
    """Write "a, b and 3 more"."""
    names = list(items)
    more = f"{len(names) - most + 1:,} more"
    return joined(names if len(names) <= most else [*names[: most - 1], more])


def joined(items: Iterable[Any]) -> str:
    """Write "a, b and c"."""
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def capitalised(text: str) -> str:
    """Start a sentence, and leave the capitals of any name in it as they are."""
    return text[:1].upper() + text[1:]


def format_ratio(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 9.95 else f"{roughly(ratio, 2):,.0f}×"
