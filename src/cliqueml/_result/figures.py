"""Numbers and cells as text."""

import math
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.rules import format_value
from cliqueml._data.column import Column


def number(value: float) -> str:
    """Write three significant digits, without an exponent where that is readable."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def numbers(values: Iterable[float]) -> list[str]:
    """Write a column in one format: all with an exponent, or none. The largest number decides."""
    column = [float(value) for value in values]
    largest = max((abs(value) for value in column if math.isfinite(value)), default=0.0)
    if largest >= 1e12 or 0 < largest < 1e-3:
        return [f"{value:.2e}" if value else "0" for value in column]
    return [_plain(value) for value in column]


def _plain(value: float) -> str:
    if abs(value) >= 999.5:
        return f"{value:,.0f}"
    return np.format_float_positional(round(value, 8) + 0.0, 3, fractional=False, trim="-")


def percent(share: float) -> str:
    """Write a chance. A small one keeps two digits."""
    return f"{share:.1%}" if not 1e-6 < abs(share) < 0.01 else f"{100 * share:.2g}%"


def affixes(unit: str) -> tuple[str, str]:
    """Give what stands before and after a number: "$" leads, and "%" needs no space."""
    if unit and unicodedata.category(unit[-1]) == "Sc" and unit.replace(unit[-1], "A").isupper():
        return unit, ""
    return "", unit if unit in ("", "%", "°") else f" {unit}"


def with_unit(text: str, unit: str) -> str:
    """Put a unit to a written number, whose sign stays in front."""
    before, after = affixes(unit)
    digits = text.lstrip("+-−")
    return f"{text.removesuffix(digits)}{before}{digits}{after}"


def told_apart(start: Any, end: Any, are_levels: bool = False) -> tuple[str, str]:
    """Write two cells of a column. Numbers are exact, or good to four digits of the step between."""
    if are_levels:  # A postcode takes no comma.
        return cell_text(start), cell_text(end)
    both = [one for one in (start, end) if isinstance(one, int | float)]
    step = abs(end - start) if len(both) == 2 else 0
    comma = "," * any(abs(one) >= 10_000 for one in both)  # Years have none.
    return _cell_number(start, step, comma), _cell_number(end, step, comma)


def _cell_number(value: Any, step: Any, comma: str) -> str:
    if isinstance(value, datetime):
        return cell_text(value.replace(tzinfo=None))
    if not isinstance(value, int | float) or isinstance(value, bool) or not math.isfinite(value):
        return cell_text(value)
    if isinstance(value, int):
        return f"{value:{comma}}"
    short = float(f"{value:.6g}") if value % 1 else 0.0
    is_typed = math.isclose(short, value, rel_tol=1e-13) or float(np.float32(short)) == value
    if value % 1 and is_typed:
        value = short
    elif value % 1:
        size = step if 0 < step < math.inf else abs(value)
        value = round(value, max(0, 3 - math.floor(math.log10(size))))
    return f"{value + 0.0:{comma}.15g}"


def axis_text(column: Column, value: float) -> str:
    """Write a value on the scale of a column's `floats`, where dates are seconds."""
    is_date = column.keys.dtype.kind == "M"
    if is_date:
        return str(pd.Timestamp(value, unit="s").date())
    if column.kind == "date":
        return format_value(pd.Timedelta(seconds=value).round("s" if abs(value) > 10 else "ms"))
    return number(value) if abs(value) >= 9999.5 else number(value).replace(",", "")


def cell_text(value: Any) -> str:
    """Write a cell of the data, or a group's cells."""
    if isinstance(value, tuple):
        return f"({', '.join(map(cell_text, value[:4]))}{', …' * (len(value) > 4)})"
    if pd.isna(value):
        return "missing"
    return str(value).removesuffix(".0") if pd.api.types.is_float(value) else format_value(value)


def listed(items: Iterable[Any], most: int = 5) -> str:
    """Write "a, b and 3 more"."""
    names = list(items)
    more = f"{len(names) - most + 1:,} more"
    return joined(names if len(names) <= most else [*names[: most - 1], more])


def joined(items: Iterable[Any]) -> str:
    """Write "a, b and c"."""
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last
