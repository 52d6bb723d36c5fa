"""The note on explained rows that lie well outside the reference."""

import numpy as np

from cliqueml._data.column import Column
from cliqueml._data.table import Table
from cliqueml._messages import show
from cliqueml._note import Note, fill, option
from cliqueml._run.reference import Extent, Reference, column_blocks
from cliqueml._typing import Array

#: Well outside is beyond the reference's range by this share of that range.
_MARGIN = 0.1
_LEAST_SHARE = 0.01
_NAMED = 8


def outside_reference(table: Table, reference: Reference) -> Note | None:
    if reference.holds(table):
        return None
    counts = {}
    anywhere = np.zeros(table.n_rows, dtype=bool)
    for block, columns in column_blocks(table, np.arange(len(reference.extents))):
        extents = reference.extents[block[0] : block[-1] + 1]
        is_outside = _outside(columns, extents)
        for k in np.flatnonzero(is_outside.any(axis=1)):
            count = int(is_outside[k].sum())
            singletons = 0 if columns[k].missing.all() else extents[k].singletons
            expected = table.n_rows * (1 + singletons) / (reference.n_rows + 1)  # Good and Turing.
            if count > max(_LEAST_SHARE * table.n_rows, 2 * expected + 3 * np.sqrt(expected)):
                counts[table.names[block[k]]] = count
                anywhere |= is_outside[k]
    if not counts:
        return None
    names = sorted(counts, key=lambda name: -counts[name])
    listed = ", ".join(f"{show(name)} ({counts[name]:,})" for name in names[:_NAMED])
    more = f" and {len(names) - _NAMED:,} more columns" * (len(names) > _NAMED)
    rows = f"{anywhere.sum():,} of {table.n_rows:,} rows"
    template = "{} lie well outside {}, in {}. The model may be guessing there."
    finding = fill(template, rows, option("reference"), listed + more)
    advice = "Check those columns for changed units, new levels or gaps."
    return Note("outside_reference", finding, advice, names)


def _outside(columns: list[Column], extents: list[Extent]) -> Array:
    """Mark the far numbers, new levels and new gaps, as ``(columns, rows)``."""
    missing = np.array([column.missing for column in columns])
    is_new = np.zeros_like(missing)
    values = np.full(missing.shape, np.nan)
    for k, (column, known) in enumerate(zip(columns, extents, strict=True)):
        if column.kind == known.kind == "level":
            is_new[k] = [key not in known.levels for key in column.keys]
        elif column.kind == known.kind:
            values[k] = column.keys if column.kind == "number" else column.floats()
    low = np.array([known.low for known in extents])[:, None]
    high = np.array([known.high for known in extents])[:, None]
    has_gaps = np.array([known.has_gaps for known in extents])[:, None]
    with np.errstate(invalid="ignore"):
        margin = _MARGIN * (high - low) + np.finfo(float).tiny  # Clears a stored zero's key.
        is_far = (values < low - margin) | (values > high + margin)
    return np.where(missing, ~has_gaps, is_new | is_far)
