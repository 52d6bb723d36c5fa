"""One column of any table, in a form that can be sorted and compared."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from cliqueml._typing import Array

Kind = Literal["number", "date", "level"]

#: The start of a date or a month in text, such as "2024-01-31" or "2024-01".
ISO_DATE = re.compile(r"\d{4}-\d\d(-\d|$)")
_MOST_CATEGORIES = 100
_NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal"}
_DATE_OBJECTS = {"date", "datetime", "datetime64"}


@dataclass(frozen=True)
class Column:
    """A column's values, whatever library holds it.

    `keys` holds numbers as they are, dates and durations as ``datetime64`` (UTC) or
    ``timedelta64``, and levels (text, categories, booleans) as objects. Keys mean nothing
    where `missing` is set.
    """

    kind: Kind
    keys: Array
    missing: Array
    #: Whether these times had a zone, so that their keys are not as the caller reads them.
    had_zone: bool = False

    def take(self, rows: Array) -> Column:
        return Column(self.kind, self.keys[rows], self.missing[rows], self.had_zone)

    def codes(self) -> Array:
        """Number the distinct values in ascending order, with missing last."""
        present = self.keys[~self.missing]
        if self.kind == "level":
            seen, levels = pd.factorize(present)
            ranks = np.argsort(np.argsort([str(level) for level in levels], kind="stable"))[seen]
        else:
            levels, ranks = np.unique(present, return_inverse=True)
        codes = np.full(len(self.keys), len(levels), dtype=np.intp)
        codes[~self.missing] = ranks
        return codes

    def floats(self) -> Array:
        """Give numbers, or dates as seconds, with NaN for missing."""
        keys = self.keys
        if self.kind == "date":
            keys = (keys - np.zeros((), keys.dtype)) / np.timedelta64(1, "s")
        return np.where(self.missing, np.nan, keys.astype(np.float64))

    def matches(self, other: Column, slots: Array) -> Array:
        """Say whether row ``i`` is sure to hold the same value as ``other[slots[i, m]]``."""
        own_gap = self.missing[:, None]
        other_gap = other.missing[slots]
        if self.kind != other.kind or self.keys.dtype.kind + other.keys.dtype.kind in ("Mm", "mM"):
            return np.asarray(own_gap & other_gap)
        same = (self.keys[:, None] == other.keys[slots]) & ~own_gap & ~other_gap
        if self.kind == "level" and not other.missing.all():
            return np.asarray(same)  # An encoder may tell None from NaN, so let the model decide.
        return np.asarray(same | (own_gap & other_gap))


def is_identifier(column: Column) -> bool:
    """Say whether a column is text with many rare values, as names and addresses are."""
    if column.kind != "level":
        return False
    present = column.keys[~column.missing]
    return len(pd.unique(present)) > min(len(present) / 2, _MOST_CATEGORIES)


def column_from_numbers(values: Array) -> Column:
    """Wrap a NumPy array of integers or floats."""
    missing = np.isnan(values) if values.dtype.kind == "f" else np.zeros(len(values), bool)
    return Column("number", values, missing)


def column_from_series(series: pd.Series, name: Any) -> Column:
    """Work out a column's kind and keys."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return column_from_numbers(series.to_numpy())
    if dtype.kind == "c":
        raise TypeError(f"Column {name!r} holds complex numbers. Split it into two real columns.")
    if isinstance(dtype, pd.SparseDtype):
        return column_from_series(pd.Series(series.to_numpy()), name)
    missing = series.isna().to_numpy()
    held = pd.api.types.infer_dtype(series, skipna=True) if dtype == np.dtype(object) else ""
    if dtype.kind in "iuf":
        keys = series.to_numpy(dtype=getattr(dtype, "numpy_dtype", float), na_value=0)
        return Column("number", keys, missing | (keys != keys))
    if held in _NUMBER_OBJECTS:
        return column_from_numbers(series.where(~missing, np.nan).to_numpy(dtype=float))
    if dtype.kind == "m":
        return Column("date", pd.TimedeltaIndex(series).to_numpy(), missing)
    if dtype.kind == "M" or held in _DATE_OBJECTS:
        stamps = pd.DatetimeIndex(pd.to_datetime(series, utc=True))
        zone = getattr(series.iloc[missing.argmin()], "tzinfo", None) if len(series) else None
        return Column("date", stamps.tz_localize(None).to_numpy(), missing, zone is not None)
    if isinstance(dtype, pd.PeriodDtype):
        return Column("date", series.dt.start_time.to_numpy(), missing)
    keys = series.to_numpy(dtype=object, copy=True)
    keys[missing] = None
    if held == "mixed" and not all(map(pd.api.types.is_hashable, keys)):
        raise TypeError(
            f"Column {name!r} holds lists, dicts or arrays, but each cell of a table argument must "
            "be a string, a number or a date. Give each part a column of its own, or drop the column."
        )
    return Column("level", keys, missing)


def is_valid_text(text: str) -> bool:
    """Rule out a lone surrogate, which is half of a character and has no UTF-8."""
    return text.isascii() or text == text.encode(errors="replace").decode()


def look_like_years(numbers: Any) -> bool:
    """Say whether these numbers are best written without a comma, as 1998 is."""
    x = np.asarray(numbers, dtype=float)
    return bool((np.isnan(x) | ((x >= 1800) & (x <= 2100))).all())
