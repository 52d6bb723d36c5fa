"""Turn a batch into numbers as the boosting libraries do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from cliqueml._data.inputs import as_table
from cliqueml._engines.trees.ensemble import UnwalkableError
from cliqueml._typing import Array

#: (position, how many categorical columns come before it, the column) -> its codes, -1 if missing.
Recode = Callable[[int, int, pd.Series], Array]


def as_numbers(batch: Any, dtype: Any, recode: Recode | None = None) -> Any:
    """Give an array or sparse matrix of `dtype`, with category codes from `recode`."""
    if isinstance(batch, np.ndarray) or scipy.sparse.issparse(batch):
        with np.errstate(over="ignore"):
            return batch.astype(dtype, copy=False)
    frame = batch if isinstance(batch, pd.DataFrame) else as_table(batch).to_pandas()
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in set(frame.dtypes)):
        return frame.to_numpy(dtype=dtype)
    out = np.empty(frame.shape, dtype=dtype, order="F")
    n_before = 0
    for j, (name, series) in enumerate(frame.items()):
        if isinstance(series.dtype, pd.CategoricalDtype):
            if recode is None or frame is not batch:
                raise UnwalkableError(f"the codes of the categorical column {name!r} are not known")
            codes = recode(j, n_before, series)
            out[:, j] = np.where(codes < 0, np.nan, codes)
            n_before += 1
        else:
            out[:, j] = series.to_numpy(dtype=dtype, na_value=np.nan)
    return out


def codes_in(levels: Any, series: pd.Series) -> Array:
    """Give each value's position among the levels that the model was trained on, or -1."""
    positions = pd.Index(levels).get_indexer(series.cat.categories)
    return np.asarray(np.append(positions, -1)[series.cat.codes.to_numpy()])
