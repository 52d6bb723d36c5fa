"""A scikit-learn selector that keeps the features that the model needs."""

import warnings
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from cliqueml._answers.significance.evidence import significance
from cliqueml._answers.significance.selection import enough_features
from cliqueml._api.explanation import result_of
from cliqueml._api.functions import explain
from cliqueml._data.inputs import as_array, as_table
from cliqueml._messages import WARNS_OF_NOTES, CliqueWarning
from cliqueml._models.fitting.arguments import requested_names
from cliqueml._models.fitting.presets import Preset
from cliqueml._models.nesting import parts_of
from cliqueml._result.result import Result
from cliqueml._stats.significance import check_fdr
from cliqueml._typing import Array, CrossValidation, FeatureGroups, GridLike, LossLike, Seed


class CliqueSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Keep the features that a cross-validated model clearly relies on, and any more that it needs.

    A group, or a set of tied columns, is kept or dropped as one. The model is then fitted again on
    the kept features. While that loses accuracy, the next most important ones are added.

    The options from `cv` on are those of `explain`.

    Parameters
    ----------
    estimator : estimator, search object or preset
        The model that judges the features. ``estimator__`` parameters also reach a preset's model.
    fdr : float, default=0.05
        The false discovery rate, as in `Explanation.significance`.

    Attributes
    ----------
    explanation_ : Explanation
        It holds the training rows, so a pickle or a copy of the selector leaves it out. Its ``notes``
        are not raised as warnings.
    significance_ : DataFrame
        The test of each feature, as `Explanation.significance` gives it. A set of tied columns
        stands in place of its members.
    support_ : bool array of shape (n_columns,)
        Which columns are kept.

    Notes
    -----
    - Frames: Come out as frames, with their index and dtypes. `set_output` to another library may
      lose the dtypes.
    - Searches: Can set `fdr`, and the model's parameters as `estimator__max_depth`, for a preset
      too. Set `n_jobs=1` if the search runs in parallel.
    - `groups`, `sample_weight`, `offset`: Arguments of `fit`. In a pipeline, pass
      `cliqueselector__groups=` and so on. `explain` passes its `groups` through pipelines and
      searches. While a search tries a step that takes no groups in the selector's place, only the
      folds' models get them. Inside another wrapper, and for the others, use its `fit_params`. With
      metadata routing, `groups` arrive unasked, and the others after `set_fit_request`.
    - Other arguments of `fit`: Go to the estimator, as `eval_set` does. With metadata routing, the
      selector asks for whatever its estimator has requested.
    - Row labels: Ignored: `X`, `y` and the other arguments are matched by position.
    - A model without skill: May leave no column. `fit` then warns, and `transform` gives no
      columns, on which most models fail.
    - scikit-learn's estimator checks: Pass, but for the two that equate a weight with repeated
      rows. Repeating a row changes the folds, and a weight does not.

    Examples
    --------
    >>> import cliqueml as cq
    >>> cq.CliqueSelector("boosting").fit(*cq.datasets.and_gate()).get_feature_names_out().tolist()
    ['v1', 'v2']
    """

    #: As for a splitter, groups need no request: without them, a group's rows would leak.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        estimator: Any,
        *,
        fdr: float = 0.05,
        cv: CrossValidation = 5,
        grid: GridLike = "weighted",
        feature_groups: FeatureGroups = None,
        n_grid: int = 25,
        task: str = "auto",
        loss: LossLike = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.fdr = fdr
        self.cv = cv
        self.grid = grid
        self.feature_groups = feature_groups
        self.n_grid = n_grid
        self.task = task
        self.loss = loss
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Explain the estimator on these rows, and test each feature. The arguments go to `explain`.

        Further ones, such as ``eval_set``, are its ``fit_params``. As anywhere in scikit-learn,
        rows are matched by position, whatever their labels.
        """
        options = self.get_params(deep=False)
        fdr = check_fdr(options.pop("fdr"))
        X = self._checked(X, fewest_rows=2)
        validate_data(self, X, y, skip_check_array=True)
        if (n_axes := np.asarray(sample_weight).ndim) > 1:
            raise ValueError(f"sample_weight must hold one number per row; got {n_axes} axes.")
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups, "offset": offset}
        options |= _by_position(per_row, X) | {"fit_params": _by_position(fit_params, X)}
        if isinstance(self.cv, Iterator):
            options["cv"] = list(self.cv)
        before = WARNS_OF_NOTES.set(False)
        try:
            self.explanation_ = explain(X=X, progress=False, **options)
            result = result_of(self.explanation_).in_sets
            self.significance_ = significance(result, fdr)
            features = enough_features(
                result, self.significance_, partial(_losses, X, options, result)
            )
        finally:
            WARNS_OF_NOTES.reset(before)
        kept = {name for one in features for name in result.columns[one]}
        self.support_ = np.array([name in kept for name in as_table(X).names])
        if not kept:
            warnings.warn(
                f"CliqueSelector kept no column: no feature clearly helps the model at fdr={fdr:g}, "
                "so a later step has nothing to fit on. Print its explanation_ for the model's "
                "score. More rows, another estimator or a higher fdr may help.",
                CliqueWarning,
                stacklevel=2,
            )
        return self

    def transform(self, X: Any) -> Any:
        """Give the kept columns. A frame stays a frame, with its dtypes and its index."""
        kept = self.get_support(indices=True)
        X = self._checked(X, fewest_rows=1)
        validate_data(self, X, skip_check_array=True, reset=False)
        return as_table(X).select(kept.tolist()).native

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those that start with ``estimator__`` are the model's."""
        estimator = params.get("estimator", self.estimator)
        nested = [key for key in params if key.startswith("estimator__")]
        if nested and isinstance(estimator, str | Preset):
            preset = Preset(estimator, {}) if isinstance(estimator, str) else estimator
            own = {key.removeprefix("estimator__"): params.pop(key) for key in nested}
            params["estimator"] = Preset(preset.name, {**preset.params, **own})
        super().set_params(**params)
        return self

    def get_metadata_routing(self) -> Any:
        """Give the selector's own requests, and ask for whatever its estimator has requested."""
        routing = super().get_metadata_routing()
        for name in requested_names(self.estimator):
            if routing.fit.requests.get(name) is None:
                routing.fit.add_request(param=name, alias=True)
        return routing

    def __getstate__(self) -> dict[str, Any]:
        return {
            key: value for key, value in super().__getstate__().items() if key != "explanation_"
        }

    def _checked(self, X: Any, fewest_rows: int) -> Any:
        """Leave a frame as it is, and check anything else as scikit-learn does."""
        if isinstance(nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame):
            return as_table(X).native
        return check_array(
            as_array(X) if isinstance(X, list | np.ma.MaskedArray) else X,
            accept_sparse=["csr", "csc"],
            dtype=None,
            ensure_all_finite=not get_tags(self).input_tags.allow_nan,
            ensure_min_samples=fewest_rows,
            estimator=self,
        )

    def _get_support_mask(self) -> Array:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.allow_nan = _may_take(self.estimator, "allow_nan")
        tags.input_tags.sparse = _may_take(self.estimator, "sparse")
        return tags


