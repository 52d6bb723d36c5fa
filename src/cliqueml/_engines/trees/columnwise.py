"""Trace each output column of a fitted transformer back to the one input column it comes from.

When that is possible, a changed feature changes only its own encoded columns, so the grid is
transformed once and the pipeline stays on the tree engine. Only exact, known classes qualify.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import compose, feature_selection, impute, pipeline, preprocessing

from cliqueml._engines.trees.ensemble import UnwalkableError
from cliqueml._models.anatomy import library_of
from cliqueml._models.encoder import TableEncoder
from cliqueml._typing import Array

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


def trace(step: Any, inputs: Array) -> Array:
    """Give the source of each output column, from the source of each input column."""
    kind = type(step)
    if step is None or step == "passthrough" or kind in _ONE_TO_ONE:
        return inputs
    if step == "drop":
        return inputs[:0]
    if kind is pipeline.Pipeline:
        for _, inner in step.steps:
            inputs = trace(inner, inputs)
        return inputs
    if kind is pipeline.FeatureUnion:
        return np.concatenate([trace(inner, inputs) for _, inner in step.transformer_list])
    if kind is compose.ColumnTransformer:
        taken = step._transformer_to_input_indices
        parts = [trace(t, inputs[taken[name]]) for name, t, _ in step.transformers_ if taken[name]]
        return np.concatenate(parts)
    if kind is TableEncoder:
        return np.asarray(inputs[step.sources()])
    if kind is preprocessing.FunctionTransformer and (
        step.func is None or _is_elementwise(step.func)
    ):
        return inputs
    if kind is preprocessing.OneHotEncoder:
        return np.repeat(inputs, step._n_features_outs)
    if kind is preprocessing.TargetEncoder:
        return np.repeat(inputs, len(step.encodings_) // len(inputs))
    if kind is preprocessing.KBinsDiscretizer:
        return inputs if step.encode == "ordinal" else np.repeat(inputs, step.n_bins_)
    if kind is impute.MissingIndicator:
        return np.asarray(inputs[step.features_])
    if kind is impute.SimpleImputer:
        dropped = (
            [] if step.keep_empty_features else np.flatnonzero(step.statistics_ != step.statistics_)
        )
        kept = np.delete(inputs, dropped)
        return np.append(kept, trace(step.indicator_, inputs)) if step.add_indicator else kept
    if isinstance(step, feature_selection.SelectorMixin) and library_of(step) == "sklearn":
        return np.asarray(inputs[step.get_support()])
    raise UnwalkableError(f"the pipeline step {kind.__name__} may mix columns")


def _is_elementwise(function: Any) -> bool:
    return isinstance(function, np.ufunc) and function.nin == 1 and function.signature is None
