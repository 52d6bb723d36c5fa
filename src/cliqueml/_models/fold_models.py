"""The models of a cross-validation, each with the rows that it may explain."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.table import Table
from cliqueml._models.calling.adapt import check_fitted, ready_to_predict
from cliqueml._models.fitting.folds import Split, check_splits
from cliqueml._question.tasks import Task
from cliqueml._typing import Array, Fitting


@dataclass(frozen=True)
class FitRecord:
    """What `cross_fit` knew, so that explaining need not be told again."""

    task: Task
    classes: Array | None
    n_outputs: int
    n_rows: int
    names: list[Any]
    fingerprints: dict[Any, str]
    target_fingerprint: str
    repeats: list[int]
    groups: Array | None
    weights: Array | None
    offset: Array | None
    #: For survival, the times and events.
    outcomes: Array | None
    votes: list[Array] | None
    fitting: Fitting


def fingerprint(values: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, dtype=np.float64).tobytes()).hexdigest()


def column_fingerprints(table: Table) -> dict[Any, str]:
    """Summarise the row order of the first columns, whatever library holds them."""
    found = {}
    for j, name in enumerate(table.names[:8]):
        column = table.column(j)
        found[name] = fingerprint(
            pd.factorize(column.keys)[0] if column.kind == "level" else column.floats()
        )
    return found


class FoldModels:
    """Fitted cross-validation models, to explain any number of times without fitting again.

    Get one from `cross_fit`, or from `FoldModels.from_fitted`.

    Attributes
    ----------
    models : tuple
        One fitted model per split, over all repeats.
    splits : tuple of (ndarray, ndarray)
        The train and test row positions of each model.
    best_params : dict or None
        What the search chose, if the estimator was a search object.
    final_model : object or None
        The model fitted on all rows, with ``refit=True``.
    """

    def __init__(
        self,
        models: Sequence[Any],
        splits: Sequence[Split],
        *,
        best_params: dict[str, Any] | None = None,
        final_model: Any = None,
        _record: FitRecord | None = None,
    ) -> None:
        self.models = tuple(models)
        self.splits = tuple(splits)
        self.best_params = best_params
        self.final_model = final_model
        self._record = _record

    @classmethod
    def from_fitted(cls, models: Iterable[Any], splits: Iterable[Any]) -> FoldModels:
        """Wrap the models of your own cross-validation.

        Parameters
        ----------
        models : iterable
            Fitted models, of any kind that `explain_fitted` takes.
        splits : iterable of (train, test)
            The row positions that each model was trained on, and those that it explains.

        Examples
        --------
        >>> import cliqueml as cq
        >>> from sklearn.linear_model import Ridge
        >>> from sklearn.model_selection import KFold
        >>> X, y = cq.datasets.interaction()
        >>> splits = list(KFold(3).split(X))
        >>> models = [Ridge().fit(X.iloc[train], y.iloc[train]) for train, _ in splits]
        >>> cq.explain(cq.FoldModels.from_fitted(models, splits), X, y).values.shape
        (400, 4)
        """
        models = list(models)
        checked = check_splits(splits, None, "splits")
        if len(models) != len(checked):
            raise ValueError(
                f"There are {len(models)} models but {len(checked)} splits. Give one split each."
            )
        if len({id(model) for model in models}) < len(models):
            raise ValueError(
                "models holds the same object more than once, so only its last fit remains. "
                "Fit a clone for each split."
            )
        models = [ready_to_predict(model) for model in models]
        for model in models:
            check_fitted(model)
        return cls(models, checked)

    def __repr__(self) -> str:
        return f"FoldModels({len(self.models)} × {type(self.models[0]).__name__})"
