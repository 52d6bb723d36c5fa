"""Trace each output column of a fitted transformer back to the one input column it comes from.

When that is possible, a changed feature changes only its own encoded columns, so the grid is
transformed once and the pipeline stays on a fast engine. Only exact, known classes qualify.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import compose, feature_selection, impute, pipeline, preprocessing

from cliqueml._data.table import Table
from cliqueml._grids.grids import Grid
from cliqueml._messages import Unsupported
from cliqueml._models.encoder import TableEncoder
from cliqueml._models.nesting import package_of
from cliqueml._models.reading.combination import ColumnPicker
from cliqueml._models.reading.ensemble import check_known
from cliqueml._typing import Array

Rule = Callable[[Any, Array], Array]

_MEMBERS = ("steps", "transformers", "transformer_list")
_ONE_TO_ONE = (
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
#: Every parameter of the steps named here, from scikit-learn 1.6 to 1.10.
_PARAMETERS = (
    "accept_sparse", "add_indicator", "categories", "check_inverse", "clip", "copy", "cv", "drop",
    "dtype", "encode", "encoded_missing_value", "error_on_new", "feature_name_combiner",
    "feature_names_out", "feature_range", "features", "fill_value", "force_int_remainder_cols",
    "func", "handle_unknown", "ignore_implicit_zeros", "inv_kw_args", "inverse_func",
    "keep_empty_features", "kw_args", "max_categories", "memory", "method", "min_frequency",
    "missing_values", "n_bins", "n_jobs", "n_quantiles", "output_distribution", "quantile_method",
    "quantile_range", "random_state", "remainder", "shuffle", "smooth", "sparse", "sparse_output",
    "sparse_threshold", "standardize", "steps", "strategy", "subsample", "target_type",
    "threshold", "transform_input", "transformer_list", "transformer_weights", "transformers",
    "unit_variance", "unknown_value", "validate", "verbose", "verbose_feature_names_out",
    "with_centering", "with_mean", "with_scaling", "with_std",
    "degree", "extrapolation", "handle_missing", "include_bias", "knots", "n_knots", "order",
)  # fmt: skip


def _imputed(step: Any, inputs: Array) -> Array:
    empty: Any = (
        [] if step.keep_empty_features else np.flatnonzero(step.statistics_ != step.statistics_)
    )
    kept = np.delete(inputs, empty)
    return np.append(kept, inputs[step.indicator_.features_]) if step.add_indicator else kept


def _through(step: Any, inputs: Array) -> Array:
    for _, inner in step.steps:
        inputs = trace(inner, inputs)
    return inputs


def _side_by_side(step: Any, inputs: Array) -> Array:
    if type(step) is pipeline.FeatureUnion:
        return np.concatenate([trace(inner, inputs) for _, inner in step.transformer_list])
    taken = step._transformer_to_input_indices
    return np.concatenate(
        [trace(t, inputs[taken[name]]) for name, t, _ in step.transformers_ if taken[name]]
    )


_RULES: dict[type, Rule] = {
    pipeline.Pipeline: _through,
    pipeline.FeatureUnion: _side_by_side,
    compose.ColumnTransformer: _side_by_side,
    impute.SimpleImputer: _imputed,
    impute.MissingIndicator: lambda step, inputs: inputs[step.features_],
    preprocessing.OneHotEncoder: lambda step, inputs: np.repeat(inputs, step._n_features_outs),
    preprocessing.TargetEncoder: lambda step, inputs: np.repeat(
        inputs, len(step.encodings_) // len(inputs)
    ),
    preprocessing.KBinsDiscretizer: lambda step, inputs: np.repeat(
        inputs, 1 if step.encode == "ordinal" else step.n_bins_
    ),
    preprocessing.SplineTransformer: lambda step, inputs: np.repeat(
        inputs, step.n_features_out_ // len(inputs)
    ),
    ColumnPicker: lambda step, inputs: inputs[step.columns],
    TableEncoder: lambda step, inputs: inputs[step.sources()],
}


def _rule(step: Any) -> Rule:
    kind = type(step)
    elementwise = kind is preprocessing.FunctionTransformer and _is_elementwise(step.func)
    if step is None or step == "passthrough" or kind in _ONE_TO_ONE or elementwise:
        return lambda _, inputs: inputs
    if step == "drop":
        return lambda _, inputs: inputs[:0]
    is_known = package_of(step) in ("sklearn", "cliqueml")
    if isinstance(step, feature_selection.SelectorMixin) and is_known:
        return lambda step, inputs: inputs[step.get_support()]
    if kind not in _RULES:
        raise Unsupported(f"the pipeline step {kind.__name__} may mix columns")
    return _RULES[kind]


def _is_elementwise(function: Any) -> bool:
    is_ufunc = isinstance(function, np.ufunc) and function.nin == 1 and function.signature is None
    return function is None or is_ufunc


def check_step(step: Any) -> None:
    """Refuse a step, fitted or not, that cannot be traced."""
    rule = _rule(step)
    # A selector only drops columns, whatever its parameters.
    if package_of(step) == "sklearn" and not isinstance(step, feature_selection.SelectorMixin):
        check_known(f"{type(step).__name__} parameter", step.get_params(deep=False), _PARAMETERS)
    if rule in (_through, _side_by_side):
        named = next(vars(step)[key] for key in _MEMBERS if key in vars(step))
        for inner in [*(entry[1] for entry in named), getattr(step, "remainder", None)]:
            check_step(inner)


def trace(step: Any, inputs: Array) -> Array:
    """Give the source of each output column, from the source of each input column."""
    return _rule(step)(step, inputs)


def trace_steps(steps: list[Any], n_columns: int) -> Array:
    """Give the column of X behind each column that the last step puts out."""
    sources = np.arange(n_columns)
    for step in steps:
        sources = trace(step, sources)
    return sources


def grid_batches(
    carriers: Table, grids: list[Grid], most_rows: int = sys.maxsize
) -> Iterator[tuple[list[int], int, Any]]:
    """Give a layer, a first slot, and rows in which all its features take the slots from there on."""
    for layer in _layers_of(grids):
        n_slots = max(len(grids[f].weights) for f in layer)
        for first in range(0, n_slots, most_rows):
            slots = np.arange(first, min(first + most_rows, n_slots))
            swaps: dict[int, Any] = {}
            for f in layer:
                swaps |= grids[f].swaps(slots % len(grids[f].weights))
            yield layer, first, carriers.batch(slots % carriers.n_rows, swaps)


def _layers_of(grids: list[Grid]) -> list[list[int]]:
    """Sort features into layers within which no two share a column."""
    layers: list[tuple[list[int], set[int]]] = []
    for f, grid in enumerate(grids):
        layer = next((one for one in layers if one[1].isdisjoint(grid.feature.columns)), None)
        if layer is None:
            layers.append(layer := ([], set()))
        layer[0].append(f)
        layer[1].update(grid.feature.columns)
    return [features for features, _ in layers]
