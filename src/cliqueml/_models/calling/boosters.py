"""What the boosting libraries share: native boosters, and turning a batch into numbers."""

from collections.abc import Callable
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from cliqueml._data.column import is_valid_text
from cliqueml._data.frames import PandasTable, hashed
from cliqueml._data.inputs import as_table
from cliqueml._data.table import native_of
from cliqueml._messages import BadCellError, Unsupported, show
from cliqueml._models.calling.functions import FunctionPredictor, name_classes
from cliqueml._models.calling.predictor import Hints, to_matrix
from cliqueml._models.libraries import library_of
from cliqueml._models.nesting import fitted_parts
from cliqueml._question.tasks import MULTILABEL, Task
from cliqueml._typing import Array

#: (position, how many categorical columns come before it, the column) -> the model's code for each
#: of its categories, and then for a gap.
Recode = Callable[[int, int, pd.Categorical], Array]
FLOATS = (float, np.floating)


def adapt_booster(
    model: Any, function: Callable[[Any], Any], implied: Task, n_classes: int, hints: Hints
) -> FunctionPredictor:
    """Wrap a native booster, whose objective implies a task and a number of classes."""
    width = to_matrix(function(hints.sample.batch(np.arange(1), {})), 1).shape[1]
    task = hints.task or implied
    task = MULTILABEL if task.has_classes and n_classes < 2 <= width else task
    predictor = FunctionPredictor(model, task, width, function)
    predictor.threads_by_default = True
    name_classes(predictor, n_classes, hints)
    return predictor


def real_names(names: list[str] | None, placeholder: str) -> list[str] | None:
    """Give None for the names that a library makes up for the columns of an array."""
    made_up = names is None or all(name == placeholder.format(j) for j, name in enumerate(names))
    return None if made_up else names


def code_columns(model: Any) -> list[int]:
    """Give the columns that go unchanged to a part that takes only text or integers there."""
    takers = (part for part, sees_all in fitted_parts(model) if sees_all)
    return sorted({j for part in takers for j in library_of(part).code_columns(part)})


def is_code(cell: Any) -> bool:
    """Rule out gaps, fractions, and text that is not valid."""
    if isinstance(cell, str):
        return is_valid_text(cell)
    return bool(cell.is_integer()) if isinstance(cell, FLOATS) else not pd.isna(cell)


def with_codes(batch: Any, columns: list[int]) -> Any:
    """Turn whole floats in these columns back into integers, and name a cell that is no code."""
    if not columns or scipy.sparse.issparse(batch):
        return batch
    table = as_table(batch)
    frame = None
    for j in columns:
        series = table.series(j)
        levels = series.unique()
        for level in filterfalse(is_code, levels):
            cell = "a missing value" if pd.isna(level) else show(level)
            raise BadCellError(
                f"Column {show(table.names[j])} has {cell}, but the model takes only whole numbers "
                "or valid text there. Replace it, as was done for training."
            )
        if any(isinstance(level, FLOATS) for level in levels):
            frame = table.to_pandas() if frame is None else frame
            cells = [int(cell) if isinstance(cell, FLOATS) else cell for cell in series.tolist()]
            frame.isetitem(j, np.array(cells, dtype=object))
    return batch if frame is None else frame


def as_numbers(batch: Any, dtype: Any, recode: Recode | None = None) -> Any:
    """Give an array or sparse matrix of `dtype`, with category codes from `recode`."""
    native = native_of(batch)
    if isinstance(native, np.ndarray) or scipy.sparse.issparse(native):
        with np.errstate(over="ignore"):
            return native.astype(dtype, copy=False)
    given = as_table(batch)
    table = given if isinstance(given, PandasTable) else PandasTable(given.to_pandas(), given.names)
    out = np.empty((len(table.names), table.n_rows), dtype=dtype)
    n_before = 0
    with np.errstate(over="ignore"):
        for j, values in enumerate(table.arrays):
            if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
                out[j] = values
            elif isinstance(values, pd.Categorical):
                if recode is None or table is not given:
                    name = show(table.names[j])
                    raise Unsupported(f"the codes of the categorical column {name} are not known")
                out[j] = recode(j, n_before, values)[values.codes]
                n_before += 1
            else:
                out[j] = table.series(j).to_numpy(dtype=dtype, na_value=np.nan)
    return out.T


class TrainedLevels:
    """The levels that a model knows of one column. Successive batches mostly share their categories."""

    def __init__(self, levels: Any) -> None:
        self._levels = pd.Index(levels)
        self._last = (self._levels, np.append(np.arange(len(levels)), np.nan))

    def codes_of(self, categories: pd.Index) -> Array:
        """Give each category's position among the levels or NaN, and then NaN for a gap."""
        seen, codes = self._last
        if seen is not categories and not seen.equals(categories):
            positions = np.append(hashed(self._levels).get_indexer(categories), -1)
            codes = np.where(positions < 0, np.nan, positions)
        self._last = (categories, codes)
        return codes


def own_codes(categories: pd.Index) -> Array:
    """Do as `TrainedLevels.codes_of` for a model that keeps no levels."""
    return np.append(np.arange(len(categories)), np.nan)
