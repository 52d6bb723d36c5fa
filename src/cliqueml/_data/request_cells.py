"""Convert a request's cells to the type of the reference's column.

Each cell is converted by its own value and that type: never by its neighbours, and never by a guess.
"""

import datetime
import math
from collections.abc import Collection
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import ISO_DATE, is_valid_text
from cliqueml._data.frames import is_like, storage_of
from cliqueml._data.inputs import cast_like
from cliqueml._data.table import Table
from cliqueml._messages import BadCellError, listing, show
from cliqueml._typing import Array

_FLAGS = {True: True, False: False, "true": True, "false": False, "1": True, "0": False}
#: What each kind of column holds, and what a request may pass for it.
_WANTED = {
    "number": ("numbers", "numbers"),
    "flag": ("True or False", "True or False"),
    "level": ("text", "text"),
    "date": ("dates or times", "dates or times, or ISO text such as '2024-01-31'"),
}


def as_cells(values: Any) -> Array:
    """Copy values as Python objects, with None for every kind of missing value."""
    cells = np.array(values, dtype=object)
    cells[pd.isna(cells)] = None
    return cells


class ColumnType:
    """Casts values to the type of one column. Integers become floats only where they must.

    `levels` are those of the reference, where its `example` rows may lack some.
    """

    def __init__(self, example: Table, j: int, levels: Collection[Any] = ()) -> None:
        self.name = example.names[j]
        series = example.series(j)
        self.dtype: Any = series.dtype
        self.kind: str = example.column(j).kind
        present = series if example.holds_plain_numbers(j) else series.dropna()
        self.sample = present.iloc[:1]
        self.first = next(iter(self.sample), None)
        # An imputer tells None from NaN.
        self.missing = np.nan if len(present) == len(series) else series[series.isna()].iloc[0]
        self.codes: dict[Any, int] | None = None
        if isinstance(self.dtype, pd.CategoricalDtype):
            levels = self.dtype.categories.tolist()
            self.codes = {level: k for k, level in enumerate(levels)}
            self.first = next(iter(levels), None)
        elif isinstance(self.first, bool | np.bool_):
            self.kind = "flag"
        self.levels = {*levels, *present} if self.kind == "level" else set()

    def of_series(self, series: pd.Series) -> Any:
        if is_like(self.dtype, series.dtype):
            return storage_of(series)
        if (
            self.kind == "number"
            and isinstance(series.dtype, np.dtype)
            and series.dtype.kind in "iuf"
        ):
            return self._of_numbers(series.to_numpy())
        return self.cast(as_cells(series))

    def cast(self, cells: Array) -> Any:
        """Turn objects, with None for a missing value, into a NumPy or pandas array."""
        values = [self._converted(cell) for cell in cells]
        if self.codes is not None:
            return self._of_categories(values)
        if self.kind == "number":
            are_integers = all(isinstance(value, int) for value in values)
            numbers = np.array(values, dtype=None if are_integers else np.float64)
            return self._of_numbers(
                numbers.astype(np.float64) if numbers.dtype == object else numbers
            )
        if self.dtype == np.dtype(bool) and None in values:
            return np.array(values, dtype=np.float64)
        if self.kind == "date" and self.dtype != np.dtype(object):
            return storage_of(pd.Series(values, dtype=object).astype(self.dtype))
        values = [self.missing if value is None else value for value in values]
        is_plain = isinstance(self.dtype, np.dtype)
        return np.array(values, self.dtype) if is_plain else pd.array(values, self.dtype)

    def _converted(self, cell: Any) -> Any:
        """Convert one cell. Empty text is missing, as in a CSV file, unless the column holds text."""
        if cell is None or (isinstance(cell, str) and not cell and not isinstance(self.first, str)):
            return None
        try:
            return getattr(self, f"_{self.kind}")(cell)
        except BadCellError as error:
            raise ValueError(f"Column {show(self.name)} of X has {show(cell)}. {error}") from None
        except (TypeError, ValueError, OverflowError, KeyError):
            holds, wanted = _WANTED[self.kind]
            holds, wanted = (holds, wanted) if self.codes is None else ("categories", "categories")
            raise ValueError(
                f"Column {show(self.name)} holds {holds} in the reference, such as "
                f"{show(self.first)}, but X has {show(cell)}. Pass {wanted}, or None for a missing value."
            ) from None

    def _number(self, cell: Any) -> int | float:
        number = float(cell)
        if isinstance(cell, int | np.integer) or (isinstance(cell, str) and cell.isdecimal()):
            return int(cell)  # A float would round a long one.
        return number

    def _flag(self, cell: Any) -> bool:
        return _FLAGS[cell.lower() if isinstance(cell, str) else cell]

    def _level(self, cell: Any) -> Any:
        """Find the cell's level, however it is spelt: 202, 202.0 and "202" are the same code."""
        if cell in self.levels:
            return cell
        if isinstance(cell, str):
            if not is_valid_text(cell):
                raise BadCellError("That is no valid text: it holds half of a character. Mend it.")
            if isinstance(self.first, str):
                return cell
        is_number = isinstance(cell, Number) and not isinstance(cell, bool | np.bool_)
        text = str(int(cell)) if is_number and float(cell).is_integer() else str(cell)  # type: ignore[arg-type,call-overload]
        matches = self._spellings.get(text) or self._spellings.get(_meaning(cell), [])
        if len(matches) > 1:
            raise BadCellError(
                f"That could be {listing(sorted(map(str, matches)))}. Pass it as text."
            )
        if matches:
            return matches[0]
        if isinstance(self.first, str):
            return text
        if isinstance(self.first, Number) and not is_number:
            return self._number(cell)
        return cell

    @cached_property
    def _spellings(self) -> dict[Any, list[Any]]:
        """The levels by their text, and by the number or flag that a CSV reader would make of it."""
        found: dict[Any, list[Any]] = {}
        for level in self.levels:
            for key in {str(level), _meaning(level)}:
                found.setdefault(key, []).append(level)
        return found

    def _date(self, cell: Any) -> Any:
        if isinstance(cell, Number):
            raise TypeError("A number's unit of time is not known.")
        if self.dtype.kind == "m":
            return pd.Timedelta(cell).floor(self._unit)
        if isinstance(cell, str) and not ISO_DATE.match(cell):
            raise ValueError("The order of the day and the month is not known.")
        stamp = cell.start_time if isinstance(cell, pd.Period) else pd.Timestamp(cell)
        zone = getattr(self.first, "tzinfo", None)
        if stamp.tzinfo is not None and zone is None:
            raise BadCellError(
                f"That is in the time zone {stamp.tzinfo}, but the reference's dates have no zone. "
                "Pass the time without one, as the reference would hold it."
            )
        if isinstance(self.first, pd.Period):
            return stamp.to_period(self.first.freqstr)
        if not isinstance(self.first, datetime.datetime):
            return stamp.date()
        if zone is not None:
            stamp = stamp.tz_localize(zone) if stamp.tzinfo is None else stamp.tz_convert(zone)
        return stamp.as_unit(self._unit)

    @property
    def _unit(self) -> Any:
        """The finest step of time that the column holds. Anything finer is cut off."""
        return getattr(self.first, "unit", "us")

    def _of_numbers(self, numbers: Array) -> Any:
        if not isinstance(self.dtype, np.dtype):
            return storage_of(cast_like(pd.Series(numbers), self.sample))
        if numbers.dtype == self.dtype:
            return numbers
        if self.dtype.kind == "O":
            return numbers.astype(np.float64)
        with np.errstate(all="ignore"):
            cast = numbers.astype(self.dtype)
        is_rounded = self.dtype.kind == "f"
        return cast if is_rounded or np.array_equal(cast, numbers) else numbers.astype(np.float64)

    def _of_categories(self, levels: list[Any]) -> Any:
        """A new level goes after the others, so that theirs keep their codes."""
        assert self.codes is not None
        new = [one for one in dict.fromkeys(levels) if one is not None and one not in self.codes]
        if not new:
            codes = [self.codes.get(level, -1) for level in levels]
            return pd.Categorical.from_codes(codes, dtype=self.dtype, validate=False)
        known = self.codes | {one: len(self.codes) + k for k, one in enumerate(new)}
        codes = [known.get(level, -1) for level in levels]
        categories = self.dtype.categories.append(pd.Index(new))
        return pd.Categorical.from_codes(codes, categories, self.dtype.ordered)


def _meaning(value: Any) -> tuple[str, Any]:
    """Give the number or the flag that a value or its text stands for, or else that text."""
    text = str(value)
    if text.lower() in ("true", "false"):
        return "flag", text.lower()
    try:
        number = float(text)
    except ValueError:
        return "text", text
    return ("number", number) if math.isfinite(number) else ("text", text)