def _losses(X: Any, options: dict[str, Any], whole: Result, features: list[Hashable]) -> Array:
    """Cross-validate on these features alone, in the folds of the `whole` run. Give each row's loss.

    The other columns are made constant rather than dropped, since a pipeline may ask for them by name.
    """
    table = as_table(X)
    kept = {name for one in features for name in whole.columns[one]}
    rows = np.arange(table.n_rows)
    swaps = {
        j: (table.gather(j, table.column(j).missing.argmin(0, keepdims=True)), np.zeros_like(rows))
        for j, name in enumerate(table.names)
        if name not in kept and whole.table.has(name)
    }
    first = whole.columns[features[0]][0]
    same: dict[str, Any] = {
        "features": [first],
        "feature_groups": None,
        "grid": "midpoint",
        "n_grid": 1,
    }
    if isinstance(whole.run.cv, int):
        same["cv"] = list(PredefinedSplit(whole.fold).split())
    return explain(X=table.batch(rows, swaps), progress=False, **options | same).baseline_loss


def _by_position(arguments: dict[str, Any], X: Any) -> dict[str, Any]:
    """Give per-row arguments the labels of X, which an earlier step may have reset."""
    relabelled = dict(arguments)
    for key, value in arguments.items():
        has_labels = isinstance(X, pd.DataFrame) and isinstance(value, pd.Series | pd.DataFrame)
        if has_labels and len(value) == len(X):
            relabelled[key] = value.set_axis(X.index)
    return relabelled


def _may_take(estimator: Any, tag: str) -> bool:
    """Presets take any input. A wrapper's tags may understate what its parts or steps allow."""
    return isinstance(estimator, str | Preset) or any(
        isinstance(part, Pipeline)
        or not isinstance(part, BaseEstimator)
        or getattr(get_tags(part).input_tags, tag)
        for part in parts_of(estimator)
    )


CliqueSelector.__module__ = "cliqueml"  # So a pickle names only the public class.
