"""Find the columns that a model is given but ignores, so that nothing we store holds their values.

For example, a pipeline may have been fitted on a table with an ``email`` column, which it drops.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd

from cliqueml._data.column import is_identifier
from cliqueml._data.table import Table, evenly_spaced
from cliqueml._models.calling.predictor import Predictor

BLANK = "(not stored)"
_TRIED_ROWS = 2000
_MOST_TRIED_COLUMNS = 100


def ignored_columns(
    table: Table, needed: Collection[int], predictor: Callable[[Table], Predictor]
) -> list[int]:
    """Give the columns that can be blanked without changing any output, on a sample of the rows.

    Of the `needed` columns, only identifiers are tried. `predictor` adapts the model to some rows.
    """
    if not table.named:
        return []
    sample = table.take(evenly_spaced(table.n_rows, _TRIED_ROWS))
    texts = [j for j in range(len(table.names)) if not table.holds_plain_numbers(j)]
    candidates = [j for j in texts if j not in needed or is_identifier(sample.column(j))]
    candidates += [j for j in range(len(table.names)) if j not in needed and j not in texts]
    if not candidates:
        return []
    model = predictor(sample)
    found: list[int] = []
    outputs = None
    for j in candidates[:_MOST_TRIED_COLUMNS]:
        try:
            outputs = model.outputs(sample) if outputs is None else outputs
            if np.array_equal(model.outputs(blanked(sample, [*found, j])), outputs):
                found.append(j)
        except Exception:  # A model that refuses the blank, in any way, does read the column.
            continue
    return found


def blanked(table: Table, columns: Sequence[int]) -> Table:
    """Fill these columns with one made-up value of their own type."""
    if not columns:
        return table
    rows = np.arange(table.n_rows)
    swaps = {j: (table.convert(j, _blank(table.series(j))), np.zeros_like(rows)) for j in columns}
    return table.take(rows, swaps)


def _blank(series: pd.Series) -> pd.Series:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _blank(pd.Series(series.cat.categories)).astype("category")
    first = next(iter(series.dropna()), None)
    if hasattr(first, "year"):
        return pd.Series(pd.to_datetime([0]).date).astype(series.dtype)
    return pd.Series([BLANK if isinstance(first, str) else 0]).astype(series.dtype)
