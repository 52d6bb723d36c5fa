"""Columns of rows as JSON for the report's script. Numbers travel as base64 arrays."""

import base64
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.formatting import cell_text
from cliqueml._data.column import column_from_series, look_like_years
from cliqueml._present.report.formats import Format
from cliqueml._typing import Array

LONGEST_TEXT = 200


def packed(values: Array, dtype: str = "<f8") -> dict[str, str]:
    """Use the narrowest type that holds the numbers exactly, or else `dtype`."""
    cast = values.astype("<f8")
    with np.errstate(all="ignore"):
        if np.array_equal(values.astype("u1"), values):
            cast = values.astype("u1")
        elif np.array_equal(values.astype("<f4"), values, equal_nan=True):
            cast = values.astype("<f4")
        elif 1e-30 < np.nanmax(np.abs(values)) < 1e30:
            cast = values.astype(dtype)
    encoded = base64.b64encode(cast.tobytes()).decode()
    return {"type": cast.dtype.name.capitalize(), "bytes": encoded}


def of_cells(
    name: Any, series: pd.Series, unit: str = "", named: Iterable[Any] = ()
) -> dict[str, Any]:
    """Give a column of the data. Its `named` levels are never lumped with the rare ones."""
    column = column_from_series(series, name)
    if column.kind == "level" or column.keys.dtype.kind == "m":
        codes, levels = pd.factorize(series, sort=True)
        texts = [cell_text(level)[:LONGEST_TEXT] for level in levels]
        wanted = set(map(cell_text, named))
        kept = [code for code, text in enumerate(texts) if text in wanted]
        return of_levels(name, texts, np.where(codes < 0, np.nan, codes)) | {"named": kept}
    if column.kind == "date":
        column = column_from_series(in_local_time(series), name)
        return {"name": str(name), "kind": "date", "values": packed(1000 * column.floats())}
    x = column.floats()
    with np.errstate(over="ignore"):
        is_single = np.array_equal(x.astype(np.float32), x, equal_nan=True)
    return _of_numbers(name, x, Format.of_cells(x, unit, 1e-7 if is_single else 1e-12))


def in_local_time(dates: pd.Series) -> pd.Series:
    return dates.dt.tz_localize(None) if isinstance(dates.dtype, pd.DatetimeTZDtype) else dates


def of_sizes(name: str, values: Array, unit: str) -> dict[str, Any]:
    """Give computed numbers, with three digits of their spread."""
    largest = np.abs(values).max()
    write = Format.of_sizes(values.std() if values.std() > 1e-6 * largest else largest, unit)
    return _of_numbers(
        name, values, replace(write, grouped=bool(unit) or not look_like_years(values))
    )


def of_levels(name: Any, levels: list[str], codes: Array) -> dict[str, Any]:
    return {"name": str(name), "kind": "level", "levels": levels, "values": packed(codes)}


def _of_numbers(name: Any, values: Array, write: Format) -> dict[str, Any]:
    found = {"name": str(name), "kind": "number", "values": packed(values)}
    return found | {"format": write.for_script()}
