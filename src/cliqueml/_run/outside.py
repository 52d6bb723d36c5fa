"""The note on explained rows that lie well outside the reference."""

import numpy as np
import pandas as pd

from cliqueml._data.column import Column
from cliqueml._data.table import Table
from cliqueml._messages import show
from cliqueml._typing import Array

#: Well outside is beyond the reference's range by this share of that range.
_MARGIN = 0.1
_LEAST_SHARE = 0.01
_NAMED = 8
_MOST_COLUMNS = 2000


def outside_reference(table: Table, reference: Table) -> str | None:
    if reference is table:
        return None
    counts = {}
    anywhere = np.zeros(table.n_rows, dtype=bool)
    for j, name in enumerate(table.names[:_MOST_COLUMNS]):
        is_outside, chance = _outside(table.column(j), reference.column(j))
        expected = chance * table.n_rows
        if is_outside.sum() > max(
            _LEAST_SHARE * table.n_rows, 2 * expected + 3 * np.sqrt(expected)
        ):
            counts[name] = int(is_outside.sum())
            anywhere |= is_outside
    if not counts:
        return None
    names = sorted(counts, key=lambda name: -counts[name])
    listed = ", ".join(f"{show(name)} ({counts[name]:,})" for name in names[:_NAMED])
    more = f" and {len(names) - _NAMED:,} more columns" * (len(names) > _NAMED)
    return (
        f"{anywhere.sum():,} of {table.n_rows:,} rows lie well outside reference=, in {listed}{more}. "
        "The model may be guessing there. Check those columns for changed units, new levels or gaps."
    )


def _outside(column: Column, known: Column) -> tuple[Array, float]:
    """Mark the rows outside, and give the chance that a row like the reference's is."""
    chance = 1 / (len(known.missing) + 1)
    new_gaps = column.missing & (not known.missing.any())
    if known.missing.all() or column.missing.all() or column.kind != known.kind:
        return new_gaps, chance
    if column.kind == "level":
        seen = pd.Series(known.keys[~known.missing], dtype=object).value_counts()
        is_new = ~pd.Series(column.keys, dtype=object).isin(seen.index).to_numpy() & ~column.missing
        return is_new | new_gaps, chance * (1 + (seen == 1).sum())  # Good and Turing's estimate.
    numbers = known.floats()
    low = np.nanmin(numbers)
    high = np.nanmax(numbers)
    values = column.floats()
    with np.errstate(invalid="ignore"):
        margin = _MARGIN * (high - low)
        return (values < low - margin) | (values > high + margin) | new_gaps, chance
