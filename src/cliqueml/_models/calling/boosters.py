"""What the boosting libraries share: native boosters, and turning a batch into numbers."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse

from cliqueml._data.inputs import as_table
from cliqueml._data.table import Table
from cliqueml._messages import Unsupported
from cliqueml._method.tasks import MULTILABEL, Task
from cliqueml._models.calling.functions import column_classes, order_caution
from cliqueml._models.calling.predictor import Predictor, to_matrix
from cliqueml._models.reading.ensemble import check_known
from cliqueml._typing import Array

#: (position, how many categorical columns come before it, the column) -> its codes, -1 if missing.
Recode = Callable[[int, int, pd.Series], Array]


class BoosterPredictor(Predictor):
    """A native booster, with the task and the number of classes that its objective implies."""

    def __init__(self, model: Any, task: Task, n_classes: int) -> None:
        super().__init__(model, task, 1, None)
        self.n_classes = n_classes

    def complete(self, sample: Table, y: Any, task: Task | None, classes: Array | None) -> Self:
        """Settle the task, outputs and classes, with what the caller said of them."""
        first = np.arange(1)
        self.task = task or self.task
        self.n_outputs = to_matrix(self.scores(sample.batch(first, {}), first), 1).shape[1]
        if self.task.has_classes and self.n_classes < 2 <= self.n_outputs:
            self.task = MULTILABEL
        if self.task.has_classes:
            self.classes = self.own_classes = column_classes(max(2, self.n_classes), y, classes)
            self.n_outputs = len(self.classes)
        if classes is None:
            self.caution = order_caution(self.classes, y)
        return self


def real_names(names: list[str] | None, placeholder: str) -> list[str] | None:
    """Give None for the names that a library makes up for the columns of an array."""
    made_up = names is None or all(name == placeholder.format(j) for j, name in enumerate(names))
    return None if made_up else names


def known_objective(name: str, known: dict[str, Any]) -> Any:
    check_known("objective", [name], known)
    return known[name]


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
                raise Unsupported(f"the codes of the categorical column {name!r} are not known")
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
